"""Multiple-choice options: where files keep them, and which one is right."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase as LETTERS
from typing import Any

from foreknow.errors import ForeknowError
from foreknow.records import Item
from foreknow.tasks.reading.cells import is_scalar, structure, text_of
from foreknow.tasks.reading.files.table import Table, plain_name

Options = list[tuple[str | None, str]]
"""Each option's label, if the file gives one, and its text."""


def option_columns(table: Table) -> list[str]:
    """A, B, C, or option_a, or choice1, and so on."""
    for stem in ("", "option", "choice", "op"):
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
        return [(text_of(option.get("label")) or None, text_of(option.get("text"))) for option in cell]
    texts = [text_of(option).strip() for option in cell]
    marked = [re.match(rf"(?s)\(?{letter}[).:]\s*(.+)", text) for letter, text in zip(LETTERS, texts, strict=False)]
    if len(marked) == len(texts) and all(marked):
        texts = [match[1] for match in marked if match]
    return [(None, text) for text in texts]


def resolve(table: Table, options: Sequence[Options], answers: Sequence[str]) -> list[int | None]:
    """The index of each row's right option. One reading of the answer column must fit the whole file."""

    def position(answer: str, names: Sequence[str | None]) -> int | None:
        folded = [name and name.casefold() for name in names]
        return next((ns.index(a) for a, ns in ((answer, names), (answer.casefold(), folded)) if a in ns), None)

    ways = {
        "labels": lambda a, o: position(a, [label for label, _ in o]),
        "letters": lambda a, o: position(a.strip("(). "), list(LETTERS[: len(o)])),
        "option texts": lambda a, o: position(a, [text for _, text in o]),
        "positions counted from 0": lambda a, o: position(a, [str(i) for i in range(len(o))]),
        "positions counted from 1": lambda a, o: position(a, [str(i + 1) for i in range(len(o))]),
    }
    readings = {name: [way(a, o) for a, o in zip(answers, options, strict=True)] for name, way in ways.items()}
    misses = {
        name: [i for i, r in enumerate(reading) if r is None and options[i]] for name, reading in readings.items()
    }
    fitting = [name for name in readings if not misses[name]]
    if not fitting:
        closest = min(misses, key=lambda name: len(misses[name]))
        row = misses[closest][0]
        raise table.error(row, f"the answer {answers[row]!r} is none of the {closest}. Give its option's letter.")
    if fitting[0] not in ("labels", "letters") and any(readings[n] != readings[fitting[0]] for n in fitting):
        raise ForeknowError(
            f"The answers in {table.source} are ambiguous: they could be {' or '.join(fitting)}. "
            "Give each answer as its option's letter."
        )
    return readings[fitting[0]]


def right_options(item: Item) -> set[int]:
    """Readers put the right letter first among the answers; items made in code may give the text alone."""
    texts = {i for i, choice in enumerate(item.choices) if choice in item.answers}
    if item.answers and item.answers[0] in list(LETTERS[: len(item.choices)]):
        return {LETTERS.index(item.answers[0])} | {i for i in texts if item.choices[i] in item.answers[1:]}
    return texts


def with_options(item: Item) -> str:
    """The question as the model sees it."""
    return "\n".join([item.question, *(f"{a}. {text}" for a, text in zip(LETTERS, item.choices, strict=False))])
