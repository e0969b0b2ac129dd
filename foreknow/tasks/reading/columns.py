"""What a whole column of a table means: text, numbers or outcomes."""

import math
import re
import unicodedata

import numpy as np

from foreknow.tasks.reading.cells import is_scalar, text_of
from foreknow.tasks.reading.files.table import Table

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "."}
SUCCESS = {
    "1",
    "true",
    "t",
    "yes",
    "y",
    "success",
    "correct",
    "c",
    "pass",
    "passed",
    "right",
    "solved",
    "wahr",
    "vrai",
}
FAILURE = {
    "0",
    "-1",
    "false",
    "f",
    "no",
    "n",
    "failure",
    "incorrect",
    "i",
    "fail",
    "failed",
    "wrong",
    "unsolved",
}


def column_texts(table: Table, column: str) -> list[str]:
    return [text_of(row.get(column)).strip() for row in table.rows]


def outcome_label(text: str) -> str | None:
    label = re.sub(r"[.,]0+$", "", text.casefold())
    return None if label in _MISSING else label


def as_outcome(text: str) -> bool | None:
    """None for a gap. Raises ValueError for a word that means neither success nor failure."""
    label = outcome_label(re.sub(r"(?i)(?<=\d)e[-+]?0+$", "", unicodedata.normalize("NFKC", text)))
    if label is not None and label not in (SUCCESS | FAILURE) - {"-1"}:  # -1 may mark a missing outcome.
        raise ValueError(text)
    return None if label is None else label in SUCCESS


def column_outcomes(table: Table, column: str) -> list[bool | None]:
    found = []
    for index, text in enumerate(column_texts(table, column)):
        try:
            found.append(as_outcome(text))
        except ValueError:
            raise table.error(
                index, f"{text!r:.60} in {column!r} is no outcome. Write 1 or 0, or leave it empty."
            ) from None
    return found


def column_numbers(table: Table, column: str) -> np.ndarray | None:
    """A column's numbers, with NaN for gaps, or None if it is a column of text."""
    if not all(is_scalar(row.get(column)) for row in table.rows):
        return None
    texts = [
        re.sub(r"[\s'\u2019$€£]", "", unicodedata.normalize("NFKC", text)).replace("\u2212", "-")
        for text in column_texts(table, column)
    ]
    mark = _decimal_mark(table, column, texts)
    values = np.full(len(texts), np.nan)
    unread = []
    for index, text in enumerate(texts):
        if text.casefold() not in _MISSING:
            plain = text.replace("." if mark == "," else ",", "").replace(",", ".").removesuffix("%")
            plain = re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", plain)
            try:
                values[index] = float(plain) / (100 if text.endswith("%") else 1)
            except ValueError:
                unread.append(index)
    count = sum(not math.isnan(value) for value in values)
    if unread and count > len(unread):
        text = column_texts(table, column)[unread[0]]
        raise table.error(unread[0], f"{text!r:.60} in {column!r} is not a number. Correct it, or leave it empty.")
    return values if count and not unread else None


def _decimal_mark(table: Table, column: str, texts: list[str]) -> str:
    numbers = {
        i: text.strip("-+%()")
        for i, text in enumerate(texts)
        if re.fullmatch(r"[-+(]?[\d.,]*\d([eE][-+]?\d+)?[%)-]?", text)
    }
    commas = [index for index, text in numbers.items() if "," in text]
    if not commas or len(numbers) < sum(map(bool, texts)) / 2:
        return "."

    def fits(mark: str, other: str) -> bool:
        pattern = rf"(\d*|[1-9]\d{{0,2}}(\{other}\d{{3}})+)(\{mark}\d+)?([eE][-+]?\d+)?"
        return all(re.fullmatch(pattern, text) for text in numbers.values())

    point, comma = fits(".", ","), fits(",", ".")
    if point == comma:
        raise table.error(
            commas[0],
            f"it is ambiguous whether the comma in {texts[commas[0]]!r} marks decimals or thousands. Write "
            f"all of {column!r} with decimal points and no thousands separators.",
        )
    return "." if point else ","
