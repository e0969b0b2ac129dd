"""Rows with named columns, and finding the header in a grid of cells."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from foreknow.errors import ForeknowError, suggest

MAX_ROWS = 5_000_000
_MAX_TITLE_ROWS = 50
Grid = list[tuple[int, list[str]]]
"""Non-empty rows of cells, each with its line number."""


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`Correct Answer`, `correct_answer` and `CorrectAnswer` are one name."""
    return re.sub(r"[\W_]+", "", name).casefold() or name


@dataclass(frozen=True)
class Table:
    source: str
    rows: list[dict[str, Any]]
    places: list[str]
    """Where each row is, for messages: `line 7`."""
    columns: list[str]
    has_header: bool = True
    context: Mapping[str, Any] = field(default_factory=dict)
    """What stood beside the list in a JSON object."""

    def find(self, *names: str) -> str | None:
        """The column with the first of these names that occurs."""
        for name in names:
            matches = [column for column in self.columns if plain_name(column) == plain_name(name)]
            if len(matches) > 1:
                raise ForeknowError(f"{self.source} has two columns for {name!r}: {matches}. Rename one.")
            if matches:
                return matches[0]
        return None

    def require(self, name: str) -> str:
        column = name if name in self.columns else self.find(name)
        if column is None:
            raise ForeknowError(f"{self.source} has no column {name!r}. {suggest(name, self.columns)}")
        return column

    def error(self, index: int, problem: str) -> ForeknowError:
        return ForeknowError(f"{self.source}, {self.places[index]}: {problem}")


def check_rows(source: str, count: int) -> None:
    if count > MAX_ROWS:
        raise ForeknowError(f"{source} has more than {MAX_ROWS:,} rows, which is the limit. Split it.")


def from_records(source: str, records: Iterable[tuple[str, Any]], context: Any = None) -> Table:
    """Keys that differ between rows only in case or spacing are one column."""
    rows: list[dict[str, Any]] = []
    columns: dict[str, str] = {}
    places = []
    for place, record in records:
        if record is not None and not isinstance(record, Mapping):
            raise ForeknowError(f"{source}, {place}: expected an object with named fields, not {record!r:.40}.")
        if not record or all(value is None or (isinstance(value, str) and not value) for value in record.values()):
            continue
        row = {}
        for key, value in record.items():
            name = columns.setdefault(plain_name(str(key)), str(key))
            row[str(key) if name in record else name] = value
        rows.append(row)
        places.append(place)
        check_rows(source, len(rows))
    return Table(source, rows, places, list({name: 0 for row in rows for name in row}), True, context or {})


def find_header(grid: Grid, hints: Collection[str]) -> tuple[int, int]:
    """How many known names the likeliest header row holds, and its index."""
    known = {plain_name(hint) for hint in hints}
    least = min(2, usual_width(grid)) if grid else 2
    counts = [
        len(known & {plain_name(cell) for cell in cells if len(cell) < 200}) if sum(map(bool, cells)) >= least else 0
        for _, cells in grid[:_MAX_TITLE_ROWS]
    ]
    return (max(counts), counts.index(max(counts))) if counts else (0, 0)


def usual_width(grid: Grid) -> int:
    widths = sorted(sum(map(bool, cells)) for _, cells in grid)
    return widths[len(widths) // 2]


def from_grid(source: str, grid: Grid, hints: Collection[str]) -> Table:
    check_rows(source, len(grid))
    if not grid:
        return Table(source, [], [], [])
    width = usual_width(grid)
    count, start = find_header(grid, hints)
    full = next(i for i, (_, cells) in enumerate(grid) if sum(map(bool, cells)) >= min(width, 3))
    # One known word is just a cell when it lies below rows of data, or beside a multiple-choice key.
    keyed = width > 3 and all(re.fullmatch("[A-Z]", cells[-1]) for _, cells in grid[start : start + 5])
    has_header = count > 1 or (count == 1 and start <= full + (width < 3) and not keyed)
    if has_header:
        header, body = grid[start][1], grid[start + 1 :]
        body = [(line, cells) for line, cells in body if cells != header]
    else:
        body = grid[full:]
        used = [i for i in range(len(body[0][1])) if any(cells[i : i + 1] != [""] for _, cells in body)]
        header = [str(used.index(i) + 1) if i in used else "" for i in range(len(body[0][1]))]
    return Table(
        source,
        _name_cells(source, header, body),
        [f"line {n}" for n, _ in body],
        list(filter(None, header)),
        has_header,
    )


def _name_cells(source: str, header: Sequence[str], body: Grid) -> list[dict[str, Any]]:
    for name in filter(None, header):
        if header.count(name) > 1:
            raise ForeknowError(f"{source} has two columns named {name!r}. Rename or remove one.")
    width = max(index for index, name in enumerate(header) if name) + 1
    for line, cells in body:
        if any(cells[width:]):
            raise ForeknowError(
                f"{source}, line {line}: {len(cells)} cells where {width} are expected. Put quotes round "
                "text that contains the separator, or name the extra column."
            )
    return [{name: cell for name, cell in zip(header, cells, strict=False) if name} for _, cells in body]
