"""Reading one cell of a task file: as text, a list of answers or a passage."""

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

_ANSWER_FIELDS = ("text", "value", "answer", "aliases", "spans", "number", "date", "humananswers")


def text_of(value: Any) -> str:
    """Return a cell as text. `NA`, `None` and `007` are text; only a true null is empty."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and not isinstance(value, Written) and value.is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", str(value)).replace("\r\n", "\n")


def is_scalar(value: Any) -> bool:
    """Tell whether a cell holds one value, and no list or mapping."""
    return not isinstance(value, list | tuple | Mapping)


def structure(value: Any, plural: bool) -> Any:
    """Return the list or mapping that a text cell spells out, or else the cell as it is.

    Only a plural column may hold bare numbers, or `|` and `;`.
    """
    if not isinstance(value, str):
        return value
    text = value.strip()
    is_list = re.fullmatch(r"(?s)\[.*\]", text) and (plural or re.match(r"\[\s*\{?\s*['\"]", text))
    is_mapping = re.fullmatch(r"(?s)\{\s*['\"].*:.*\}", text) and plural
    if (is_list or is_mapping) and len(text) < 1_000_000:
        # NumPy prints ['a' 'b'], which Python would read as 'ab'.
        separated = re.sub(r"""(?<=['"])\s+(?=['"])""", ", ", text)
        for parse in (lambda: json.loads(text, parse_float=Written), lambda: ast.literal_eval(separated)):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse()
    if plural and (mark := next((mark for mark in "|;" if mark in text), None)):
        return text.split(mark)
    return value


def texts_of(value: Any) -> list[str]:
    """Return every answer in a cell, whether a list, SQuAD's `text` or TriviaQA's `value` and `aliases`."""
    if isinstance(value, Mapping):
        fields = {plain_name(key): inner for key, inner in value.items()}
        if isinstance(fields.get("date"), Mapping):  # DROP: a date in three parts, and spans that are all needed.
            parts = [text_of(fields["date"].get(part)) for part in ("day", "month", "year")]
            fields |= {"date": " ".join(filter(None, parts)), "spans": " and ".join(texts_of(fields.get("spans")))}
        value = [fields.get(name) for name in _ANSWER_FIELDS]
    if is_scalar(value):
        return [text] if (text := text_of(value).strip()) else []
    return list(dict.fromkeys(text for inner in value for text in texts_of(inner)))


def passage_of(value: Any) -> str:
    """Return a passage as text, whether it is one string or paragraphs in lists, as in HotpotQA."""
    if isinstance(value, Mapping):
        if isinstance(value.get("title"), list) and isinstance(value.get("sentences"), list):
            value = list(zip(value["title"], value["sentences"], strict=False))
        else:
            texts = [value[name] for name in ("title", "text", "paragraph_text") if name in value]
            value = texts or list(value.values())
    if is_scalar(value):
        return text_of(value).strip()
    return "\n".join(filter(None, map(passage_of, value)))


def is_empty(value: Any) -> bool:
    """Tell whether a cell holds nothing: a null, blank text, or an empty list."""
    return not text_of(value).strip() if is_scalar(value) else not value
