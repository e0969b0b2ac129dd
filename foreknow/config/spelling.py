"""Keeping text as text in YAML and `--set`.

YAML reads `12:30` as 750, `1.10` as 1.1 and `No` as false. Here such a value keeps its spelling
until the setting's type is known: a setting that holds text gets the spelling, and any other the meaning.
"""

import json
from collections.abc import Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import yaml
from pydantic import BaseModel


class Spelled(str):
    """Unquoted text that also has a meaning, as a number, a truth value or null."""

    meaning: Any


class _SpelledList(list[Any]):
    source: str


class _SpelledMapping(dict[Any, Any]):
    source: str


def spelled(text: str, meaning: Any) -> Any:
    """Return the meaning if the text can be recovered from it, and otherwise a `Spelled` with both."""
    if meaning is not None and json.dumps(meaning) == text:
        return meaning
    value = Spelled(text)
    value.meaning = meaning
    return value


def with_source(collection: Any, text: str) -> Any:
    """Make a list or mapping from `--set` remember its text, in case the setting is a prompt such as `[INST]`."""
    value = _SpelledList(collection) if isinstance(collection, list) else _SpelledMapping(collection)
    value.source = text
    return value


class SpellingLoader(yaml.SafeLoader):
    """A safe YAML loader that loses no value's spelling, and refuses a key that appears twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Build a mapping whose keys all differ."""
        keys = [key.value for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                raise yaml.YAMLError(f"the key {key!r} appears twice")
        return super().construct_mapping(node, deep)


def _number(_: SpellingLoader, node: yaml.ScalarNode) -> Any:
    """Read decimal numbers only: `010` is ten, and `12:30` is text."""
    for kind in (int, float):
        try:
            return spelled(node.value, kind(node.value))
        except ValueError:
            continue
    return node.value


def _truth(loader: SpellingLoader, node: yaml.ScalarNode) -> Any:
    return spelled(node.value, loader.construct_yaml_bool(node))


def _null(_: SpellingLoader, node: yaml.ScalarNode) -> Any:
    return spelled(node.value, None) if node.value else None


for _tag, _constructor in {
    "int": _number,
    "float": _number,
    "bool": _truth,
    "null": _null,
    "timestamp": SpellingLoader.construct_scalar,
    "value": SpellingLoader.construct_scalar,
}.items():
    SpellingLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _constructor)  # type: ignore[arg-type]


def as_typed(value: Any, annotation: Any) -> Any:
    """Replace each value, at any depth, by its spelling where the annotation asks for text, or else by its meaning."""
    options = _options(annotation)
    only_text = str in options and set(options) <= {str, NoneType}
    if isinstance(value, Spelled):
        is_null = value.meaning is None and NoneType in options
        return str(value) if only_text and not is_null else value.meaning
    if only_text and isinstance(value, bool):
        return json.dumps(value)
    if only_text and isinstance(value, _SpelledList | _SpelledMapping):
        return value.source
    if isinstance(value, dict):
        return {_key(key): as_typed(inner, _field_type(options, key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [as_typed(inner, _entry_type(options, index)) for index, inner in enumerate(value)]
    return value


def _key(key: Any) -> Any:
    return str(key) if isinstance(key, Spelled) else key


def _options(annotation: Any) -> list[Any]:
    """List the types that an annotation allows."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _options(arguments[0])
    if origin is Literal:
        return [type(argument) for argument in arguments]
    if origin in (Union, UnionType):
        return [option for argument in arguments for option in _options(argument)]
    return [annotation]


def _field_type(options: Sequence[Any], key: Any) -> Any:
    for option in options:
        if get_origin(option) in (dict, Mapping):
            return get_args(option)[1]
        if isinstance(option, type) and issubclass(option, BaseModel) and key in option.model_fields:
            return option.model_fields[key].annotation
    return Any


def _entry_type(options: Sequence[Any], index: int) -> Any:
    for option in options:
        if get_origin(option) in (list, tuple, set, frozenset, Sequence):
            types = [argument for argument in get_args(option) if argument is not Ellipsis]
            return types[min(index, len(types) - 1)]
    return Any
