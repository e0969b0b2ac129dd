"""The sources of settings: a preset, a YAML file or a mapping, then keywords, then `--set`."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from foreknow.config.spelling import SpellingLoader, as_typed, spelled, with_source
from foreknow.errors import ForeknowError, first_line

PRESETS = Path(__file__).parents[1] / "configs"
Checked = TypeVar("Checked", bound=BaseModel)


NULL = object()
"""`--set KEY=null`. A keyword's None leaves its setting as it is, and this clears it."""


@dataclass(frozen=True)
class Given:
    """Settings as the user wrote them, before they are checked."""

    data: dict[str, Any] = field(default_factory=dict)
    where: str = "the settings"
    beside: Mapping[str, str] = field(default_factory=dict)
    """The texts of a config file that name something in its folder, with that thing's path."""

    @classmethod
    def from_file(cls, path: Path, name: str) -> "Given":
        """Read a YAML file. `name` stands for it in messages."""
        data = read_yaml(path)
        if path.parent == PRESETS:
            return cls(data, name)
        found = {text: str(path.parent / text) for text in _texts(data) if _is_in(path.parent, text)}
        return cls(data, name, found)

    def overridden(self, overrides: Mapping[str, Any]) -> "Given":
        """Apply overrides. None is ignored, sections are merged, and a key with dots reaches inside one."""
        data = dict(self.data)
        for key, given in overrides.items():
            if given is not None:
                data = _with_value(data, key.split("."), None if given is NULL else given)
        overriding = set(_texts(overrides))
        return Given(data, self.where, {text: path for text, path in self.beside.items() if text not in overriding})

    def checked(self, kind: type[Checked]) -> Checked:
        """Validate the settings, or raise an error that names each wrong one."""
        try:
            return kind.model_validate(as_typed(self.data, kind), context=self.beside)
        except ValidationError as error:
            raise ForeknowError(f"In {self.where}: {problems(error)}") from None


def validated(kind: type[Checked], values: Mapping[str, Any]) -> Checked:
    """Make settings of one kind from keywords."""
    return Given().overridden(values).checked(kind)


def problems(error: ValidationError) -> str:
    """Describe a validation error in one line."""
    lines = []
    for problem in error.errors():
        line = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".replace("Value error, ", "").lstrip(": ")
        if problem["type"] == "string_type" and isinstance(problem["input"], list | dict):
            line += ". YAML reads [ and { as the start of a list or a mapping, so put the text in quotes"
        lines.append(line)
    return "; ".join(lines)


def assignment(text: str) -> tuple[str, Any]:
    """Parse `KEY=VALUE`. A value is text, unless it is a number, true, false, null, a [list] or a {key: mapping}."""
    key, equals, value = text.partition("=")
    if not equals or not all(step.strip() for step in key.split(".")):
        raise ForeknowError(f"--set takes KEY=VALUE, such as steer.controls=40, not {text!r}.")
    return key.strip(), NULL if value == "null" else _value(value)


def _value(text: str) -> Any:
    if text.startswith("[") or (text.startswith("{") and text.endswith("}") and (":" in text or text == "{}")):
        with suppress(yaml.YAMLError, RecursionError):
            return with_source(yaml.load(text, SpellingLoader), text)
    with suppress(ValueError):
        value = json.loads(text)
        return value if isinstance(value, str) else spelled(text, value)
    return text


def _with_value(data: Mapping[str, Any], steps: list[str], value: Any) -> dict[str, Any]:
    key, *deeper = steps
    held = data.get(key)
    if deeper:
        value = _with_value(held if isinstance(held, Mapping) else {}, deeper, value)
    elif isinstance(value, Mapping) and isinstance(held, Mapping):
        value = {**held, **value}
    return {**data, key: value}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(inner)


def _is_in(folder: Path, text: str) -> bool:
    """Tell whether a text names a file or folder in `folder`, also as `FILE#PART` or `FILE.py:function`."""
    names = {text, re.sub(r"#[^#]*$|(?<=\.py):\w+$", "", text)} - {""}
    try:
        return any((folder / name).exists() for name in names)
    except (OSError, ValueError):  # A prompt is too long to be a file's name.
        return False


def presets() -> dict[str, Path]:
    """Map each preset's name to its file."""
    return {path.stem: path for path in sorted(PRESETS.glob("*.yaml"))}


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a file of settings. Values such as `1.10` and `Yes` keep their spelling until they are validated."""
    try:
        data = yaml.load(path.read_bytes(), SpellingLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = f"{getattr(error, 'problem', '')} on line {mark.line + 1}" if mark else first_line(error)
        raise ForeknowError(f"{path} is not valid YAML: {problem}. Correct it and save as UTF-8.") from None
    if not isinstance(data, dict | None):
        raise ForeknowError(f"{path} must hold `key: value` settings. To run a task file, use --task {path}.")
    return data or {}
