"""Reading a whole column of a table: as text, numbers or outcomes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from foreknow.tasks.reading.cells import is_scalar, text_of
from foreknow.tasks.reading.files.table import FileTable

_OUT_OF = re.compile(r"(.+?)(?:(%|percent)|/(5|10|100))")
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


class Numbers(NamedTuple):
    """A column read as numbers."""

    values: np.ndarray
    """The number in each row, with NaN for a gap or a word."""
    words: Counter[str]
    """How often each word, such as `refused`, stood in place of a number."""
    is_share: bool = False
    """Whether cells such as `85%` or `8/10` gave the scale, so that the values lie between 0 and 1."""


def name_words(name: str) -> list[str]:
    """Split a column's name into lower-case words: `questionID` and `question_id` give question and id."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def column_texts(table: FileTable, column: str) -> list[str]:
    """Return a column's cells as text, with an empty string for a gap."""
    texts = []
    for row in table.rows:
        cell = row.get(column)
        is_plain = type(cell) is str and cell.isascii() and "\r" not in cell
        texts.append((cell if is_plain else text_of(cell)).strip())  # type: ignore[union-attr]
    return texts


def one_spelling(texts: Sequence[str]) -> list[str]:
    """Give names that differ only in case, spacing or a final full stop their first spelling."""
    first: dict[str, str] = {}
    spelling = {}
    for text in dict.fromkeys(texts):
        plain = " ".join(unicodedata.normalize("NFKC", text).casefold().removesuffix(".").split())
        spelling[text] = first.setdefault(plain, text)
    return [spelling[text] for text in texts]


def outcome_label(text: str) -> str | None:
    """Return an outcome's cell in lower case and without a trailing `.0`, or None for a gap."""
    label = re.sub(r"(?<=\d)e[-+]?0+$", "", unicodedata.normalize("NFKC", text).casefold())
    label = re.sub(r"[.,]0+$", "", label)
    return None if label in _MISSING else label


def as_outcome(text: str) -> bool | None:
    """Read success or failure, or None for a gap. Raises ValueError for any other word."""
    label = outcome_label(text)
    if label is None:
        return None
    if label not in SUCCESS and (label not in FAILURE or label == "-1"):  # -1 may mark a missing outcome.
        raise ValueError(text)
    return label in SUCCESS


def column_outcomes(table: FileTable, column: str) -> list[bool | None]:
    """Read a column of successes and failures, with None for a gap."""
    texts = column_texts(table, column)
    meanings = {}
    for text in dict.fromkeys(texts):
        try:
            meanings[text] = as_outcome(text)
        except ValueError:
            problem = f"{text!r:.60} in {column!r} is no outcome. Write 1 or 0, or leave it empty."
            raise table.error(texts.index(text), problem) from None
    return [meanings[text] for text in texts]


def column_numbers(table: FileTable, column: str) -> np.ndarray | None:
    """Read a column's numbers, with NaN for gaps, or return None for a column of text. A mixture is an error."""
    numbers = numbers_and_words(table, column)
    if numbers is not None and numbers.words:
        raise _not_a_number(table, column, next(iter(numbers.words)))
    return None if numbers is None else numbers.values


def numbers_and_words(table: FileTable, column: str) -> Numbers | None:
    """Read a column of numbers in which words may mark gaps, or return None for a column of text."""
    texts = column_texts(table, column)
    with suppress(ValueError):
        values = np.array([float(text or "nan") for text in texts])
        return None if np.isnan(values).all() else Numbers(values, Counter())
    if not all(is_scalar(row.get(column)) for row in table.rows):
        return None

    counts = Counter(texts)
    bare = {text: _bare(text) for text in counts}
    mark = _decimal_mark(table, column, bare)
    read: dict[str, float] = {}
    shares: dict[str, float] = {}
    unread: Counter[str] = Counter()
    for text, (number, out_of) in bare.items():
        if number.casefold() in _MISSING:
            continue
        plain = number.replace("." if mark == "," else ",", "").replace(",", ".")
        try:
            value = float(re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", plain))
        except ValueError:
            unread[text] = counts[text]
        else:
            (shares if out_of else read)[text] = value / (out_of or 1)

    n_numbers = sum(counts[text] for text in (*read, *shares))
    mistyped = [text for text in unread if re.search(r"\d", text)]
    if mistyped and n_numbers > sum(unread[text] for text in mistyped):
        raise _not_a_number(table, column, mistyped[0])
    if not n_numbers or mistyped or len(unread) > max(10, n_numbers):
        return None
    if shares and read:
        read = _as_shares(table, column, read, {bare[text][1] for text in shares})
    read |= shares
    return Numbers(np.array([read.get(text, np.nan) for text in texts]), unread, bool(shares))


def _not_a_number(table: FileTable, column: str, text: str) -> Exception:
    index = column_texts(table, column).index(text)
    return table.error(index, f"{text!r:.60} in {column!r} is not a number. Correct it, or leave it empty.")


def _bare(text: str) -> tuple[str, int | None]:
    """Strip spaces and currency signs from a cell, and split off what it is out of: `85 %` gives 85 and 100."""
    number = re.sub(r"[\s'\u2019$€£]", "", unicodedata.normalize("NFKC", text)).replace("\u2212", "-")
    if share := _OUT_OF.fullmatch(number):
        return share[1], 100 if share[2] else int(share[3])
    return number, None


def _as_shares(table: FileTable, column: str, plain: dict[str, float], out_of: set[int | None]) -> dict[str, float]:
    """Put plain numbers on the scale of the cells beside them that have a % or a /10, or refuse if in doubt."""
    values = np.array(list(plain.values()))
    has_fractions = ((values > 0) & (values < 1)).any()
    if values.max() <= 0 or (values.max() <= 1 and has_fractions):
        return plain
    top = next(iter(out_of)) or 1
    if len(out_of) == 1 and not has_fractions and top / 10 < values.max() <= top and values.max() > 1:
        return {text: value / top for text, value in plain.items()}
    largest = max(plain, key=plain.__getitem__)
    raise table.error(
        column_texts(table, column).index(largest),
        f"it is ambiguous what scale {largest!r} is on, as other cells of {column!r} have a % or a /. "
        "Write them all alike.",
    )


def _decimal_mark(table: FileTable, column: str, bare: dict[str, tuple[str, int | None]]) -> str:
    numbers = {}
    for text, (number, _) in bare.items():
        if re.fullmatch(r"[-+(]?[\d.,]*\d([eE][-+]?\d+)?[)-]?", number):
            numbers[text] = number.strip("-+()")
    with_comma = [text for text, number in numbers.items() if "," in number]
    with_digits = sum(bool(re.search(r"\d", text)) for text in bare)
    if not with_comma or len(numbers) < with_digits / 2:
        return "."

    def fits(mark: str, other: str) -> bool:
        pattern = rf"(\d*|[1-9]\d{{0,2}}(\{other}\d{{3}})+)(\{mark}\d+)?([eE][-+]?\d+)?"
        return all(re.fullmatch(pattern, number) for number in numbers.values())

    point, comma = fits(".", ","), fits(",", ".")
    if point == comma:
        raise table.error(
            column_texts(table, column).index(with_comma[0]),
            f"it is ambiguous whether the comma in {with_comma[0]!r} marks decimals or thousands. Write "
            f"all of {column!r} with decimal points and no thousands separators.",
        )
    return "." if point else ","
