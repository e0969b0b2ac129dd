"""Finding the columns of a task file that hold the question, passage, options and answer."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from foreknow.errors import ForeknowError
from foreknow.records import Item
from foreknow.tasks.reading.cells import is_empty, is_scalar, passage_of, structure, text_of, texts_of
from foreknow.tasks.reading.choices import option_columns, split_options, with_options
from foreknow.tasks.reading.files.table import FileTable, plain_name


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# In each list, an earlier name wins over a later one.
STATEMENT = _names("statement claim assertion")
QUESTION = _names(
    "question questions question_text instruct_prompt complete_prompt prompt problem query instruction input "
    "question_stem sQuestion ctx text q statement claim assertion sentence inputs"
)
BODY = _names("body context passage story")
PASSAGE = (*BODY, *_names("article paragraph contexts passages paragraphs document premise narrative"))
ANSWERS = _names("answers possible_answers correct_answers gold_answers golden_answers targets references")
ANSWER = _names(
    "answer answer_key correct_answer final_answer gold_answer best_answer target ground_truth gold reference "
    "expected ideal label correct lSolutions solution output answer_number correct_option correct_choice "
    "answer_letter answer_idx answer_index expected_answer expected_output gt_answer gold_label is_true truth "
    "right_answer"
)
OPTION_KEY = _names("answer_idx answer_index answer_letter answer_key correct_option label")
ALIASES = _names(
    "aliases alias answer_aliases alternative_answers alternate_answers alt_answers accepted_answers "
    "acceptable_answers other_answers synonyms validated_answers"
)
TESTS = _names("test_list tests asserts test test_cases")
CHOICES = _names("choices options endings answer_choices answer_options candidates")
ID = _names("id task_id question_id item_id qid")
TOPIC = _names("topic subject category domain relation type source")
RESPONSE = _names("response completion prediction model_answer generation")
CODE = _names(
    "entry_point complete_prompt code_prompt starter_code prompt stub canonical_solution code solution "
    "test_imports test_setup_code"
)

_PASSAGE_NAME = re.compile(
    r"passage|context|article|paragraph|document|^docs?$|story|background|evidence|premise|abstract|excerpt|"
    r"reading|scenario|dialog|conversation|snippet|stimulus|vignette|transcript|narrative|situation|"
    r"^(?:text|content|body|input|table|case|facts|support|knowledge|sentence)\d?$|(?:source|reference|input)text"
)
_FLAGS = ("yes", "no", "true", "false", "0", "1")
_OPTIONS_NAME = re.compile(
    r"option|choice|distractor|candidate[s\d]|alternatives|(?:incorrect|wrong|false)answer|^foil|^sol\d"
)
_ANSWERS_NAME = re.compile(
    r"alias|synonym|^(?:alt|alternat\w+|accept\w*|also|other|extra|additional|more|second|valid|all)"
    r"(?:answers?|correct|accept(?:ed)?|spellings?|names?)\d*$|^(?:answer|target|gold)(?:\d|alt\w*|variants?|list)$"
)
# Text about the answer, and models' replies: however long, they are no part of the question.
_COMMENTARY_NAME = re.compile(
    r"expla|solution|rationale|reason|cot|thought|think|hint|note|comment|feedback|answer|respon|output|pred|gener|"
    r"complet|model|canary|meta|url|source|licen|descri|proof|step|justif|analy|trace|origin|transl|prompt|instruc|"
    r"code|program|equation|formula|working"
)


@dataclass(frozen=True)
class Roles:
    """The columns of a table that make its items."""

    question: str
    answers: Sequence[str]
    aliases: Sequence[str]
    above: Sequence[str]
    """What is shown before the question: an instruction for the whole task, and a passage."""
    below: str | None
    choices: Sequence[str]
    """One column with all the options, or a column for each."""
    tests: str | None
    id: str | None
    topic: str | None
    group: str | None

    def by_role(self) -> dict[str, list[str]]:
        """Return the columns under the names of their roles, without the roles that have none."""
        roles = {
            "question": [self.question, self.below],
            "passage": self.above,
            "options": self.choices,
            "answer": [*self.answers, *self.aliases],
            **{name: [getattr(self, name)] for name in ("tests", "id", "topic", "group")},
        }
        return {role: list(filter(None, columns)) for role, columns in roles.items() if any(columns)}


def find_roles(table: FileTable, question: str | None, answer: str | None, passage: str | None, optional: str) -> Roles:
    """Give the columns their roles, by their names unless the user has named them.

    See `read_layout` for the arguments.
    """
    asked = table.require(question) if question else filled(table, QUESTION) or table.find(*QUESTION)
    tests = None if answer else _test_column(table)
    usual = _answer_columns(table)
    answers = [table.require(answer)] if answer else usual
    if asked is None or not (answers or tests or optional == "answer"):
        lacking = "question" if asked is None else "answer"
        raise ForeknowError(
            f"{table.source} has no {lacking} column among {', '.join(table.columns)}. "
            f"Name one {lacking!r}, or choose it with --{lacking}."
        )
    body = table.require(passage) if passage else None
    if not passage and (question is None or plain_name(question) == "question"):
        body = filled(table, PASSAGE, but=[asked, *answers])
    aliases = [filled(table, [name], but=answers) for name in ALIASES] if set(answers) <= set(usual) else []
    listed = filled(table, CHOICES, but=answers)
    spread = [] if listed else option_columns(table)
    return Roles(
        question=asked,
        answers=answers,
        aliases=list(filter(None, aliases)),
        above=list(filter(None, [table.find("task_prefix"), body])),
        below=table.find("input") if plain_name(asked) == "instruction" else None,
        choices=[listed] if listed else [] if set(spread) & set(answers) else spread,
        tests=tests,
        id=table.find(*ID),
        topic=table.find(*TOPIC),
        group=table.find("group"),
    )


def filled(table: FileTable, names: Sequence[str], but: Collection[str] = ()) -> str | None:
    """Return the first of the columns `names` that holds anything, skipping those in `but`."""
    for name in names:
        column = table.find(name)
        if column and column not in but and not all(is_empty(row.get(column)) for row in table.rows):
            return column
    return None


def _answer_columns(table: FileTable) -> list[str]:
    several, one = filled(table, ANSWERS), filled(table, ANSWER)
    if several:
        return [several, *([one] if one and "answer" in plain_name(one) and one != table.find(*OPTION_KEY) else [])]
    lone_a = table.find("a") if table.find("q") and not table.find("b") else None
    return list(filter(None, [one or lone_a or table.find(*ANSWERS, *ANSWER)]))


def _test_column(table: FileTable) -> str | None:
    column = table.find(*TESTS)
    return column if column and any("assert" in str(row.get(column)) for row in table.rows[:20]) else None


def looks_like(table: FileTable, column: str, items: Sequence[Item]) -> str | None:
    """Say what a column that was left out seems to hold: `a passage`, `options`, `further answers` or None."""
    pairs = [(row.get(column), item) for row, item in zip(table.rows, items, strict=True)]
    pairs = [(structure(cell, plural=False), item) for cell, item in pairs if not is_empty(cell)][:200]
    # What the item has already is not lost.
    pairs = [(cell, item) for cell, item in pairs if not _is_in(cell, item)]
    if not pairs:
        return None
    name = plain_name(column)
    is_metadata = re.search(r"(?:ids?|idx|index|url|type|name|title|len|length|count|order|tokens|score|level)$", name)
    is_flag = all(is_scalar(cell) and text_of(cell).lower() in _FLAGS for cell, _ in pairs)
    if is_flag and re.match("(?:is|has|with|multi)|.*al$", name):  # As `has_options` and `optional` are.
        return None
    if _ANSWERS_NAME.search(name) and not any(item.choices for _, item in pairs):
        return "further answers"
    lacks_options = not any(item.choices for _, item in pairs)
    if lacks_options and _OPTIONS_NAME.search(name) and not is_metadata and not re.match("n(?:um)?[oc]", name):
        return "options"
    is_commentary = _COMMENTARY_NAME.search(name)
    if lacks_options and not is_commentary and sum(_lists_options(*pair) for pair in pairs) > 0.8 * len(pairs):
        return "options"
    passages = [(passage_of(cell), item) for cell, item in pairs]
    # A column that holds the question is a finished prompt, and no passage.
    lengths = [_words_in(text) for text, item in passages if item.question not in text]
    if len(lengths) <= len(pairs) / 2 or is_metadata:
        return None
    # A few words with no full stop are a title or a label, whatever their column is called.
    are_sentences = any(re.search(r"[.!?。]", text) for text, _ in passages)
    if _PASSAGE_NAME.search(name) and median(lengths) >= (3 if are_sentences else 8):
        return "a passage"
    return "a passage" if median(lengths) >= 30 and not is_commentary else None


def _words_in(text: str) -> float:
    return len(text.split()) + len(re.findall("[\u3040-\u9fff]", text)) / 2


def _is_in(cell: Any, item: Item) -> bool:
    shown = " ".join(with_options(item).split())
    texts = [passage_of(cell)] if is_scalar(cell) or not texts_of(cell) else texts_of(cell)
    known = {answer.casefold() for answer in item.answers}
    return all(text.casefold() in known or (len(text) > 8 and " ".join(text.split()) in shown) for text in texts)


def _lists_options(cell: Any, item: Item) -> bool:
    """Tell whether a cell is a short list that holds the answer, or that the answer's letter could point into."""
    if is_scalar(cell):
        before, listed = split_options(passage_of(cell))
        texts = [] if before else listed
    else:
        values = cell.values() if isinstance(cell, dict) else cell
        texts = texts_of(list(values)) if all(map(is_scalar, values)) else []
    is_letter = any(re.fullmatch(r"\(?[A-J]\)?", answer) for answer in item.answers)
    return len(texts) > 1 and (is_letter or bool(set(texts) & set(item.answers)))
