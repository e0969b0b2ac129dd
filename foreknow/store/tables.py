"""Writes tables as CSV files that a spreadsheet opens safely."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from foreknow.files import write_atomic

_ESTIMATE = {"value", "interval", "reason"}


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write a table as `as_csv` lays it out."""
    write_atomic(path, as_csv(rows))


def as_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    """Encode rows as the content of a CSV file, spreading nested values over several columns.

    An interval `x_ci`, or that of an estimate `x`, becomes the columns `x_low` and `x_high`. A mapping `x` becomes
    a column `x.key` for each key. A list stays in one cell, as JSON.
    """
    taken = {name for row in rows for name in row}
    flat = [_flattened(row, taken) for row in rows]
    columns = list(dict.fromkeys(name for row in flat for name in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_as_cell, columns))
    for row in flat:
        writer.writerow(_as_cell(row.get(name)) for name in columns)
    return text.getvalue().encode(errors="backslashreplace")


def _flattened(row: Mapping[str, Any], taken: set[str]) -> dict[str, Any]:
    """Spread each value over its columns. A column that is made here never takes the name of another."""
    cells: dict[str, Any] = {}
    for name, value in row.items():
        for column, cell in _spread(name, value):
            while column in cells or (column != name and column in taken):
                column += "_"
            cells[column] = cell
    return cells


def _spread(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    value = _untensored(value)
    if isinstance(value, Mapping) and set(value) == _ESTIMATE:
        yield name, value["value"]
        yield from _spread(f"{name}_ci", value["interval"])
        if value["reason"]:
            yield f"{name}_reason", value["reason"]
    elif isinstance(value, Mapping) and value:
        for key, inner in value.items():
            yield from _spread(f"{name}.{key}", inner)
    elif name.endswith("_ci") and (value is None or (isinstance(value, list | tuple) and len(value) == 2)):
        low, high = value or (None, None)
        yield f"{name.removesuffix('_ci')}_low", low
        yield f"{name.removesuffix('_ci')}_high", high
    else:
        yield name, value


def _untensored(value: Any) -> Any:
    """Turn a tensor or an array into plain numbers, as its printed form is rounded and shortened."""
    if isinstance(value, list | tuple):
        return [_untensored(inner) for inner in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _as_cell(value: Any) -> Any:
    """Turn a value into a cell. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if value is None or isinstance(value, Real):
        return value
    is_nested = isinstance(value, list | tuple | Mapping)
    text = json.dumps(value, ensure_ascii=False, default=str) if is_nested else str(value)
    is_formula = re.match(r"[\t\r]|\s*[=+\-@]", text) and not re.fullmatch(r"[-+]?\d+(\.\d+)?", text)
    return f"'{text}" if is_formula else text
