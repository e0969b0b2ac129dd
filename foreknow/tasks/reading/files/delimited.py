"""CSV and its relatives."""

import csv
import io
import re
from collections.abc import Collection
from itertools import islice

from foreknow.errors import ForeknowError
from foreknow.tasks.reading.files.table import MAX_ROWS, Grid, Table, find_header, from_grid, usual_width

MAX_CELL = 10_000_000
_SEPARATORS = ",\t;|"


def read_delimited(name: str, text: str, hints: Collection[str]) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    if declared := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):
        text, separator = text[declared.end() - 1 :], declared[1]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _fit(text, candidate, hints))
    try:
        grid = _parse(text, separator, MAX_ROWS + 1, strict=True)
    except csv.Error as error:
        if separator != "\t" or "limit" in str(error):
            raise ForeknowError(
                f"{name}, {error}. Close the quotes, double any quote inside them, and keep a cell "
                f"under {MAX_CELL:,} characters."
            ) from None
        grid = _parse(text, separator, MAX_ROWS + 1, quoting=csv.QUOTE_NONE)  # TSV often leaves quotes bare.
    return from_grid(name, grid, hints)


def _fit(text: str, separator: str, hints: Collection[str]) -> tuple[int, float, int]:
    """A separator fits if it reveals a header, or else if it gives rows of one width."""
    try:
        grid = _parse(text[:1_000_000], separator, 200)
    except csv.Error:
        grid = []
    width = usual_width(grid) if grid else 0
    regular = sum(sum(map(bool, cells)) == width for _, cells in grid) / len(grid) if width > 1 else 0
    return find_header(grid, hints)[0], round(regular, 1), width


def _parse(text: str, separator: str, limit: int, strict: bool = False, quoting: int = csv.QUOTE_MINIMAL) -> Grid:
    if strict and separator != "\t":
        # Spaces after a closing quote are the one sloppiness that strict parsing should forgive.
        text = re.sub(r'(?m)(?<=[^"\n]") +$', "", text) if '" \n' in text or '"  ' in text else text
    options = {"delimiter": separator, "skipinitialspace": True, "strict": strict, "quoting": quoting}
    reader = csv.reader(io.StringIO(text, newline="\n"), **options)  # type: ignore[arg-type]
    grid, line = [], 1
    try:
        for row in islice(reader, limit):
            # Code keeps its indentation; any other cell loses the spaces around it.
            cells = [cell if "\n" in cell.rstrip() else cell.strip() for cell in row]
            if any(cells):
                grid.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line}: {error}") from None
    return grid
