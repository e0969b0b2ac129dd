"""Multiple-choice options: where files keep them, and which are right."""

import re
from collections.abc import Callable, Mapping, Sequence
from string import ascii_uppercase as LETTERS
from typing import Any

from foreknow.errors import ForeknowError
from foreknow.records import Item
from foreknow.tasks.reading.cells import is_scalar, structure, text_of
from foreknow.tasks.reading.files.table import FileTable, plain_name

Options = list[tuple[str | None, str]]
"""Each option's label, if the file gives one, and its text."""

_STEMS = ("", "option", "choice", "op", "opt", "answer", "ans", "mcanswer", "ending", "alternative", "candidate")
_HEADING = re.compile(r"(?i)(?:^|\s+)(?:options|(?:answer )?choices|选项)\s*[:\uff1a]?\s*$")
_ANSWER_PROMPT = re.compile(r"(?i)\n\s*(?:answer|A|答案)\s*[:\uff1a]\s*$")
SELECT_ALL = "One or more options are right. Give the letter of each."


def option_columns(table: FileTable) -> list[str]:
    """Return the columns that hold an option each: A, B, C, or option_a, or choice1, and so on."""
    for stem in _STEMS:
        for labels in (LETTERS, *([range(26), range(1, 27)] if stem else [])):
            columns = []
            for label in labels:
                if (column := table.find(f"{stem}{label}")) is None:
                    break
                columns.append(column)
            if len(columns) > 1:
                return columns
    return []


def options_in(cell: Any) -> Options:
    """Read the options in a cell: a list, a mapping from labels, or text such as `A) 3 B) 4`."""
    if isinstance(cell, str) and is_scalar(structure(cell, plural=False)):
        before, listed = split_options(cell)
        if not before and len(listed) > 1:
            return [(None, text.rstrip(" ,;|")) for text in listed]
    cell = structure(cell, plural=True)
    if isinstance(cell, Mapping):
        fields = {plain_name(key): value for key, value in cell.items()}
        if isinstance(fields.get("text"), list):
            labels = fields.get("label") or [None] * len(fields["text"])
            return [(label and text_of(label), text_of(t)) for label, t in zip(labels, fields["text"], strict=False)]
        return [(text_of(label), text_of(text)) for label, text in cell.items()]
    if is_scalar(cell):
        return [(None, text_of(cell))] if text_of(cell) else []
    if all(isinstance(option, Mapping) for option in cell):
        return [_labelled(option) for option in cell]
    texts = [text_of(option).strip() for option in cell]
    marked = [re.match(rf"(?s)\(?{letter}[).:]\s*(.+)", text) for letter, text in zip(LETTERS, texts, strict=False)]
    if len(marked) == len(texts) and all(marked):
        texts = [match[1] for match in marked if match]
    return [(None, text) for text in texts]


def _labelled(option: Mapping[str, Any]) -> tuple[str | None, str]:
    label = option.get("label", option.get("key"))
    return text_of(label) or None, text_of(option.get("text", option.get("value")))


def split_options(text: str) -> tuple[str, list[str]]:
    """Split a question from the lettered options at its end. The list is empty if it has none."""
    text = _ANSWER_PROMPT.sub("", text)
    for start in (r"(?:^|\n)[ \t]*", r"(?:^|(?<=[\s,;|]))"):
        for label in (r"\({}\)", r"{} ?\)", r"{}[.\uff0e、](?![A-Za-z]\.)", r"{}:", r"\[{}\]"):
            for letters in (LETTERS, LETTERS.lower()):
                marks = _marks(text, [start + label.format(letter) for letter in letters])
                by_line = "\\n" in start
                # In "Plan A: stay. Plan B: go." the letters are parts of sentences.
                is_prose = marks and not by_line and ")" not in label and re.search(r"\w $", text[: marks[0].start()])
                if marks and not is_prose:
                    return _cut_at(text, marks, by_line)
    return text, []


def _marks(text: str, patterns: Sequence[str]) -> list[re.Match[str]]:
    """Find the labels in order, from the last first label that has a second after it."""
    for first in reversed(list(re.finditer(patterns[0], text))[-20:]):
        marks = [first]
        for pattern in patterns[1:]:
            mark = re.compile(pattern).search(text, marks[-1].end())
            if mark is None:
                break
            marks.append(mark)
        if len(marks) > 1:
            return marks
    return []


def _cut_at(text: str, marks: list[re.Match[str]], by_line: bool) -> tuple[str, list[str]]:
    ends = [*(mark.start() for mark in marks[1:]), len(text)]
    options = [text[mark.end() : end].strip() for mark, end in zip(marks, ends, strict=True)]
    question = _HEADING.sub("", text[: marks[0].start()]).strip()
    if by_line and question and not any("\n" in option for option in options[:-1]):
        options[-1], _, instruction = options[-1].partition("\n")
        question = f"{question}\n{instruction.strip()}".strip()
    return question, options


def _position(answer: str, names: Sequence[str | None]) -> list[int]:
    """Find an answer among some names, as it is written or else in any case."""
    for spell in (str.strip, lambda text: text.strip().casefold()):
        spelled = [name and spell(name) for name in names]
        if spell(answer) in spelled:
            return [spelled.index(spell(answer))]
    return []


def _by_letter(answer: str, options: Options) -> list[int]:
    return _position(answer.strip("()[]. "), list(LETTERS[: len(options)]))


def _by_letters(answer: str, options: Options) -> list[int]:
    """Read `AD`, `A, D` or `B. Heart`."""
    if labelled := re.fullmatch(r"(?s)\(?([A-Za-z])[).:]\s*(.+)", answer):
        found = _by_letter(labelled[1], options)
        if found and options[found[0]][1].strip() == labelled[2]:
            return found
    letters = re.sub(r"\band\b|[\s,;|()、]", "", answer)
    if set(letters) <= set(LETTERS[: len(options)]) and len(set(letters)) == len(letters):
        return [LETTERS.index(letter) for letter in letters]
    return _by_letter(answer, options)


_TEXTS, _LETTER_LISTS = "option texts", "lists of letters"
_WAYS: dict[str, Callable[[str, Options], list[int]]] = {
    "labels": lambda answer, options: _position(answer, [label for label, _ in options]),
    "letters": _by_letter,
    _TEXTS: lambda answer, options: _position(answer, [text for _, text in options]),
    "positions counted from 0": lambda answer, options: _position(answer, [str(i) for i in range(len(options))]),
    "positions counted from 1": lambda answer, options: _position(answer, [str(i + 1) for i in range(len(options))]),
    _LETTER_LISTS: _by_letters,
}


def resolve(
    table: FileTable, options: Sequence[Options], keys: Sequence[Sequence[str]]
) -> tuple[list[list[int]], bool]:
    """Return each row's right options, and whether the file names them by their texts.

    One way of reading the keys must fit the whole file.

    Args:
        table: The file, for messages.
        options: Each row's options.
        keys: Each row's answers as the file has them: labels, letters, texts or positions.
    """
    readings = {
        name: [_right(way, key, own) for key, own in zip(keys, options, strict=True)] for name, way in _WAYS.items()
    }
    misses = {
        name: [row for row, right in enumerate(reading) if options[row] and not right]
        for name, reading in readings.items()
    }
    fitting = [name for name in readings if not misses[name]]
    if not fitting:
        closest = min(misses, key=lambda name: len(misses[name]))
        row = misses[closest][0]
        answer = next(iter(keys[row]), "")
        raise table.error(row, f"the answer {answer!r} is none of the {closest}. Give its option's letter.")
    rivals = [name for name in fitting if name != _LETTER_LISTS and readings[name] != readings[fitting[0]]]
    if rivals and fitting[0] not in ("labels", "letters"):
        raise ForeknowError(
            f"The answers in {table.source} are ambiguous: they could be {' or '.join([fitting[0], *rivals])}. "
            "Give each answer as its option's letter."
        )
    return readings[fitting[0]], fitting[0] == _TEXTS


def _right(way: Callable[[str, Options], list[int]], key: Sequence[str], options: Options) -> list[int]:
    """Read a row's key. Its first answer must name an option; the others may be aliases."""
    if not key or not way(key[0], options):
        return []
    if spelled_out := letters_then_texts(key, [text for _, text in options]):
        return spelled_out
    return sorted({index for answer in key for index in way(answer, options)})


def letters_then_texts(answers: Sequence[str], choices: Sequence[str]) -> list[int]:
    """Return the indices of the right options, if `answers` is in the form that `as_key` writes.

    That form is the right letters followed by those options' texts. Any other gives an empty list.
    """
    labels = list(LETTERS[: len(choices)])
    for count in range(1, len(answers)):
        if answers[count - 1] not in labels:
            break
        indices = [labels.index(letter) for letter in answers[:count]]
        texts = [choices[index].strip() for index in indices]
        rest = [answer.strip() for answer in answers[count:]]
        if rest == texts or rest == [text for text in dict.fromkeys(texts) if text not in answers[:count]]:
            return indices
    return []


def as_key(choices: Sequence[str], right: Sequence[int]) -> tuple[str, ...]:
    """Return the answers of a multiple-choice item: the right letters, and then those options' texts."""
    return (*(LETTERS[index] for index in right), *(choices[index] for index in right))


def right_options(item: Item) -> set[int]:
    """Return the indices of an item's right options. An item made in code may give letters or texts alone."""
    labels = list(LETTERS[: len(item.choices)])
    right = letters_then_texts(item.answers, item.choices)
    if not right and item.answers and item.answers[0] in labels:
        right = [labels.index(answer) for answer in item.answers if answer in labels]
        texts = [answer for answer in item.answers if answer not in labels]
    else:
        texts = list(item.answers[len(right) :])
    found = {*right, *(index for index, choice in enumerate(item.choices) if choice in texts)}
    if item.select_all and right:
        return set(right)
    options: Options = [(None, choice) for choice in item.choices]
    return found or {index for answer in item.answers for index in _by_letter(answer, options)}


def with_options(item: Item) -> str:
    """Return the question as the model sees it."""
    options = [f"{letter}. {text}" for letter, text in zip(LETTERS, item.choices, strict=False)]
    return "\n".join([item.question, *options, *([SELECT_ALL] if item.select_all else [])])
