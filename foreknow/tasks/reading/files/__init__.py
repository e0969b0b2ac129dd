"""The one place that turns users' files into rows."""

import re
from collections.abc import Collection
from pathlib import Path

from foreknow.errors import ForeknowError
from foreknow.tasks.reading.files import binary, delimited, structured
from foreknow.tasks.reading.files.table import FileTable
from foreknow.tasks.reading.files.text import decode, read_bytes

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")


def read_table(source: str, hints: Collection[str], encoding: str | None = None, headed: bool = False) -> FileTable:
    """Read a file by its content, not its name.

    Args:
        source: A path. `FILE#NAME` picks a workbook's sheet, a path into JSON or a saved dataset's split.
        hints: Column names that mark the header row.
        encoding: The text's encoding, if it is not to be detected.
        headed: Whether the table has a header even if no hint is found.
    """
    if source.startswith("hf:"):
        return binary.read_hub_dataset(source)
    name, part = split_part(source)
    path = Path(name).expanduser()
    if binary.is_saved_dataset(path):
        return binary.read_saved_dataset(path, part)
    data = read_bytes(path)
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        table = binary.read_parquet(name, data)
    elif data.startswith(b"PK\x03\x04"):
        table = binary.read_workbook(name, data, hints, part, headed)
    elif data.startswith((b"\xd0\xcf\x11\xe0", b"%PDF", b"PAR1")):
        raise ForeknowError(f"{name} is an old Excel file, a PDF or cut short. Save it as CSV or xlsx.")
    else:
        text = _unfenced(decode(name, data, encoding))
        if not text.strip():
            raise ForeknowError(f"{name} is empty. It needs a header and at least one row.")
        if structured.looks_like_json(name, text):
            table = structured.read_json(name, text, hints, part)
        else:
            table = delimited.read_delimited(name, text, hints, headed)
    if not table.rows:
        raise ForeknowError(f"{name} has no rows of data. Add at least one below the header.")
    return table


def _unfenced(text: str) -> str:
    """Remove the Markdown fence round a table that was pasted from a chat. Line numbers stay as they were."""
    fenced = re.fullmatch(r"(?s)```\w*(\n.*\n)```\s*", text)
    return fenced[1] if fenced else text


def split_part(source: str) -> tuple[str, str | None]:
    """Split `FILE#PART`, unless a file has that whole name."""
    name, mark, part = source.rpartition("#")
    return (name, part) if mark and not Path(source).exists() else (source, None)
