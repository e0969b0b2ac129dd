"""A table of outcomes and forecasts from anywhere, for `foreknow score`."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foreknow.errors import ForeknowError
from foreknow.progress import notice
from foreknow.records import Forecast, Timing
from foreknow.tasks.cells import is_scalar, text_of
from foreknow.tasks.files import read_table
from foreknow.tasks.files.table import Table, plain_name

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "."}
_SUCCESS = {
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
_FAILURE = {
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
_LABELS = ("id", "item", "item_id", "task_id", "question_id", "index", "Unnamed: 0", "sample", "epoch")
_TEXT = ("question", "answer", "answers", "response")


@dataclass(frozen=True)
class ScoreTable:
    y: np.ndarray
    forecasts: list[Forecast]
    groups: list[str] | None
    topics: list[str] | None
    positive: str
    n_without_outcome: int


def read_scores(
    source: str,
    outcome: str,
    positive: str | None = None,
    group: str | None = None,
    topic: str | None = None,
    before: Sequence[str] = (),
    after: Sequence[str] = (),
    encoding: str | None = None,
) -> ScoreTable:
    table = read_table(source, [outcome, "id", "group", "topic", *filter(None, (group, topic))], encoding)
    if not table.has_header:
        first = list(table.rows[0].values())
        raise ForeknowError(f"{source} has no column {outcome!r}; its first row is {first!r:.200}. Check --outcome.")
    outcome = table.require(outcome)
    group = table.require(group) if group else table.find("group", "item", "item_id", "id")
    topic = table.require(topic) if topic else table.find("topic")
    labels = [_label(text) for text in _texts(table, outcome)]
    positive = _positive_label(table, outcome, labels, positive)
    known = np.array([label is not None for label in labels])
    y = np.array([label == _label(positive) or (positive == "1" and label in _SUCCESS) for label in labels])
    timings: dict[str, Timing] = {table.require(name): "before" for name in before}
    timings |= {table.require(name): "after" for name in after}
    forecasts = []
    for name in table.columns:
        if name in (outcome, group, topic) or plain_name(name) in map(plain_name, _LABELS + _TEXT):
            continue
        if (scores := _numbers(table, name)) is not None:
            bounded = bool(np.nanmin(scores) >= 0 and np.nanmax(scores) <= 1)
            forecasts.append(Forecast(name, timings.get(name), scores[known], bounded, "the cell is empty"))
    if not forecasts:
        raise ForeknowError(f"{source} has no numeric column beside {outcome!r}. Add a column for each forecast.")

    def kept(column: str | None, blank: str) -> list[str] | None:
        texts = enumerate(_texts(table, column)) if column else None
        return [text or blank.format(i) for i, text in texts if known[i]] if texts else None

    return ScoreTable(y[known], forecasts, kept(group, "row {}"), kept(topic, "(none)"), positive, int((~known).sum()))


def _texts(table: Table, column: str) -> list[str]:
    return [text_of(row.get(column)).strip() for row in table.rows]


def _label(text: str) -> str | None:
    label = re.sub(r"[.,]0+$", "", text.casefold())
    return None if label in _MISSING else label


def _positive_label(table: Table, column: str, labels: list[str | None], chosen: str | None) -> str:
    spelling = {label: text for label, text in zip(labels, _texts(table, column), strict=True) if label}
    if not spelling:
        raise ForeknowError(f"{table.source} has no outcomes in {column!r}. Fill them in, or check --outcome.")
    if chosen is None and set(spelling) <= _SUCCESS | _FAILURE and not {"0", "-1"} <= set(spelling):
        return "1"
    if len(spelling) > 2:
        rarest = min(spelling, key=labels.count)
        problem = f"{column!r} holds {len(spelling)} different values, such as {spelling[rarest]!r}."
        raise table.error(labels.index(rarest), f"{problem} An outcome has two, such as 1 and 0.")
    if chosen is not None:
        if _label(chosen) not in spelling:
            raise ForeknowError(f"{column!r} holds {list(spelling.values())}, not {chosen!r}. Check --positive.")
        return spelling[_label(chosen) or ""]
    # As in scikit-learn and R, unless a known word for success or failure settles it.
    label = max(spelling, key=lambda name: ((name in _SUCCESS) - (name in _FAILURE), name))
    notice(f"Counting {spelling[label]!r} as the positive outcome. --positive chooses the other.")
    return spelling[label]


def _numbers(table: Table, column: str) -> np.ndarray | None:
    """A column's numbers, with NaN for gaps, or None if it is a column of text."""
    if not all(is_scalar(row.get(column)) for row in table.rows):
        return None
    texts = [
        re.sub(r"[\s'\u2019$€£]", "", unicodedata.normalize("NFKC", text)).replace("\u2212", "-")
        for text in _texts(table, column)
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
        text = _texts(table, column)[unread[0]]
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
