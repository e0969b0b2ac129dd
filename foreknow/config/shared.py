"""The shared settings whose names an experiment may take for fields of its own."""

import inspect
from typing import Any

from foreknow.config.settings import Settings

_MAY_BE_TAKEN = ("chat_template", "passage", "ignore")
"""A field that an experiment declares under one of these names is its own, and foreknow does not read it.

Add each new shared setting here, as some user's experiment may already have a field of that name.
"""


def taken_names(kind: type[Settings]) -> list[str]:
    """Name the shared settings in whose place this class has a field of its own."""
    declared: set[str] = set()
    for base in kind.__mro__:
        if base is not Settings:
            declared.update(inspect.get_annotations(base))
    return [name for name in _MAY_BE_TAKEN if name in declared]


def shared_values(settings: Settings, *names: str) -> dict[str, Any]:
    """Return some shared settings by name. One whose name the experiment has taken has its default."""
    taken = taken_names(type(settings))
    return {name: Settings.model_fields[name].default if name in taken else getattr(settings, name) for name in names}
