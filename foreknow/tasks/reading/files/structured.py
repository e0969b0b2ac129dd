"""JSON and JSON Lines."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from foreknow.errors import ForeknowError, suggest
from foreknow.tasks.reading.files.table import Table, check_rows, from_records, plain_name

MAX_DEPTH = 100
_SPACE = re.compile(r"[\s\ufeff]*")
_OPENING = re.compile(r'(?m)^[ \t]*(\{\s*["}]|\[\s*([\[{\]"]|$))')


class Written(float):
    """A number that remembers its spelling, so that the answer 1.10 does not become 1.1."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def looks_like_json(name: str, text: str) -> bool:
    return bool(re.search(r"(?i)\.(jsonl?|ndjson)(\.gz)?$", name) or _OPENING.match(text.lstrip()))


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        for key, value in pairs:
            if record[key] != value:
                raise ValueError(f"the key {key!r} appears twice in one object")
    return record


def json_values(name: str, text: str) -> Iterator[tuple[str, Any]]:
    """Each top-level value with its place: one for JSON, many for JSON Lines."""
    decoder = json.JSONDecoder(parse_float=Written, strict=False, object_pairs_hook=_unique)
    opening = _OPENING.search(text)
    # A title may stand above the data, but not a broken record.
    position = opening.start() if opening and not re.search(r'[{\[]|":', text[: opening.start()]) else 0
    line, counted = 1, 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
            _check_depth(value)
        except json.JSONDecodeError as error:
            raise ForeknowError(
                f"{name}, line {error.lineno}: not valid JSON ({error.msg}). Correct or remove that line."
            ) from None
        except RecursionError:
            raise ForeknowError(f"{name}, line {line}: nested more than {MAX_DEPTH} deep. Flatten it.") from None
        except ValueError as error:
            raise ForeknowError(f"{name}, from line {line}: {str(error)[:200]}. Correct it.") from None
        yield f"line {line}", value


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [c for v in level if isinstance(v, dict | list) for c in (v.values() if isinstance(v, dict) else v)]
        if not level:
            return
    raise RecursionError


def read_json(name: str, text: str, hints: Collection[str], key: str | None) -> Table:
    values = []
    for value in json_values(name, text):
        values.append(value)
        check_rows(name, len(values))
    if len(values) != 1:
        return from_records(name, values)
    document = values[0][1]
    if isinstance(document, list):
        return from_records(name, _numbered(document))
    if not isinstance(document, dict):
        return from_records(name, values)
    known = {plain_name(hint) for hint in hints}

    def is_record(candidate: Any) -> bool:
        return isinstance(candidate, dict) and len(known & set(map(plain_name, candidate))) > 1

    lists = dict(_lists(document))
    if key is not None:
        if key not in lists:
            raise ForeknowError(f"{name} has no list of objects under {key!r}. {suggest(key, lists)}")
        return from_records(name, _numbered(lists[key]), document)
    fitting = [path for path, records in lists.items() if is_record(records[0])]
    if is_record(document) and not fitting:
        return from_records(name, values)
    if not lists and document and all(map(is_record, document.values())):
        return from_records(name, ((f"key {k}", {"id": k} | record) for k, record in document.items()))
    fitting = fitting or list(lists)
    if len(fitting) > 1:
        raise ForeknowError(f"{name} holds several lists: {', '.join(fitting)}. Choose one: {name}#{fitting[0]}")
    return from_records(name, _numbered(lists[fitting[0]]) if fitting else values, document)


def _numbered(records: list[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"entry {number}", record) for number, record in enumerate(records, 1))


def _lists(document: dict[str, Any], above: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield above + key, value
        elif isinstance(value, dict):
            yield from _lists(value, f"{above}{key}.")
