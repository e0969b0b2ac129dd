"""From a table to items: the usual column names and benchmark layouts."""

import re
from collections.abc import Mapping
from dataclasses import replace
from string import ascii_uppercase as LETTERS
from typing import Any

from foreknow.errors import ForeknowError
from foreknow.records import Item
from foreknow.tasks.reading import choices
from foreknow.tasks.reading.cells import is_scalar, structure, text_of, texts_of
from foreknow.tasks.reading.files.table import Table, plain_name

QUESTION = (
    *("question", "questions", "question_text", "instruct_prompt", "complete_prompt", "prompt", "problem"),
    *("query", "instruction", "input", "question_stem", "sQuestion", "ctx", "text", "q"),
)
BODY = ("body", "context", "passage", "story")
ANSWERS = (
    "answers",
    "possible_answers",
    "correct_answers",
    "gold_answers",
    "golden_answers",
    "targets",
    "references",
)
ANSWER = (
    *("answer", "answer_key", "correct_answer", "final_answer", "gold_answer", "best_answer", "target"),
    *(
        "ground_truth",
        "gold",
        "reference",
        "expected",
        "ideal",
        "label",
        "correct",
        "lSolutions",
        "solution",
        "output",
    ),
)
TESTS = ("test_list", "tests", "asserts", "test", "test_cases")
CHOICES = ("choices", "options", "endings")
ID = ("id", "task_id", "question_id", "item_id", "qid")
TOPIC = ("topic", "subject", "category", "domain", "relation", "type", "source")
_SWE_BENCH = ("instance_id", "problem_statement", "repo")
HINTS = (*_SWE_BENCH, *QUESTION, *ANSWERS, *ANSWER, *TESTS, *CHOICES, *ID, "topic", "group")


def to_items(table: Table, question: str | None = None, answer: str | None = None, optional: str = "") -> list[Item]:
    """One item per row. Ids are the file's own, or row numbers; they are not checked here.

    `optional` is `question` or `answer` where rows may lack one.
    """
    table = _relation(table) or (table if table.has_header else _name_columns(table, question, answer))
    if not (question or answer) and all(map(table.find, _SWE_BENCH)):
        return _swe_bench(table)
    asked = table.require(question) if question else table.find(*QUESTION)
    tests = None if answer else _test_column(table)
    golds = [table.require(answer)] if answer else _answer_columns(table)
    if asked is None or not (golds or tests or optional == "answer"):
        lacking = "question" if asked is None else "answer"
        raise ForeknowError(
            f"{table.source} has no {lacking} column among {', '.join(table.columns)}. "
            f"Name one {lacking!r}, or choose it with --{lacking}."
        )
    body = table.find(*BODY) if question is None or plain_name(question) == "question" else None
    below = table.find("input") if plain_name(asked) == "instruction" else None
    ids, topics, groups, answerable = (table.find(*names) for names in (ID, TOPIC, ["group"], ["answerable"]))
    items = []
    for index, row in enumerate(table.rows):
        cell = row.get(asked)
        cell = cell.get("stem", cell.get("text", cell)) if isinstance(cell, Mapping) else cell
        if not is_scalar(cell) or (optional != "question" and not text_of(cell).strip()):
            raise table.error(index, f"{asked!r} holds no question text. Fill it in, or remove the row.")
        parts = (_label(row, body), text_of(cell).strip(), _label(row, below))
        answers = [a for name in golds for a in _answers(row.get(name), name)]
        if not (
            answers or tests or optional == "answer" or (_label(row, answerable) or "").lower() in ("false", "0", "no")
        ):
            raise table.error(index, f"{golds[0]!r} holds no answer. Fill it in, or remove the row.")
        item = Item(
            _label(row, ids) or str(index + 1),
            "\n".join(filter(None, parts)),
            tuple(dict.fromkeys(answers)),
            group=_label(row, groups),
            topic=_label(row, topics),
        )
        items.append(_as_code(table, index, item, tests) if tests else item)
    return _with_choices(table, items, asked)


def _swe_bench(table: Table) -> list[Item]:
    """The patch is no answer to match: only the repository's own tests can grade another one."""
    columns, items = [table.find(name) for name in _SWE_BENCH], []
    for index, row in enumerate(table.rows):
        name, statement, repository = (_label(row, column) for column in columns)
        if not name or not statement:
            raise table.error(index, "instance_id or problem_statement is empty. Fill it in, or remove the row.")
        items.append(Item(name, statement, topic=repository))
    return items


def _label(row: Mapping[str, Any], column: str | None) -> str | None:
    return (text_of(row.get(column)).strip() or None) if column and is_scalar(row.get(column)) else None


def _answer_columns(table: Table) -> list[str]:
    several, one = table.find(*ANSWERS), table.find(*ANSWER)
    if several:
        return [several, *([one] if one and "answer" in plain_name(one) else [])]
    lone_a = table.find("a") if table.find("q") and not table.find("b") else None
    return list(filter(None, [one or lone_a]))


def _answers(cell: Any, column: str) -> list[str]:
    if isinstance(cell, bool):
        return [str(cell), "yes" if cell else "no"]
    answers = texts_of(structure(cell, plural=plain_name(column) in map(plain_name, ANSWERS)))
    return [final_answer(answer) for answer in answers]


def final_answer(solution: str) -> str:
    """The result of a worked solution in the style of GSM8K or MATH; any other text as it is."""
    if match := re.search(r"(?:####|\nA:)\s*([^\n]+)$", solution):
        return match[1].strip()
    return last_boxed(solution) or solution


def last_boxed(text: str) -> str | None:
    start = text.rfind("\\boxed{")
    depth = 0
    for index in range(start + 6, len(text)) if start >= 0 else ():
        depth += (text[index] == "{") - (text[index] == "}")
        if depth == 0:
            return text[start + 7 : index].strip()
    return None


def _name_columns(table: Table, question: str | None, answer: str | None) -> Table:
    """A file with no header is MMLU's layout, or has its columns named by number."""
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


def _relation(table: Table) -> Table | None:
    """LRE relations: prompt templates beside (subject, object) samples."""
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


def _test_column(table: Table) -> str | None:
    column = table.find(*TESTS)
    return column if column and any("assert" in str(row.get(column)) for row in table.rows[:20]) else None


def _as_code(table: Table, index: int, item: Item, column: str) -> Item:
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
    stub = source("complete_prompt", "code_prompt", "starter_code", "prompt")
    reference = source("canonical_solution", "code", "solution")
    return replace(
        item,
        question=question,
        answers=(reference,) if reference else (),
        tests="\n".join(filter(None, (source("test_imports"), source("test_setup_code"), tests))),
        stub=stub if re.search(r"(?m)^\s*def \w+\(", stub) else None,
    )


def _with_choices(table: Table, items: list[Item], asked: str) -> list[Item]:
    column, spread = table.find(*CHOICES), choices.option_columns(table)
    options: list[choices.Options] = []
    for index, row in enumerate(table.rows):
        nested = row[asked].get("choices") if isinstance(row[asked], Mapping) else None
        found = choices.options_in(row.get(column) if column else nested or [row.get(name) for name in spread])
        while found and not found[-1][1]:
            found.pop()
        if len(found) == 1 or len(found) > len(LETTERS):
            raise table.error(index, f"{len(found)} choices. Give 2 to 26, as a JSON list or separated by |.")
        options.append(found)
    if not any(options):
        return items
    if not any(item.answers for item in items):
        return [replace(i, choices=tuple(text for _, text in found)) for i, found in zip(items, options, strict=True)]
    right = choices.resolve(table, options, [item.answers[0] if item.answers else "" for item in items])
    return [
        item
        if index is None
        else replace(item, choices=tuple(text for _, text in found), answers=(LETTERS[index], found[index][1]))
        for item, found, index in zip(items, options, right, strict=True)
    ]
