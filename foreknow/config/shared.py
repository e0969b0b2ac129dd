"""Lets an experiment declare a field of its own under the name of certain shared settings."""

import inspect
from typing import Any

from foreknow.config.settings import Settings

_MAY_BE_TAKEN = ("chat_template", "passage", "ignore", "server")
"""A field that an experiment declares under one of these names is its own, and foreknow does not read it.

Add each new shared setting here, as some user's experiment may already have a field of that name.
"""


def taken_names(kind: type[Settings]) -> list[str]:
    """Name the shared settings that this class has replaced with fields of its own."""
    declared: set[str] = set()
    for base in kind.__mro__:
        if base is not Settings:
            declared.update(inspect.get_annotations(base))
    return [name for name in _MAY_BE_TAKEN if name in declared]


def shared_values(settings: Settings, *names: str) -> dict[str, Any]:
    """Return some shared settings by name. One that the experiment has replaced with its own field has its default."""
    taken = taken_names(type(settings))
    return {name: Settings.model_fields[name].default if name in taken else getattr(settings, name) for name in names}
