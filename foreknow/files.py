"""Reading, hashing and writing the JSON files of a run. A write happens either whole or not at all."""

import errno
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from foreknow.errors import Damaged, ForeknowError, first_line

FORMAT_VERSION = 1
TEMPORARY = ".partial"
_REPEAT = "Restore it from a copy, or delete it and run the command that made it again"


def content_key(*inputs: Any) -> str:
    """Hash some JSON values into 24 hexadecimal digits, which change whenever any of the values does."""
    import hashlib  # Here, as `foreknow status` would wait for OpenSSL to load.

    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:24]


def file_hash(path: Path) -> str:
    """Hash a file's content."""
    import hashlib

    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def seed_from(*inputs: Any) -> int:
    """Derive a random seed from some JSON values, the same on every machine."""
    return int(content_key(*inputs)[:15], 16)


def write_atomic(path: Path, data: bytes | memoryview) -> None:
    """Write a file under a temporary name, put it on the disk, and then rename it."""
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
    """Turn a failed write into a message that says what to do."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return ForeknowError(
            f"Cannot write {path}: the disk is full or over quota ({error.strerror}). Finished parts are "
            "kept. Free some space, or move the folder, and run the same command again to resume."
        )
    return ForeknowError(f"Cannot write {path}: {error.strerror}. Choose a folder that you can write to.")


def as_json(value: Any) -> bytes:
    """Encode a value as the content of a .json file."""
    return (json.dumps(value, indent=2, allow_nan=False) + "\n").encode()


def as_jsonl(rows: Iterable[Mapping[str, Any]]) -> bytes:
    """Encode rows as the content of a .jsonl file."""
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def write_json(path: Path, value: Any) -> None:
    """Write a .json file, whole or not at all."""
    write_atomic(path, as_json(value))


def write_jsonl(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a .jsonl file, whole or not at all."""
    write_atomic(path, as_jsonl(rows))


def read_json(path: Path, lines: bool = False, fix: str = _REPEAT) -> Any:
    """Read a .json file or, with `lines`, a .jsonl file. `fix` is the advice to give if it is damaged."""
    try:
        data = path.read_bytes()
        return [json.loads(line) for line in data.splitlines()] if lines else json.loads(data)
    except (OSError, ValueError) as error:
        raise damaged(path, error, fix) from error


def check_format(stored: Any, path: Path) -> None:
    """Refuse the content of a file that a later release wrote. Every reader of a stored file calls this first."""
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if isinstance(version, int | float) and version > FORMAT_VERSION:
        raise ForeknowError(f"{path} was written by a newer foreknow. Upgrade foreknow to read it.")


def check_folder_format(file: Path) -> None:
    """Refuse a file that lies in the run folder of a later release."""
    with suppress(Damaged):
        check_format(read_json(file.with_name("manifest.json")), file.parent)


def damaged(path: Path, cause: Exception | str, fix: str = _REPEAT) -> Damaged:
    """Make the error for a stored file that cannot be read."""
    reason = cause if isinstance(cause, str) else first_line(cause)
    return Damaged(f"{path} is missing or damaged ({reason}). {fix}.")
