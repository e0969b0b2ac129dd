"""Writes that either happen whole or not at all, and the plain formats that a run is made of."""

import csv
import errno
import hashlib
import io
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from foreknow.errors import ForeknowError, first_line

TEMPORARY = ".partial"


def content_key(*inputs: Any) -> str:
    """A name that changes whenever any of the inputs does."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:24]


def write_atomic(path: Path, data: bytes | memoryview) -> None:
    temporary = path.with_name(f".{path.name}{TEMPORARY}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)
        if os.name == "posix":
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    except OSError as error:
        raise write_error(path, error) from error


def write_error(path: Path, error: OSError) -> ForeknowError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return ForeknowError(
            f"Cannot write {path}: the disk is full or over quota ({error.strerror}). Finished parts are "
            "kept. Free some space, or move the folder, and run the same command again to resume."
        )
    return ForeknowError(f"Cannot write {path}: {error.strerror}. Choose a folder that you can write to.")


def write_json(path: Path, value: Any) -> None:
    write_atomic(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())


def write_jsonl(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    write_atomic(path, "".join(json.dumps(row) + "\n" for row in rows).encode())


def read_json(path: Path, lines: bool = False) -> Any:
    try:
        data = path.read_bytes()
        return [json.loads(line) for line in data.splitlines()] if lines else json.loads(data)
    except (OSError, ValueError) as error:
        raise damaged(path, error) from error


def damaged(path: Path, error: Exception) -> ForeknowError:
    return ForeknowError(
        f"{path} is missing or damaged ({first_line(error)}). Restore it from a copy, or delete it and "
        "run the command that made this run again."
    )


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A tidy table. An interval `x_ci` becomes the columns `x_low` and `x_high`."""
    flat = [dict(cell for name, value in row.items() for cell in _cells(name, value)) for row in rows]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in flat for name in row)))
    writer.writeheader()
    writer.writerows(flat)
    write_atomic(path, text.getvalue().encode(errors="backslashreplace"))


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
