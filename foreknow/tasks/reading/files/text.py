"""Bytes and text from disk, within limits."""

import codecs
import gzip
import re
import zlib
from pathlib import Path

from foreknow.errors import ForeknowError, first_line
from foreknow.progress import notice

MAX_BYTES = 2**30
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WESTERN = set("àáâãäåæçèéêëìíîïñòóôõöøùúûüßœÀÁÂÄÅÆÇÈÉÍÑÓÖØÚÜ€£°²³½«»¿¡§©®±µ·\xa0\xd7÷…\u2013\u2014\u2018\u2019“”„")


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise ForeknowError(
            f"{name} holds more than {MAX_BYTES // 2**20} MiB once unpacked, which is the limit. "
            "Keep only the rows and columns that you need, or split it."
        )


def read_bytes(path: Path) -> bytes:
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
    chosen = encoding or _detect(data)
    try:
        text = data.decode(chosen)
    except LookupError:
        raise ForeknowError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252 or shift_jis.") from None
    except UnicodeDecodeError as error:
        text = data.decode("cp1252", errors="replace")
        # Any bytes decode as something, so only text that reads as a Western language is accepted.
        plausible = {c for c in text if not c.isascii()} <= _WESTERN and not re.search(r"[^\x00-\x7f]{3}", text)
        if encoding or not plausible or re.search(r"[a-z][À-Ü]|[A-Za-z][…“”„][a-z]", text):
            line = data.count(b"\n", 0, error.start) + 1
            raise ForeknowError(
                f"{name} is not {chosen} text (line {line}), and its encoding is ambiguous. Save it as "
                "UTF-8, or name the encoding with --encoding, such as cp1251, mac_roman or shift_jis."
            ) from None
        notice(f"{name} is not UTF-8; reading it as Windows-1252. --encoding names another.")
    text = text.lstrip("\ufeff").rstrip("\x1a\x00")
    if "\x00" in text:
        raise ForeknowError(f"{name} is not a text file. Use CSV, TSV, JSON, JSONL, Parquet or xlsx.")
    return re.sub(r"\r*\n|\r", "\n", text) if "\r" in text else text


def _detect(data: bytes) -> str:
    for mark, name in _MARKS:
        if data.startswith(mark):
            return name
    head = data[:400]
    for offset, name in ((1, "utf-16-le"), (0, "utf-16-be")):
        if head[offset::2].count(0) > len(head) / 4:
            return name
    return "utf-8"
