"""Write settings.md from the descriptions of the settings themselves. Run it after you change a setting."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from foreknow.config import Prompt, Settings
from foreknow.runner.registry import built_in

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """\
# Settings

This page lists every setting, with its default. [The reference](reference.md#settings) says how to give one in a
YAML file or in Python. On the command line, write its key after `--set`:

```
foreknow run --set contract.penalty=3 --set 'steer.doses=[-8, 8]' --out runs/wary
```

That prints what [any run](main-job.md) does, and the run's manifest.json holds every value that was used. A preset
changes some of the defaults: see its file in [configs/](../foreknow/configs). Some settings are for certain
experiments only. `main` is the main job, which also takes those for `steering`. [The glossary](glossary.md) explains
the terms.

This page is generated. After changing a setting in the code, run `python docs/write_settings.py`.
"""


class Setting(NamedTuple):
    """A key, with its field, its default, and the experiments that take it. An empty list means all."""

    key: str
    field: FieldInfo
    default: Any
    experiments: list[str]


def top_level_settings() -> list[Setting]:
    """List the keys that every experiment has, and then those of only some."""
    found = {}
    for key, field in Settings.model_fields.items():
        found[key, field.annotation] = Setting(key, field, field.get_default(call_default_factory=True), [])
    experiments = sorted(built_in().items(), key=lambda entry: (entry[0] != "main", not entry[1].follows))
    for name, experiment in experiments:
        for key, field in experiment.Settings.model_fields.items():
            if key not in Settings.model_fields:
                setting = Setting(key, field, field.get_default(call_default_factory=True), [])
                found.setdefault((key, field.annotation), setting).experiments.append(name)
    return list(found.values())


def inner_settings(setting: Setting) -> Iterator[Setting]:
    """Yield every setting inside a group such as `probe`, at any depth. A plain setting has none."""
    prefix, group = ("prompts.NAME", Prompt()) if setting.key == "prompts" else (setting.key, setting.default)
    if not isinstance(group, BaseModel):
        return
    for key, field in type(group).model_fields.items():
        inner = Setting(f"{prefix}.{key}", field, getattr(group, key), setting.experiments)
        yield from list(inner_settings(inner)) or [inner]


def choices(annotation: Any) -> list[Any]:
    """List the fixed values that a type allows."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    found = []
    for argument in get_args(annotation):
        found += choices(argument)
    return found


def as_written(value: Any) -> str:
    """Show a value as a user would write it."""
    is_plain_word = isinstance(value, str) and re.fullmatch(r"[\w./-]+", value)
    return f"`{value if is_plain_word else json.dumps(value, ensure_ascii=False)}`"


def summary(setting: Setting) -> str | None:
    """Return the sentence about a group of settings, which is its class's docstring."""
    return type(setting.default).__doc__ if isinstance(setting.default, BaseModel) else setting.field.description


def taken_by(setting: Setting) -> str:
    """Say which experiments take a setting, unless all do."""
    names = ", ".join(f"`{name}`" for name in setting.experiments)
    return f" For {names}." if names else ""


def table_row(setting: Setting, remark: str = "") -> str:
    """Return a setting's row: its key, its default and what it means."""
    meaning = str(setting.field.description)
    values = choices(setting.field.annotation)
    if any(f"`{value}`" not in meaning for value in values):
        meaning += f" Values: {', '.join(map(as_written, values))}."
    default = "as packaged" if setting.key.startswith("prompts.") else as_written(setting.default)
    cells = [f"`{setting.key}`", default, meaning + remark]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def page() -> str:
    """Return the text of settings.md."""
    header = ["| key | default | meaning |", "|---|---|---|"]
    plain, groups = ["## At the top level", "", *header], []
    for setting in top_level_settings():
        rows = [table_row(inner) for inner in inner_settings(setting)]
        if rows:
            opening = f"{summary(setting)}{taken_by(setting)}"
            groups += ["", f"## `{setting.key}`", "", opening, "", *header, *rows]
        else:
            plain.append(table_row(setting, taken_by(setting)))
    return "\n".join([INTRODUCTION, *plain, *groups]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
