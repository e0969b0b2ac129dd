"""Rows with named columns, and finding the header in a grid of cells."""

import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from foreknow.errors import ForeknowError, suggest
from foreknow.progress import notice

MAX_ROWS = 5_000_000
_MAX_TITLE_ROWS = 50
_ROWS_THAT_SET_THE_SHAPE = 1000
Line = tuple[int, list[str]]
"""A line number and the cells of a row that is not empty."""
Grid = list[Line]


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """Reduce a column's name to lower-case letters and digits.

    So `Correct Answer`, `correct_answer` and `CorrectAnswer` become one name.
    """
    return re.sub(r"[\W_]+", "", name).casefold() or name


@dataclass(frozen=True)
class FileTable:
    """The rows of a user's file, each as a mapping from column name to cell."""

    source: str
    rows: list[dict[str, Any]]
    places: list[str]
    """Where each row is, for messages: `line 7`."""
    columns: list[str]
    has_header: bool = True
    context: Mapping[str, Any] = field(default_factory=dict)
    """What stood beside the list in a JSON object."""

    def find(self, *names: str) -> str | None:
        """Return the column that has the first of these names, whatever its case and spacing, or None."""
        for name in names:
            matches = [column for column in self.columns if plain_name(column) == plain_name(name)]
            if len(matches) > 1:
                raise ForeknowError(f"{self.source} has two columns for {name!r}: {matches}. Rename one.")
            if matches:
                return matches[0]
        return None

    def require(self, name: str) -> str:
        """Return the column of this name, or raise an error that suggests a similar one."""
        column = name if name in self.columns else self.find(name)
        if column is None:
            raise ForeknowError(f"{self.source} has no column {name!r}. {suggest(name, self.columns)}")
        return column

    def error(self, index: int, problem: str) -> ForeknowError:
        """Return an error for a problem in the row at `index`, which says where in the file that is."""
        return ForeknowError(f"{self.source}, {self.places[index]}: {problem}")


def check_rows(source: str, count: int) -> None:
    """Refuse a table of more than `MAX_ROWS`."""
    if count > MAX_ROWS:
        raise ForeknowError(f"{source} has more than {MAX_ROWS:,} rows, which is the limit. Split it.")


def from_records(source: str, records: Iterable[tuple[str, Any]], context: Any = None) -> FileTable:
    """Make a table of objects. Keys that differ between rows only in case or spacing are one column.

    Args:
        source: The file's name, for messages.
        records: Each object, after its place in the file such as `line 7`. Empty ones are skipped.
        context: The JSON object that held the list, if there was one.
    """
    rows: list[dict[str, Any]] = []
    columns: dict[str, str] = {}
    places = []
    names_of: dict[tuple[Any, ...], list[str]] = {}
    for place, record in records:
        if record is not None and not isinstance(record, Mapping):
            raise ForeknowError(f"{source}, {place}: expected an object with named fields, not {record!r:.40}.")
        if not record or all(value is None or (isinstance(value, str) and not value) for value in record.values()):
            continue
        keys = tuple(record)
        if keys not in names_of:
            usual = [columns.setdefault(plain_name(str(key)), str(key)) for key in keys]
            names_of[keys] = [str(key) if name in record else name for key, name in zip(keys, usual, strict=True)]
        rows.append(dict(zip(names_of[keys], record.values(), strict=True)))
        places.append(place)
        check_rows(source, len(rows))
    names = list(dict.fromkeys(chain.from_iterable(names_of.values())))
    return FileTable(source, rows, places, names, True, context or {})


def find_header(grid: Grid, hints: Collection[str]) -> tuple[int, int]:
    """Find the likeliest header row, and return how many of the `hints` it holds and its index."""
    known = {plain_name(hint) for hint in hints}
    least = min(2, usual_width(grid)) if grid else 2
    counts = [
        len(known & {plain_name(cell) for cell in cells if len(cell) < 200}) if sum(map(bool, cells)) >= least else 0
        for _, cells in grid[:_MAX_TITLE_ROWS]
    ]
    return (max(counts), counts.index(max(counts))) if counts else (0, 0)


def usual_width(grid: Grid) -> int:
    """Return the median number of filled cells in a row."""
    widths = sorted(sum(map(bool, cells)) for _, cells in grid)
    return widths[len(widths) // 2]


def from_grid(source: str, lines: Iterable[Line], hints: Collection[str], headed: bool = False) -> FileTable:
    """Make a table of rows of cells, which may have a title above them.

    The header is the row that holds the most `hints`. Without one the columns are numbered,
    unless the caller knows the table to be `headed`: then the first full row names them.
    """
    lines = iter(lines)
    head = list(islice(lines, _ROWS_THAT_SET_THE_SHAPE))
    if not head:
        return FileTable(source, [], [], [])
    width = usual_width(head)
    count, start = find_header(head, hints)
    full = next(i for i, (_, cells) in enumerate(head) if sum(map(bool, cells)) >= min(width, 3))
    # One known word is just a cell when it lies below rows of data, or beside a multiple-choice key.
    keyed = width > 3 and all(re.fullmatch("[A-Z]", cells[-1]) for _, cells in head[start : start + 5])
    has_header = count > 1 or (count == 1 and start <= full + (width < 3) and not keyed)
    if headed and not has_header:
        has_header, start = True, _first_full_row(head, width)
    if has_header:
        header = head[start][1]
        body: Iterable[Line] = (line for line in chain(head[start + 1 :], lines) if line[1] != header)
        _point_out_unnamed(source, header, head[start + 1 :])
    else:
        body = [*head[full:], *lines]
        header = _numbered_columns(body)
    return _named(source, header, body, has_header)


def _first_full_row(head: Grid, width: int) -> int:
    """Find the first row that fills the table's width. pandas leaves the index column's name empty."""
    for index, (_, cells) in enumerate(head):
        filled = sum(map(bool, cells))
        if filled >= width or (filled == width - 1 and not cells[0]):
            return index
    return 0


def _numbered_columns(body: Grid) -> list[str]:
    """Number the columns that hold anything, from 1."""
    header: list[str] = []
    for index in range(len(body[0][1])):
        used = any(cells[index : index + 1] != [""] for _, cells in body)
        header.append(str(sum(map(bool, header)) + 1) if used else "")
    return header


def _point_out_unnamed(source: str, header: Sequence[str], body: Grid) -> None:
    """Say when a column between named ones has data and no name. One before them is an index."""
    named = [index for index, name in enumerate(header) if name]
    for index in range(named[0], named[-1]):
        if not header[index] and any(any(cells[index : index + 1]) for _, cells in body):
            notice(f"Column {index + 1} of {source} has no name, and is left out.")


def _named(source: str, header: Sequence[str], body: Iterable[Line], has_header: bool) -> FileTable:
    names = list(filter(None, header))
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ForeknowError(f"{source} has two columns named {twice!r}. Rename or remove one.")
    width = max(index for index, name in enumerate(header) if name) + 1
    rows, places = [], []
    for line, cells in body:
        if len(cells) > width and any(cells[width:]):
            raise ForeknowError(
                f"{source}, line {line}: {len(cells)} cells where {width} are expected. Put quotes round "
                "text that contains the separator, or name the extra column."
            )
        # A long table repeats its ids and model names, and interning stores each once.
        row = dict(zip(header, map(sys.intern, cells), strict=False))
        row.pop("", None)
        rows.append(row)
        places.append(f"line {line}")
    check_rows(source, len(rows))
    return FileTable(source, rows, places, names, has_header)
