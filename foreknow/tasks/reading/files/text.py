"""Bytes and text from disk, within limits."""

import gzip
import re
import zlib
from pathlib import Path

import chardet

from foreknow.errors import ForeknowError, first_line
from foreknow.progress import notice

MAX_BYTES = 2**30
_LIKE_PLAIN_TEXT = ("hz", "utf-7")
"""Encodings whose escapes, such as `~{`, also occur in LaTeX and code."""


def check_size(name: str, size: int) -> None:
    """Refuse a file of more than `MAX_BYTES`."""
    if size > MAX_BYTES:
        raise ForeknowError(
            f"{name} holds more than {MAX_BYTES // 2**20} MiB once unpacked, which is the limit. "
            "Keep only the rows and columns that you need, or split it."
        )


def read_bytes(path: Path) -> bytes:
    """Read a file, and unpack it if it is gzipped."""
    try:
        check_size(str(path), path.stat().st_size)
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1) if not path.is_file() else file.read()
        check_size(str(path), len(data))
        if not data.startswith(b"\x1f\x8b"):
            return data
        unpacked = bytearray()
        with gzip.open(path) as stream:
            while chunk := stream.read(2**24):
                unpacked += chunk
                check_size(str(path), len(unpacked))
        return bytes(unpacked)
    except FileNotFoundError:
        raise ForeknowError(f"{path} does not exist. Check the path.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise ForeknowError(f"Cannot read {path}: {first_line(error)}. Check that it is a whole file.") from error


def decode(name: str, data: bytes, encoding: str | None) -> str:
    """Turn a file's bytes into text with `\\n` line ends. chardet finds the encoding, unless one is given."""
    if encoding is None:
        detected = chardet.detect(data, max_bytes=len(data) + 1, exclude_encodings=_LIKE_PLAIN_TEXT)
        chosen = detected["encoding"] or "utf-8"
    else:
        chosen = encoding
    try:
        text = data.decode(chosen)
    except LookupError:
        raise ForeknowError(f"Unknown encoding {chosen!r}. Try utf-8, cp1252 or shift_jis.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ForeknowError(
            f"{name} is not {chosen} text (line {line}). Save it as UTF-8, or name its encoding with "
            "--encoding, such as cp1252, mac_roman or shift_jis."
        ) from None
    text = text.lstrip("\ufeff").rstrip("\x1a\x00")
    if "\x00" in text:
        raise ForeknowError(f"{name} is not a text file. Use CSV, TSV, JSON, JSONL, Parquet or xlsx.")
    if encoding is None and not chosen.lower().startswith(("utf", "ascii")):
        sample = re.search(r".{0,20}[^\x00-\x7f].{0,20}", text)
        example = f", as in {sample[0]!r}" if sample else ""
        notice(f"{name} is read as {chosen}{example}. If that is wrong, name its encoding with --encoding.")
    return re.sub(r"\r*\n|\r", "\n", text) if "\r" in text else text
