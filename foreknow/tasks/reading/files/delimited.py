"""CSV and its relatives."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice

from foreknow.errors import ForeknowError
from foreknow.progress import notice
from foreknow.tasks.reading.files.table import (
    MAX_ROWS,
    FileTable,
    Line,
    check_rows,
    find_header,
    from_grid,
    usual_width,
)

MAX_CELL = 10_000_000
_SEPARATORS = ",\t;|"


def read_delimited(name: str, text: str, hints: Collection[str], headed: bool = False) -> FileTable:
    """Read text whose cells are separated by commas, tabs, semicolons or bars.

    `name` stands for the file in messages. See `read_table` for `hints` and `headed`.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    if declared := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):
        text, separator = text[declared.end() - 1 :], declared[1]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _fit(text, candidate, hints))
    if '"' not in text:
        check_rows(name, text.count("\n") - 1)
    try:
        quoted = '"' in text and (separator != "\t" or _quotes_enclose_cells(name, text))
        lines = _parse(text, separator, strict=quoted, quoted=quoted)
        table = from_grid(name, islice(lines, MAX_ROWS + 100), hints, headed)
        may_span_lines = quoted and len(table.rows) + table.has_header <= text.count("\n", 0, -1)
        if may_span_lines and (line := _cell_that_swallows_rows(text, separator)):
            notice(
                f"{name}, line {line}: a quoted cell runs over lines that each look like a row. If they "
                "are rows, a stray quote has joined them."
            )
        return table
    except csv.Error as error:
        raise ForeknowError(
            f"{name}, {error}. Close the quotes, double any quote inside them, and keep a cell "
            f"under {MAX_CELL:,} characters."
        ) from None


def _quotes_enclose_cells(name: str, text: str) -> bool:
    """Tell whether a TSV's quotes enclose cells, as in CSV, or are ordinary characters, as they often are."""
    try:
        line = _cell_that_swallows_rows(text, "\t")
    except csv.Error:
        return False
    if line:
        notice(f"{name}, line {line}: a quote would join whole rows into one cell, so quotes are read as text.")
    return line is None


def _cell_that_swallows_rows(text: str, separator: str) -> int | None:
    """Return the line of a quoted cell that spans several lines, if each such line is a whole row by itself."""
    physical: list[str] = []
    first, has_true_breaks = None, False
    for line, cells in _parse(text, separator, strict=True):
        breaks = "".join(cells).count("\n")
        if not breaks:
            continue
        physical = physical or text.split("\n")
        spanned = filter(str.strip, physical[line - 1 : line + breaks])
        if any(own.count(separator) != len(cells) - 1 for own in spanned) or len(cells) < 2:
            has_true_breaks = True
        else:
            first = first or line
    return None if has_true_breaks else first


def _fit(text: str, separator: str, hints: Collection[str]) -> tuple[int, float, int]:
    """Rank a separator: by the known column names that it reveals, then by how even the rows are."""
    try:
        grid = list(islice(_parse(text[:1_000_000], separator), 200))
    except csv.Error:
        grid = []
    width = usual_width(grid) if grid else 0
    regular = sum(sum(map(bool, cells)) == width for _, cells in grid) / len(grid) if width > 1 else 0
    return find_header(grid, hints)[0], round(regular, 1), width


def _parse(text: str, separator: str, strict: bool = False, quoted: bool = True) -> Iterator[Line]:
    if strict and separator != "\t" and ('" \n' in text or '"  ' in text):
        # Spaces after a closing quote are the one sloppiness that strict parsing should forgive.
        text = re.sub(r'(?m)(?<=[^"\n]") +$', "", text)
    reader = csv.reader(
        io.StringIO(text, newline="\n"),
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    line = 1
    try:
        for row in reader:
            if reader.line_num == line:
                cells = list(map(str.strip, row))
            else:
                # Code keeps its indentation; any other cell loses the spaces around it.
                cells = [cell if "\n" in cell.rstrip() else cell.strip() for cell in row]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line}: {error}") from None
