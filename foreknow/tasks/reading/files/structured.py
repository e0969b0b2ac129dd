"""JSON and JSON Lines."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from foreknow.errors import ForeknowError, suggest
from foreknow.tasks.reading.files.table import FileTable, check_rows, from_records, plain_name

MAX_DEPTH = 100
_IDS = ("id", "uid", "idx", "index")
_PASSAGES = ("context", "passage", "paragraph", "story", "article", "text")
_SPACE = re.compile(r"[\s\ufeff]*")
_OPENING = re.compile(r'(?m)^[ \t]*(\{\s*["}]|\[\s*([\[{\]"]|$))')


class Written(float):
    """A number that remembers its spelling, so that the answer 1.10 does not become 1.1."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def looks_like_json(name: str, text: str) -> bool:
    """Tell whether a file's name or its opening is that of JSON."""
    return bool(re.search(r"(?i)\.(jsonl?|ndjson)(\.gz)?$", name) or _OPENING.match(text.lstrip()))


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        for key, value in pairs:
            if record[key] != value:
                raise ValueError(f"the key {key!r} appears twice in one object")
    return record


def json_values(name: str, text: str) -> Iterator[tuple[str, Any]]:
    """Yield each top-level value with its place: one for JSON, many for JSON Lines."""
    decoder = json.JSONDecoder(parse_float=Written, strict=False, object_pairs_hook=_unique)
    opening = _OPENING.search(text)
    # A title may stand above the data, but not a broken record.
    position = opening.start() if opening and not re.search(r'[{\[]|":', text[: opening.start()]) else 0
    line, counted = 1, 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
            if position - counted > 2 * MAX_DEPTH:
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


def read_json(name: str, text: str, hints: Collection[str], key: str | None) -> FileTable:
    """Read JSON Lines, or the objects of a JSON document.

    Args:
        name: The file's name, for messages.
        text: Its content.
        hints: Field names that mark an object as a row.
        key: The path to the rows, with dots between its steps. By default they are searched for.
    """
    values = []
    for value in json_values(name, text):
        values.append(value)
        check_rows(name, len(values))
    document = values[0][1] if len(values) == 1 else [value for _, value in values]
    if key is not None:
        return _read_path(name, document, key)
    if len(values) != 1 or not isinstance(document, list | dict):
        return from_records(name, _with_chats_named(values))
    if isinstance(document, list):
        rows = [document] if _is_chat(document) and ".jsonl" in name.lower() else document
        return from_records(name, _with_chats_named(_numbered(rows)))
    if _is_by_column(document):
        return from_records(name, _numbered(_transposed(document)))
    known = {plain_name(hint) for hint in hints}

    def is_record(candidate: Any) -> bool:
        return isinstance(candidate, dict) and len(known & set(map(plain_name, candidate))) > 1

    lists = dict(_lists(document))
    if isinstance(document.get("passage"), dict) or {"story", "questions", "answers"} <= set(document):
        return from_records(name, values)  # One passage with its questions, as in SuperGLUE and CoQA.
    fitting = [path for path, records in lists.items() if is_record(records[0])]
    # The lists beside a question are its options or its steps, and no further rows.
    if is_record(document) and (not fitting or "question" in map(plain_name, document)):
        return from_records(name, values)
    if _is_keyed(document) and (not lists or _have_own_fields(document)):
        return from_records(name, _keyed(document))
    fitting = fitting or list(lists)
    if len(fitting) > 1:
        raise ForeknowError(f"{name} holds several lists: {', '.join(fitting[:10])}. Choose one: {name}#{fitting[0]}")
    return from_records(name, _numbered(lists[fitting[0]]) if fitting else values, document)


def _is_chat(value: Any) -> bool:
    """Tell whether a value is a list of messages, which is one cell and no list of rows."""
    if not isinstance(value, list) or not value or not isinstance(value[0], dict):
        return False
    return {"role", "content"} <= set(value[0]) or {"from", "value"} <= set(value[0])


def _with_chats_named(records: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Put a row that is a bare list of messages under `messages`."""
    for place, record in records:
        yield place, {"messages": record} if _is_chat(record) else record


def _is_by_column(document: dict[str, Any]) -> bool:
    """Tell whether this is pandas' default layout: each column maps row numbers to cells."""
    return _is_keyed(document) and all(column and all(map(str.isdigit, column)) for column in document.values())


def _transposed(columns: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {}
    for name, cells in columns.items():
        for number, cell in cells.items():
            rows.setdefault(number, {})[name] = cell
    return list(rows.values())


def _is_keyed(node: Any) -> bool:
    """Tell whether a node is an object of objects, whose keys serve as ids."""
    return isinstance(node, dict) and bool(node) and all(isinstance(value, dict) for value in node.values())


def _have_own_fields(keyed: dict[str, dict[str, Any]]) -> bool:
    """Tell records, which share a plain field such as a passage, from wrappers round lists."""
    return bool(set.intersection(*(set(_plain_fields(record)) for record in keyed.values())))


def _keyed(records: dict[str, dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    return ((f"key {key}", {"id": key} | record) for key, record in records.items())


def _plain_fields(record: dict[str, Any]) -> dict[str, Any]:
    """Return the fields that nested rows inherit: all but lists, objects and ids."""
    return {k: v for k, v in record.items() if not isinstance(v, list | dict) and plain_name(k) not in _IDS}


def _read_path(name: str, document: Any, path: str) -> FileTable:
    """Read the objects at a path. Each gains the plain fields of the objects above it, such as a passage."""
    records = []
    for node, inherited in _follow(document, path, {}):
        if isinstance(node, list):
            found = node
        else:
            found = [record for _, record in _keyed(node)] if _is_keyed(node) else [node]
        for record in found:
            if isinstance(record, dict):
                own = set(map(plain_name, record))
                records.append(record | {k: v for k, v in inherited.items() if plain_name(k) not in own})
            elif record is not None:
                raise ForeknowError(f"{name}#{path} holds {record!r:.40}. Give the path of a list of objects.")
        check_rows(name, len(records))
    context = document if isinstance(document, dict) else {}
    if not records:
        lists = list(dict(_lists(context)))[:20]
        fix = suggest(path, lists) if lists else "Check the path, or leave it out."
        raise ForeknowError(f"{name} has no list of objects under {path!r}. {fix}")
    return from_records(name, _numbered(records), context)


def _follow(node: Any, path: str, inherited: dict[str, Any], top: bool = True) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield each node that a path reaches, with the fields that it inherits.

    A step that is no index applies to every entry of a list, or of an object of objects.
    """
    if not path:
        yield node, inherited
    elif isinstance(node, list):
        step, _, rest = path.partition(".")
        if step.isdecimal():
            entries, path = node[int(step) : int(step) + 1], rest
        else:
            entries = node
        for entry in entries:
            yield from _follow(entry, path, inherited, top=False)
    elif isinstance(node, dict):
        # A key may itself hold dots, so the longest one that begins the path is taken.
        steps = [key for key in node if f"{path}.".startswith(f"{key}.")]
        if steps:
            step = max(steps, key=len)
            # The document's own fields describe the file, except for a passage that its questions share.
            fields = {k: v for k, v in _plain_fields(node).items() if not top or plain_name(k) in _PASSAGES}
            yield from _follow(node[step], path[len(step) + 1 :], inherited | fields, top=False)
        elif _is_keyed(node):
            for entry in node.values():
                yield from _follow(entry, path, inherited, top=False)


def _numbered(records: list[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"entry {number}", record) for number, record in enumerate(records, 1))


def _lists(document: dict[str, Any], above: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict) and not _is_chat(value):
            yield above + key, value
        elif isinstance(value, dict):
            yield from _lists(value, f"{above}{key}.")
