"""Tidy tables as CSV files that a spreadsheet opens safely."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from foreknow.files import write_atomic


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A tidy table. An interval `x_ci` becomes the columns `x_low` and `x_high`."""
    flat = [_flattened(row) for row in rows]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in flat for name in row)))
    writer.writeheader()
    writer.writerows(flat)
    write_atomic(path, text.getvalue().encode(errors="backslashreplace"))


def _flattened(row: Mapping[str, Any]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for name, value in row.items():
        cells.update(_cells(name, value))
    return cells


def _cells(name: str, value: Any) -> list[tuple[str, Any]]:
    if name.endswith("_ci"):
        return list(zip((f"{name[:-3]}_low", f"{name[:-3]}_high"), value or (None, None), strict=True))
    if isinstance(value, list | dict):
        return []
    return [(_as_text(name), _as_text(value) if isinstance(value, str) else value)]


def _as_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula; a leading apostrophe keeps it text."""
    formula = re.match(r"[\t\r]|\s*[=+\-@]", text) and not re.fullmatch(r"[-+]?\d+(\.\d+)?", text)
    return f"'{text}" if formula else text
