"""A table of outcomes and forecasts from anywhere, for `foreknow score`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foreknow.errors import ForeknowError
from foreknow.progress import notice
from foreknow.records import Forecast, Timing
from foreknow.tasks.reading.columns import FAILURE, SUCCESS, column_numbers, column_texts, outcome_label
from foreknow.tasks.reading.files import read_table
from foreknow.tasks.reading.files.table import Table, plain_name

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
    labels = [outcome_label(text) for text in column_texts(table, outcome)]
    positive = _positive_label(table, outcome, labels, positive)
    known = np.array([label is not None for label in labels])
    y = np.array([label == outcome_label(positive) or (positive == "1" and label in SUCCESS) for label in labels])
    timings: dict[str, Timing] = {table.require(name): "before" for name in before}
    timings |= {table.require(name): "after" for name in after}
    forecasts = []
    for name in table.columns:
        if name in (outcome, group, topic) or plain_name(name) in map(plain_name, _LABELS + _TEXT):
            continue
        if (scores := column_numbers(table, name)) is not None:
            bounded = bool(np.nanmin(scores) >= 0 and np.nanmax(scores) <= 1)
            forecasts.append(Forecast(name, timings.get(name), scores[known], bounded, "the cell is empty"))
    if not forecasts:
        raise ForeknowError(f"{source} has no numeric column beside {outcome!r}. Add a column for each forecast.")

    def kept(column: str | None, blank: str) -> list[str] | None:
        texts = enumerate(column_texts(table, column)) if column else None
        return [text or blank.format(i) for i, text in texts if known[i]] if texts else None

    return ScoreTable(y[known], forecasts, kept(group, "row {}"), kept(topic, "(none)"), positive, int((~known).sum()))


def _positive_label(table: Table, column: str, labels: list[str | None], chosen: str | None) -> str:
    spelling = {label: text for label, text in zip(labels, column_texts(table, column), strict=True) if label}
    if not spelling:
        raise ForeknowError(f"{table.source} has no outcomes in {column!r}. Fill them in, or check --outcome.")
    if chosen is None and set(spelling) <= SUCCESS | FAILURE and not {"0", "-1"} <= set(spelling):
        return "1"
    if len(spelling) > 2:
        rarest = min(spelling, key=labels.count)
        problem = f"{column!r} holds {len(spelling)} different values, such as {spelling[rarest]!r}."
        raise table.error(labels.index(rarest), f"{problem} An outcome has two, such as 1 and 0.")
    if chosen is not None:
        if outcome_label(chosen) not in spelling:
            raise ForeknowError(f"{column!r} holds {list(spelling.values())}, not {chosen!r}. Check --positive.")
        return spelling[outcome_label(chosen) or ""]
    # As in scikit-learn and R, unless a known word for success or failure settles it.
    label = max(spelling, key=lambda name: ((name in SUCCESS) - (name in FAILURE), name))
    notice(f"Counting {spelling[label]!r} as the positive outcome. --positive chooses the other.")
    return spelling[label]
