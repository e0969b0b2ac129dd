"""What one cell of a task file means."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from foreknow.tasks.reading.files.structured import Written
from foreknow.tasks.reading.files.table import plain_name

_ANSWER_FIELDS = ("text", "value", "answer", "aliases", "spans", "number")


def text_of(value: Any) -> str:
    """A cell as text. `NA`, `None` and `007` are text; only a true null is empty."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and not isinstance(value, Written) and value.is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", str(value)).replace("\r\n", "\n")


def is_scalar(value: Any) -> bool:
    return not isinstance(value, list | tuple | Mapping)


def structure(value: Any, plural: bool) -> Any:
    """The list that a text cell spells out. Only a plural column may hold bare numbers, or `|` and `;`."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if re.fullmatch(r"(?s)\[.*\]", text) and len(text) < 1_000_000 and (plural or re.match(r"\[\s*['\"]", text)):
        # NumPy prints ['a' 'b'], which Python would read as 'ab'.
        separated = re.sub(r"""(?<=['"])\s+(?=['"])""", ", ", text)
        for parse in (lambda: json.loads(text, parse_float=Written), lambda: ast.literal_eval(separated)):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse()
    if plural and (mark := next((mark for mark in "|;" if mark in text), None)):
        return text.split(mark)
    return value


def texts_of(value: Any) -> list[str]:
    """Every answer in a cell, whether a list, SQuAD's `text` or TriviaQA's `value` and `aliases`."""
    if isinstance(value, Mapping):
        fields = {plain_name(key): inner for key, inner in value.items()}
        value = [fields.get(name) for name in _ANSWER_FIELDS]
    if is_scalar(value):
        return [text] if (text := text_of(value).strip()) else []
    return list(dict.fromkeys(text for inner in value for text in texts_of(inner)))
