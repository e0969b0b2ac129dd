"""A table of outcomes and forecasts from anywhere, for `foreknow score`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from foreknow.errors import ForeknowError, suggest
from foreknow.progress import notice
from foreknow.records import Forecast, Timing
from foreknow.tasks.reading import roles
from foreknow.tasks.reading.columns import (
    FAILURE,
    SUCCESS,
    Numbers,
    column_texts,
    numbers_and_words,
    one_spelling,
    outcome_label,
)
from foreknow.tasks.reading.files import read_table
from foreknow.tasks.reading.files.table import FileTable
from foreknow.tasks.reading.scales import evident_scale, mixes_scales

MAX_PARTS = 1000
MAX_FORECASTS = 100
_FEW_GROUPS = 10


@dataclass(frozen=True)
class ScoreColumns:
    """The user's choices of a table's columns. The fields are the flags of `foreknow score`."""

    outcome: str | None = None
    positive: str | None = None
    group: str | None = None
    topic: str | None = None
    by: str | None = None
    before: Sequence[str] = ()
    after: Sequence[str] = ()
    forecasts: Sequence[str] = ()
    scale: Mapping[str, float] = field(default_factory=dict)
    """The top of a column's scale. The key "" stands for every column of confidence."""


@dataclass(frozen=True)
class ScoreTable:
    """One model's outcomes and forecasts, on the rows that have an outcome."""

    y: np.ndarray
    forecasts: list[Forecast]
    groups: np.ndarray | None
    topics: np.ndarray | None
    positive: str
    n_without_outcome: int
    scales: dict[str, float | None]
    """What each forecast was divided by. None marks one that is no probability."""


class _Part(NamedTuple):
    """The cells that are scored together."""

    rows: np.ndarray
    outcome: str
    columns: list[str]


def read_scores(source: str, said: ScoreColumns, encoding: str | None = None) -> ScoreTable | dict[str, ScoreTable]:
    """Read the outcomes and forecasts in a table.

    Args:
        source: The file.
        said: What the user says about its columns.
        encoding: Its encoding, if that is not to be detected.

    Returns:
        One `ScoreTable`; or one for each model, or for each value of `said.by`, by name.
    """
    named = [name for name in (said.outcome, said.group, said.topic, said.by) if name]
    table = read_table(source, [*named, "id", "group", "topic"], encoding, headed=True)
    by = table.require(said.by) if said.by else None
    topic = table.require(said.topic) if said.topic else table.find("topic")
    outcomes, columns_of = _outcome_columns(table, said)
    if by and len(outcomes) > 1:
        raise ForeknowError(f"{source} already has columns for each model. Leave out --by, or name one in --outcome.")
    group = table.require(said.group) if said.group else None
    numbers = _forecast_columns(table, said, columns_of, taken=[*outcomes.values(), by, topic, group])

    parts = {}
    for model, outcome in outcomes.items():
        own = [column for column in columns_of[model] if column in numbers]
        for value, rows in _split(table, by).items():
            parts[value or model] = _Part(rows, outcome, own)
    parts = _scorable(table, parts)
    if by is None and len(outcomes) == 1:
        _point_out_pooling(table)

    scales = _scales(table, said, parts, numbers)
    topics = _topics(table, topic)
    groups = _groups(table, group, by, topic, [part.rows for part in parts.values()])
    timings: dict[str, Timing] = {table.require(name): "before" for name in said.before}
    timings |= {table.require(name): "after" for name in said.after}
    successes = {outcome: _successes(table, outcome, said.positive) for outcome in outcomes.values()}

    scored = {}
    for name, part in parts.items():
        y, positive = successes[part.outcome]
        rows = part.rows[~np.isnan(y[part.rows])]
        if not len(rows):
            notice(f"{name} has no outcomes, and is left out.")
            continue
        scored[name] = ScoreTable(
            y=y[rows].astype(bool),
            forecasts=[_forecast(c, numbers[c], rows, scales[name][c], timings.get(c)) for c in part.columns],
            groups=None if groups is None else groups[rows],
            topics=None if topics is None else topics[rows],
            positive=positive,
            n_without_outcome=len(part.rows) - len(rows),
            scales=scales[name],
        )
    if not scored:
        raise ForeknowError(f"{source} has no outcomes to score. Fill them in, or check --outcome.")
    return scored if by or len(outcomes) > 1 else next(iter(scored.values()))


def _outcome_columns(table: FileTable, said: ScoreColumns) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Map each model to its column of outcomes, and to the columns that may forecast them."""
    outcome = said.outcome and (said.outcome if said.outcome in table.columns else table.find(said.outcome))
    paired = roles.outcomes_by_model(table.columns, None if outcome else said.outcome)
    if outcome and (outcome not in paired.values() or said.forecasts):
        return {"": outcome}, {"": table.columns}
    if not paired:
        if said.outcome is None:
            raise ForeknowError(f"Name the column of outcomes with --outcome. {suggest('correct', table.columns)}")
        raise ForeknowError(f"{table.source} has no column {said.outcome!r}. {suggest(said.outcome, table.columns)}")

    owners = {column: roles.owner(column, list(paired)) for column in table.columns}
    if outcome:
        paired = {model: column for model, column in paired.items() if column == outcome}
        notice(f"The table has columns for several models, and only those of {next(iter(paired))} are scored.")
    else:
        # Confidence that no model owns may be that of a model whose outcomes are missing or misspelt.
        for column in [column for column, model in owners.items() if model is None]:
            if roles.is_confidence(column) and not said.forecasts:
                notice(f"{column!r} is left out, as no column of outcomes pairs with it. --forecasts includes it.")
                del owners[column]
    columns_of = {}
    for model in paired:
        columns_of[model] = [column for column, own in owners.items() if own in (model, None)]
    return paired, columns_of


def _forecast_columns(
    table: FileTable, said: ScoreColumns, columns_of: Mapping[str, list[str]], taken: Sequence[str | None]
) -> dict[str, Numbers]:
    """Read each column that is a forecast, and say which others are left out."""
    chosen = [table.require(name) for name in said.forecasts]
    asked_for = {*chosen, *(table.require(name) for name in (*said.before, *said.after, *said.scale) if name)}
    numbers, labels, texts = {}, [], []
    for column in dict.fromkeys(column for own in columns_of.values() for column in own):
        if column in taken or (chosen and column not in chosen):
            continue
        if roles.is_label(column) and column not in asked_for:
            labels.append(column)
        elif (read := numbers_and_words(table, column)) is not None:
            numbers[column] = read
        elif column in asked_for:
            raise ForeknowError(f"{column!r} in {table.source} is not a column of numbers. Correct it.")
        else:
            texts.append(column)
    if not numbers:
        raise ForeknowError(f"{table.source} has no numeric column beside its outcomes. Add one for each forecast.")
    if labels:
        notice(f"Not scored, as their names are not those of forecasts: {', '.join(labels)}.")
    if texts:
        notice(f"Not scored, as they are not columns of numbers: {', '.join(texts)}.")
    words = sum((own.words for own in numbers.values()), Counter[str]())
    if words:
        listed = ", ".join(f"{word!r:.30} ({count})" for word, count in words.most_common(5))
        notice(f"{words.total()} cells hold words in place of a number, and are counted as missing: {listed}.")
    return numbers


def _split(table: FileTable, by: str | None) -> dict[str, np.ndarray]:
    """Map each value of the column `by` to its rows."""
    if by is None:
        return {"": np.arange(len(table.rows))}
    rows: dict[str, list[int]] = {}
    texts = column_texts(table, by)
    for index, value in enumerate(one_spelling(texts)):
        rows.setdefault(value or "(none)", []).append(index)
    if len(rows) > MAX_PARTS:
        raise ForeknowError(f"{by!r} has {len(rows):,} values, and --by takes up to {MAX_PARTS:,}. Check the column.")
    if len(rows) < len(set(texts)):
        notice(f"Values of {by!r} that differ only in case or spacing are scored as one.")
    return {value: np.array(own) for value, own in rows.items()}


def _scorable(table: FileTable, parts: Mapping[str, _Part]) -> dict[str, _Part]:
    for name, part in parts.items():
        if len(part.columns) > MAX_FORECASTS:
            raise ForeknowError(
                f"{table.source} has {len(part.columns)} numeric columns. Every pair is tested, so the limit is "
                f"{MAX_FORECASTS}. Choose some with --forecasts."
            )
        if not part.columns:
            notice(f"{name} has outcomes and no forecast, and is left out.")
    return {name: part for name, part in parts.items() if part.columns}


def _point_out_pooling(table: FileTable) -> None:
    column = table.find(*roles.MODEL)
    if column and (count := len(set(one_spelling(column_texts(table, column))))) > 1:
        notice(f"The rows of {count} models are pooled. --by {column} scores each by itself.")


def _scales(
    table: FileTable, said: ScoreColumns, parts: Mapping[str, _Part], numbers: Mapping[str, Numbers]
) -> dict[str, dict[str, float | None]]:
    """Find each part's scale for each column. A model whose values leave doubt takes the one that the rest share."""
    given = {table.require(name): top for name, top in said.scale.items() if name}
    if "" in said.scale:
        meant = [column for column in numbers if roles.is_confidence(column)] or list(numbers)
        # Beside columns that pass 1, one that does not is a probability already.
        above_one = [column for column in meant if np.nanmax(numbers[column].values) > 1]
        given = dict.fromkeys(above_one or meant, said.scale[""]) | given

    scales: dict[str, dict[str, float | None]] = {name: {} for name in parts}
    for name, part in parts.items():
        for column in part.columns:
            scales[name][column] = _scale(table, column, numbers[column], part.rows, given.get(column))
    doubtful = []
    for name, part in parts.items():
        for column in part.columns:
            if scales[name][column] is None and not roles.is_quantity(column):
                values = numbers[column].values[part.rows]
                shared = _shared_scale(scales, column, name) if roles.is_confidence(column) else None
                if shared and not ((values < 0) | (values > shared)).any():
                    scales[name][column] = shared
                elif not np.isnan(values).all():
                    doubtful.append(column)
    if doubtful:
        notice(
            f"No calibration figures for {', '.join(dict.fromkeys(doubtful))}: the values leave doubt about the "
            f"scale. If it is confidence, give its top, as in --scale {doubtful[0]}=100."
        )
    return scales


def _shared_scale(scales: Mapping[str, Mapping[str, float | None]], column: str, part: str) -> float | None:
    """Return the scale of the other models' columns of this kind, if they agree."""
    kind = column.replace(part, "")
    tops = set()
    for name, own in scales.items():
        tops |= {top for other, top in own.items() if top and (other == column or other.replace(name, "") == kind)}
    return tops.pop() if len(tops) == 1 else None


def _scale(table: FileTable, column: str, numbers: Numbers, rows: np.ndarray, given: float | None) -> float | None:
    values = numbers.values[rows]
    if given is None:
        if mixes_scales(column, values):
            fraction = np.flatnonzero((values > 0) & (values < 1))[0]
            raise table.error(
                rows[fraction],
                f"{column!r} holds both {values[fraction]:g} and {np.nanmax(values):g}, which look like two scales. "
                "Put them on one or, if they are, give its top with --scale.",
            )
        return evident_scale(column, values)
    if not 0 < given < np.inf:
        raise ForeknowError(f"--scale takes the top of the scale, such as 10 or 100, not {given:g}.")
    top = 1 if numbers.is_share else given
    outside = np.flatnonzero((values < 0) | (values > top))
    if outside.size:
        problem = f"{values[outside[0]]:g} in {column!r} lies outside 0 to {top:g}. Correct it, or check --scale."
        raise table.error(rows[outside[0]], problem)
    return top


def _forecast(column: str, numbers: Numbers, rows: np.ndarray, scale: float | None, timing: Timing | None) -> Forecast:
    reason = "the cell is empty or holds a word" if numbers.words else "the cell is empty"
    return Forecast(column, timing, numbers.values[rows] / (scale or 1), scale is not None, reason)


def _topics(table: FileTable, column: str | None) -> np.ndarray | None:
    return None if column is None else _codes(one_spelling(column_texts(table, column)))


def _codes(texts: Sequence[str]) -> np.ndarray:
    """Replace names, which may be whole questions, by short ones in the same order."""
    place = {text: f"{index:07}" for index, text in enumerate(sorted(set(texts)))}
    return np.array([place[text] for text in texts])


def _groups(
    table: FileTable, chosen: str | None, by: str | None, topic: str | None, parts: Sequence[np.ndarray]
) -> np.ndarray | None:
    """Number the groups of rows that are not independent, by the first column of ids or questions that repeats."""
    candidates = [chosen] if chosen else [table.find(name) for name in ("group", *roles.ITEM, *roles.QUESTION)]
    for column in candidates:
        if column is None or (column == by and not chosen):
            continue
        names = [text or f"\n{index}" for index, text in enumerate(column_texts(table, column))]
        if not chosen and roles.is_among(column, roles.ITEM):
            # Each benchmark or topic may number its items from the start.
            for scope in filter(None, {table.find(*roles.BENCHMARK), topic}):
                scopes = column_texts(table, scope)
                names = [f"{name}\t{own.casefold()}" for name, own in zip(names, scopes, strict=True)]
        codes = _codes(names)
        counts = [len(set(codes[rows].tolist())) for rows in parts]
        if all(count == len(rows) for count, rows in zip(counts, parts, strict=True)):
            continue
        fewest = min(counts)
        warning = " One group gives no interval." if fewest == 1 else " With so few, the intervals are too narrow."
        notice(
            f"Rows that share a value of {column!r} count as one group, of which there are {fewest:,}."
            f"{warning if fewest < _FEW_GROUPS else ''} --group names another column."
        )
        return codes
    return None


def _successes(table: FileTable, column: str, chosen: str | None) -> tuple[np.ndarray, str]:
    """Read a column as 1, 0 and NaN, and name the value that counts as success."""
    texts = column_texts(table, column)
    labels = {text: outcome_label(text) for text in dict.fromkeys(texts)}
    positive = _positive_label(table, column, texts, labels, chosen)
    wanted = SUCCESS if positive == "1" and chosen is None else {outcome_label(positive)}
    values = {text: np.nan if label is None else float(label in wanted) for text, label in labels.items()}
    return np.array([values[text] for text in texts]), positive


def _positive_label(
    table: FileTable, column: str, texts: list[str], labels: Mapping[str, str | None], chosen: str | None
) -> str:
    spelling = {label: text for text, label in labels.items() if label}
    if not spelling:
        return "1"
    if chosen is None and set(spelling) <= SUCCESS | FAILURE and not {"0", "-1"} <= set(spelling):
        return "1"
    if len(spelling) > 2:
        counts = Counter(texts)
        rarest = min(spelling.values(), key=counts.__getitem__)
        problem = f"{column!r} holds {len(spelling)} different values, such as {rarest!r}."
        raise table.error(texts.index(rarest), f"{problem} An outcome has two, such as 1 and 0.")
    if chosen is not None:
        if outcome_label(chosen) not in spelling:
            raise ForeknowError(f"{column!r} holds {list(spelling.values())}, not {chosen!r}. Check --positive.")
        return spelling[outcome_label(chosen) or ""]
    # As in scikit-learn and R, unless a known word for success or failure settles it.
    label = max(spelling, key=lambda name: ((name in SUCCESS) - (name in FAILURE), name))
    notice(f"Counting {spelling[label]!r} as the positive outcome. --positive chooses the other.")
    return spelling[label]
