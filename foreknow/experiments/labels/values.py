"""Turns the cells of a column into labels of one kind."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from foreknow.errors import ForeknowError, suggest
from foreknow.metrics.label_scores import Kind
from foreknow.tasks.reading.cells import is_scalar
from foreknow.tasks.reading.columns import as_outcome, column_numbers, column_texts, one_spelling
from foreknow.tasks.reading.files.table import FileTable

MOST_CLASSES = 50


@dataclass(frozen=True)
class Label:
    """A column's usable values."""

    kind: Kind
    rows: np.ndarray
    """The positions of the cells that are used."""
    y: np.ndarray
    """True or false, the number of a class, or the number itself, for each of `rows`."""
    classes: Sequence[str] = ()
    n_missing: int = 0
    n_rare: int = 0


def read_label(column: FileTable, groups: np.ndarray, kind: str | None, min_class: int) -> Label:
    """Read a table of one column. Gaps are left out, as are classes in under `min_class` groups.

    Two distinct values are binary, other numbers are numeric, and other text names classes.
    `kind` overrides that.
    """
    if kind is not None and kind not in get_args(Kind):
        raise ForeknowError(f"Unknown kind of label {kind!r}. {suggest(kind, get_args(Kind))}")
    (name,) = column.columns
    for index, row in enumerate(column.rows):
        if not is_scalar(row.get(name)):
            raise column.error(index, f"{name!r} holds a list. A label is one value for each item.")
    numbers = _numbers(column, kind)
    if numbers is None:
        if kind == "numeric":
            raise ForeknowError(f"The label {name!r} holds text, so it is not numeric. Leave out --kind.")
        return _as_classes(name, _names(column_texts(column, name)), groups, kind, min_class)
    if np.isinf(numbers).any():
        raise column.error(int(np.isinf(numbers).argmax()), f"{name!r} is infinite. Correct it, or leave it empty.")
    rows = np.flatnonzero(~np.isnan(numbers))
    if kind == "numeric" or (kind is None and len(np.unique(numbers[rows])) > 2):
        return Label("numeric", rows, numbers[rows], n_missing=len(numbers) - len(rows))
    names = [None if np.isnan(number) else f"{number:.15g}" for number in numbers]
    return _as_classes(name, names, groups, kind, min_class)


def one_column(source: str, name: str, cells: Sequence[Any], places: Sequence[str]) -> FileTable:
    """Make a table of one column. `places` says where each cell is, for messages."""
    return FileTable(source, [{name: cell} for cell in cells], list(places), [name])


def _numbers(column: FileTable, kind: str | None) -> np.ndarray | None:
    """Return the column's numbers, or None for text. A mixture is text only if classes were asked for."""
    try:
        return column_numbers(column, column.columns[0])
    except ForeknowError as error:
        if kind in ("binary", "classes"):
            return None
        raise ForeknowError(f"{error} If its values name classes, give --kind classes.") from error


def _names(texts: Sequence[str]) -> list[str | None]:
    """Name each cell's class, with None for a gap. `NA` is a gap among yeses and noes, and elsewhere a class."""
    with suppress(ValueError):
        outcomes = list(map(as_outcome, texts))
        if len(set(one_spelling([text for text in texts if text]))) > 2:
            return [None if outcome is None else str(outcome) for outcome in outcomes]
    return [text or None for text in one_spelling(texts)]


def _as_classes(name: str, names: Sequence[str | None], groups: np.ndarray, kind: str | None, least: int) -> Label:
    spread = Counter(own for own, _ in set(zip(names, groups, strict=True)) if own is not None)
    if kind == "binary" and len(spread) > 2:
        raise ForeknowError(f"The label {name!r} has {len(spread)} values, so it is not binary. Leave out --kind.")
    # Of two classes neither can be spared, so a small one stays, and the verdict says that it is too small.
    kept = [own for own, count in spread.items() if count >= least or len(spread) <= 2]
    if len(kept) > MOST_CLASSES:
        raise ForeknowError(f"The label {name!r} has {len(kept)} classes, and the limit is {MOST_CLASSES}. Merge some.")
    classes = sorted(kept, key=lambda own: (own.casefold(), own))
    code_of = {own: code for code, own in enumerate(classes)}
    rows = np.array([row for row, own in enumerate(names) if own in code_of], dtype=int)
    codes = np.array([code_of[str(names[row])] for row in rows], dtype=int)
    n_missing = sum(own is None for own in names)
    n_rare = len(names) - len(rows) - n_missing
    if len(classes) == 2 or len(spread) <= 2:
        return Label("binary", rows, codes == 1, classes, n_missing, n_rare)
    return Label("classes", rows, codes, classes, n_missing, n_rare)
