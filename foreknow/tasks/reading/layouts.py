"""Making items from the rows of a table.

Nested questions are unfolded (`nesting.py`), a published layout is put under the usual column names
(`published.py`), the columns get their roles (`task_columns.py`), and each row becomes an item here.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase as LETTERS
from typing import Any

from foreknow.errors import ForeknowError
from foreknow.records import Item
from foreknow.tasks.reading import choices, task_columns
from foreknow.tasks.reading.cells import is_scalar, passage_of, structure, text_of, texts_of
from foreknow.tasks.reading.chats import is_chat, split_chat
from foreknow.tasks.reading.files.table import FileTable, plain_name
from foreknow.tasks.reading.nesting import unfold
from foreknow.tasks.reading.published import LAYOUTS, Converted, convert
from foreknow.tasks.reading.task_columns import Roles
from foreknow.tasks.solutions import final_answer

_SWE_BENCH = ("instance_id", "problem_statement", "repo")
HINTS = (
    *(
        *_SWE_BENCH,
        *task_columns.QUESTION,
        *task_columns.ANSWERS,
        *task_columns.ANSWER,
        *task_columns.TESTS,
        *task_columns.CHOICES,
        *task_columns.ID,
    ),
    *("topic", "group", "passage", "context"),
    *(name for layout in LAYOUTS for name in layout.needs.split()),
)
"""Column names that mark a task file's header."""

# Columns that `foreknow items` and a run's items.jsonl write, so that those can be read again.
_OUR_OWN = ("style", "grader", "turns", "select_all")
_YES_OR_NO_QUESTION = re.compile(
    r"(?im)(?:^|[.!?] )(?:is|are|was|were|do|does|did|can|could|will|would|has|have|had|should|true or false)"
    r"\b[^\n.?]*[.?]?\Z"
)
_FIXES = {
    "a passage": "Show it to the model with --passage {column}",
    "options": "Put all the options, the right one too, in a column `choices`",
    "further answers": "Rename it `aliases` if those answers are right too",
}


@dataclass(frozen=True)
class Reading:
    """A table's items, and how they were read."""

    items: list[Item]
    table: FileTable
    """The table with a row for each item: the file's own, unless its questions were nested."""
    notes: Sequence[str] = ()
    """Sentences for the user: which columns were used, and which were left out."""


def read_layout(
    table: FileTable,
    question: str | None = None,
    answer: str | None = None,
    optional: str = "",
    passage: str | None = None,
    ignore: Collection[str] = (),
) -> Reading:
    """Make an item of each question in a table. Ids are the file's own, or row numbers.

    Args:
        table: The file's rows.
        question: The question's column, where its name is not a usual one.
        answer: The same for the answer.
        optional: `question` or `answer`, where rows may lack one.
        passage: The column to show before the question.
        ignore: Columns to leave out, whatever they look like.
    """
    table = _relation(table) or (unfold(table) if table.has_header else _name_columns(table, question, answer))
    if not (question or answer) and all(map(table.find, _SWE_BENCH)):
        return Reading(_swe_bench(table), table)
    dropped = [table.require(name) for name in ignore]
    wanted = replace(table, columns=[column for column in table.columns if column not in dropped])
    named = [wanted.require(name) if name else None for name in (question, answer, passage)]
    converted = convert(wanted, keep=list(filter(None, named)))
    usual = converted.table
    question, answer, passage = (None if column in converted.used else column for column in named)
    found = task_columns.find_roles(usual, question, answer, passage, optional)
    items = [_item(usual, index, found, optional) for index in range(len(usual.rows))]
    _refuse_a_total(usual, found)
    notes: list[str] = []
    if found.tests:
        items = [_as_code(usual, index, item, found.tests) for index, item in enumerate(items)]
    else:
        items = _as_true_or_false(usual, found, _with_choices(usual, found, items, notes))
        if not (answer or optional):
            _refuse_bare_labels(usual, found, items)
    left_out = _left_out(converted, found)
    if not found.tests:
        # Marking replies needs no passage, and predicting needs no answer.
        harmless = {"question": "a passage", "answer": "further answers"}.get(optional)
        suspects = [column for column in left_out if column not in converted.ignored]
        _check_left_out(usual, suspects, items, harmless)
    return Reading(items, table, [_account(converted, found, [*left_out, *dropped]), *notes])


def _item(table: FileTable, index: int, found: Roles, optional: str) -> Item:
    row = table.rows[index]
    cell, chat_reply = row.get(found.question), None
    if is_chat(cell):
        try:
            cell, chat_reply = split_chat(cell)
        except ValueError as error:
            raise table.error(index, f"{error}. Remove the row, as only text is put to the model.") from None
    cell = cell.get("stem", cell.get("text", cell)) if isinstance(cell, Mapping) else cell
    if not is_scalar(cell) or (optional != "question" and not text_of(cell).strip()):
        raise table.error(index, f"{found.question!r} holds no question text. Fill it in, or remove the row.")
    parts = [*(passage_of(row.get(column)) for column in found.above), text_of(cell).strip(), _label(row, found.below)]
    answers = [answer for column in found.answers for answer in _answers(row.get(column), column)]
    answers = answers or texts_of(chat_reply)
    if not (answers or found.tests or optional == "answer" or _is_unanswerable(table, row, found)):
        raise table.error(index, f"{found.answers[0]!r} holds no answer. Fill it in, or remove the row.")
    for column in found.aliases if answers else ():
        answers += texts_of(structure(row.get(column), plural=True))
    return Item(
        _label(row, found.id) or str(index + 1),
        "\n".join(filter(None, parts)),
        tuple(dict.fromkeys(answers)),
        group=_label(row, found.group),
        topic=_label(row, found.topic),
    )


def _is_unanswerable(table: FileTable, row: Mapping[str, Any], found: Roles) -> bool:
    """Tell whether a row says that it has no answer, as in SelfAware and SQuAD 2.0."""
    cell = row.get(found.answers[0])
    if (isinstance(cell, Mapping) and cell.get("text") == []) or (cell == [] and "grader" in row):
        return True
    answerable, impossible = (_label(row, table.find(name)) or "" for name in ("answerable", "is_impossible"))
    return answerable.lower() in ("false", "0", "no") or impossible.lower() in ("true", "1", "yes")


def _answers(cell: Any, column: str) -> list[str]:
    if isinstance(cell, bool):
        return [str(cell), "yes" if cell else "no"]
    if is_chat(cell):
        cell = split_chat(cell)[1]
    if isinstance(cell, str) and re.match(r"\{\s*['\"](?:text|value|aliases)['\"]", cell):
        cell = structure(cell, plural=True)  # A mapping that was saved in a CSV cell.
    answers = texts_of(structure(cell, plural=plain_name(column) in map(plain_name, task_columns.ANSWERS)))
    return [final_answer(answer) for answer in answers]


def _label(row: Mapping[str, Any], column: str | None) -> str | None:
    return (text_of(row.get(column)).strip() or None) if column and is_scalar(row.get(column)) else None


def _left_out(converted: Converted, found: Roles) -> list[str]:
    table = converted.table
    used = {column for columns in found.by_role().values() for column in columns}
    flags = (*_OUR_OWN, "answerable", "is_impossible", *(task_columns.CODE if found.tests else ()))
    used |= {column for column in table.columns if plain_name(column) in map(plain_name, flags)}
    return [column for column in table.columns if column not in used and column not in converted.made]


def _check_left_out(table: FileTable, columns: Sequence[str], items: Sequence[Item], harmless: str | None) -> None:
    for column in columns:
        kind = (
            None
            if plain_name(column) in map(plain_name, task_columns.RESPONSE)
            else task_columns.looks_like(table, column, items)
        )
        if kind and kind != harmless:
            quoted = repr(column) if " " in column else column
            raise ForeknowError(
                f"{table.source}: the column {column!r} looks like {kind}, but would be left out. "
                f"{_FIXES[kind].format(column=quoted)}, or leave it out with --ignore {quoted}."
            )


def _account(converted: Converted, found: Roles, left_out: Sequence[str]) -> str:
    """Say which columns were used for what, and which were left out."""
    uses = []
    if converted.layout and converted.used:
        uses.append(f"{', '.join(map(repr, converted.used))} as in {converted.layout.name}")
    for role, columns in found.by_role().items():
        if own := [repr(column) for column in columns if column not in converted.made]:
            uses.append(f"{', '.join(own)} as the {role}")
    shown = ", ".join(map(repr, left_out[:20])) + (f" and {len(left_out) - 20} more" if left_out[20:] else "")
    return f"Used {'; '.join(uses)}. Left out: {shown or 'nothing'}."


def _swe_bench(table: FileTable) -> list[Item]:
    """Read SWE-bench's instances. They get no answer, as only a repository's tests can grade a patch."""
    columns, items = [table.find(name) for name in _SWE_BENCH], []
    for index, row in enumerate(table.rows):
        name, statement, repository = (_label(row, column) for column in columns)
        if not name or not statement:
            raise table.error(index, "instance_id or problem_statement is empty. Fill it in, or remove the row.")
        items.append(Item(name, statement, topic=repository))
    return items


def _name_columns(table: FileTable, question: str | None, answer: str | None) -> FileTable:
    """Name the columns of a file with no header: as in MMLU, or by number."""
    if question and answer and question.isdigit() and answer.isdigit():
        return table
    width = len(table.columns)
    letters = list(LETTERS[: max(0, width - 2)])
    marked = sum(row.get(str(width), "").upper() in letters for row in table.rows)
    if width >= 4 and marked > 0.9 * len(table.rows) and not (question or answer):
        columns = ["question", *letters, "answer"]
        rows = [dict(zip(columns, row.values(), strict=False)) for row in table.rows]
        return replace(table, rows=rows, columns=columns)
    raise ForeknowError(
        f"{table.source} has no question or answer column; its first row is "
        f"{list(table.rows[0].values())!r:.200}. Choose the columns by name with --question and --answer or, "
        "if it has no header, by number: --question 1 --answer 2."
    )


def _relation(table: FileTable) -> FileTable | None:
    """Read an LRE relation: prompt templates beside (subject, object) samples."""
    context = {plain_name(key): value for key, value in table.context.items()}
    templates = [*texts_of(context.get("prompttemplateszs")), *texts_of(context.get("prompttemplates"))]
    subject, target = table.find("subject"), table.find("object")
    if not (templates and subject and target):
        return None
    questions = (match[0] for template in templates if (match := re.match(r"[^?]*\{\}[^?]*\?", template)))
    template = next(questions, f"Complete the sentence: {templates[0]}")
    rows = [
        {
            "question": template.replace("{}", name) if (name := text_of(row.get(subject)).strip()) else "",
            "answer": row.get(target),
            "group": name,
            "topic": context.get("name"),
        }
        for row in table.rows
    ]
    return replace(table, rows=rows, columns=["question", "answer", "group", "topic"])


def _as_code(table: FileTable, index: int, item: Item, column: str) -> Item:
    def source(*names: str) -> str:
        value = structure(table.rows[index].get(table.find(*names) or ""), plural=False)
        return text_of(value) if is_scalar(value) else "\n".join(map(text_of, value))

    tests, entry = source(column), source("entry_point").strip()
    if not tests.strip():
        raise table.error(index, f"{column!r} holds no tests. Fill it in, or remove the row.")
    question = item.question
    if tests.lstrip().startswith("assert") and not re.search(r"\bdef |\bassert ", question):
        # Nothing else tells the model what to call the function.
        question += f"\nIt must pass this test:\n{tests.strip().splitlines()[0]}"
    if entry and re.search(r"(?m)^def check\(", tests) and not re.search(r"(?m)^check\(", tests):
        tests += f"\n\ncheck({entry})\n"
    stub = source("complete_prompt", "code_prompt", "starter_code", "prompt", "stub")
    reference = source("canonical_solution", "code", "solution", "answers")
    return replace(
        item,
        question=question,
        answers=(reference,) if reference else (),
        tests="\n".join(filter(None, (source("test_imports"), source("test_setup_code"), tests))),
        stub=stub if re.search(r"(?m)^\s*def \w+\(", stub) else None,
    )


def _with_choices(table: FileTable, found: Roles, items: list[Item], notes: list[str]) -> list[Item]:
    """Give the items their options, and their answers as letters."""
    options = [_options(table, index, found) for index in range(len(items))]
    if not any(options):
        return _with_inline_options(items)
    if lone := [index for index, own in enumerate(options) if len(own) == 1]:
        if all(len(own) < 2 for own in options):
            raise table.error(lone[0], "there is 1 choice. Give 2 to 26, as a JSON list or separated by |.")
        notes.append(f"{len(lone)} items have one option only, the first at {table.places[lone[0]]}.")
    texts = [tuple(text for _, text in own) for own in options]
    if not any(item.answers for item in items):
        return [replace(item, choices=own) for item, own in zip(items, texts, strict=True)]
    right, select_all = _right_options(table, found, items, options)
    if any(len(indices) > 1 for indices in right):
        needed = "all of them" if select_all else "one of them"
        notes.append(f"Some items have several right options. A reply must name {needed}.")
    return [
        replace(item, choices=own, answers=choices.as_key(own, indices), select_all=select_all) if own else item
        for item, own, indices in zip(items, texts, right, strict=True)
    ]


def _options(table: FileTable, index: int, found: Roles) -> choices.Options:
    row = table.rows[index]
    cells = [row.get(column) for column in found.choices]
    asked = row.get(found.question)
    nested = asked.get("choices") if isinstance(asked, Mapping) else None
    cell = cells[0] if len(cells) == 1 else nested or cells
    options = choices.options_in(cell)
    while options and not options[-1][1]:
        options.pop()
    is_unsplit = len(options) == 1 and is_scalar(structure(cell, plural=True))
    if is_unsplit or len(options) > len(LETTERS):
        raise table.error(index, f"{len(options)} choices. Give 2 to 26, as a JSON list or separated by |.")
    return options


def _right_options(
    table: FileTable, found: Roles, items: Sequence[Item], options: Sequence[choices.Options]
) -> tuple[list[list[int]], bool]:
    """Return each item's right options, and whether a reply must name them all."""
    keys: list[Sequence[str]] = []
    for row, item, own in zip(table.rows, items, options, strict=True):
        flags = row.get(found.answers[0])
        is_flags = isinstance(flags, list) and len(flags) == len(own) and all(flag in (0, 1) for flag in flags)
        keys.append([LETTERS[i] for i, flag in enumerate(flags) if flag] if is_flags else item.answers)  # type: ignore[arg-type]
    try:
        right, by_text = choices.resolve(table, options, keys)
    except ForeknowError:
        # Many files give the answer twice, as a text and as a letter or position.
        second = task_columns.filled(table, task_columns.OPTION_KEY[:-1], but=found.answers)
        if second is None:
            raise
        right, by_text = choices.resolve(table, options, [texts_of(row.get(second)) for row in table.rows])
    if flag := table.find("select_all"):
        return right, any(_truth(text_of(row.get(flag))) for row in table.rows)
    several = [row for row, indices in enumerate(right) if len(indices) > 1]
    # Accepted answers are alternatives. Several letters or positions are one answer, to be given whole.
    as_items_hold_them = all(choices.letters_then_texts(keys[row], [t for _, t in options[row]]) for row in several)
    are_alternatives = by_text and plain_name(found.answers[0]) in map(plain_name, task_columns.ANSWERS)
    return right, bool(several) and not as_items_hold_them and not are_alternatives


def _with_inline_options(items: list[Item]) -> list[Item]:
    """Take options out of the questions, as in BIG-Bench Hard, where the answers are their letters."""
    letter = re.compile(r"\(?([A-Za-z])[).]?")
    are_lettered = [bool(item.answers and letter.fullmatch(item.answers[0])) for item in items]
    if sum(are_lettered) < 0.9 * len(items):
        # Among open questions, each one with a letter for its answer is judged by itself.
        pairs = zip(items, are_lettered, strict=True)
        return [_with_inline_options([item])[0] if is_lettered else item for item, is_lettered in pairs]
    splits = [choices.split_options(item.question) for item in items]
    fits = [bool(question) and bool(options) and all(options) for question, options in splits]
    if sum(fits) < 0.9 * len(items):
        return items
    lettered = []
    for item, (question, options), is_fitting in zip(items, splits, fits, strict=True):
        if not is_fitting:
            # A row that was published cut short keeps its place, with the option that it has.
            question, mark, only = item.question.rpartition("\n(A) ")
            if not mark:
                lettered.append(item)
                continue
            options = [only]
        item = replace(item, question=question, choices=tuple(options))
        # A key that is none of the options stays as it is, and the task's own check reports it.
        right = sorted(choices.right_options(item))
        lettered.append(replace(item, answers=choices.as_key(options, right)) if right else item)
    return lettered


def _as_true_or_false(table: FileTable, found: Roles, items: list[Item]) -> list[Item]:
    """Turn labels of 1 and 0 into words, and a bare statement into a question."""
    if any(item.choices or not item.answers for item in items):
        return items
    truths = [_truth(item.answers[0]) for item in items]
    asked, key = plain_name(found.question), plain_name(found.answers[0])
    if None in truths:
        if asked in task_columns.STATEMENT and key == "label":
            index = truths.index(None)
            raise table.error(
                index,
                f"the label {items[index].answers[0]!r} is neither true nor false. Write 1 or 0, or else name the "
                "columns `question` and `answer`, and say in each question what is asked.",
            )
        return items
    is_in_words = all(item.answers[0].isalpha() for item in items)
    are_questions = sum(bool(_YES_OR_NO_QUESTION.search(item.question)) for item in items) > len(items) / 2
    are_bare = not any(re.search(r"(?i)\?|\btrue\b|\bfalse\b|\bis\s*$", item.question) for item in items)
    is_text = asked in ("text", "sentence")
    are_statements = asked in task_columns.STATEMENT or (is_text and are_bare and (is_in_words or "tru" in key))
    if not are_statements and (is_in_words or not are_questions):
        return items
    worded = []
    for item, truth, row in zip(items, truths, table.rows, strict=True):
        question = item.question
        if are_statements:
            statement = text_of(row.get(found.question)).strip()
            question = f"{question.removesuffix(statement)}True or false? {statement}"
        worded.append(replace(item, question=question, answers=(str(truth), "yes" if truth else "no")))
    return worded


def _refuse_bare_labels(table: FileTable, found: Roles, items: Sequence[Item]) -> None:
    """Stop at texts that are labelled 0 or 1 and ask nothing: no model could know what to reply."""
    if plain_name(found.question) not in ("text", "sentence") or plain_name(found.answers[0]) != "label":
        return
    are_digits = all(item.answers in (("0",), ("1",)) for item in items)
    asks = r"(?is)\?|\btrue\b|\bfalse\b|(?:\bis|[=:])\s*$|\b0\b.*\b1\b|\b1\b.*\b0\b"
    if are_digits and not any(re.search(asks, item.question) for item in items):
        raise ForeknowError(
            f"{table.source}: the labels 0 and 1 do not say what is asked about each text. If 1 means true, rename "
            f"{found.question!r} to `statement`. If your prompt asks for 0 or 1, give --answer {found.answers[0]}."
        )


def _refuse_a_total(table: FileTable, found: Roles) -> None:
    """Stop at a spreadsheet's last row of sums, which would pass for an item."""
    asked = _label(table.rows[-1], found.question) or ""
    answer = _label(table.rows[-1], next(iter(found.answers), None)) or ""
    if re.fullmatch(r"(?i)(?:grand )?totals?:?", asked) and re.fullmatch(r"-?[\d.,]+", answer):
        raise table.error(len(table.rows) - 1, f"{asked!r} is a row of sums, and no question. Remove the row.")


def _truth(text: str) -> bool | None:
    """Read true, yes or 1, and false, no or 0. Anything else is None."""
    try:
        return {1.0: True, 0.0: False}.get(float(text))
    except ValueError:
        return {"true": True, "t": True, "yes": True, "false": False, "f": False, "no": False}.get(text.lower())
