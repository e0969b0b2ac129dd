"""Typed results, and how they are laid out in results.json."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, model_validator

from foreknow.errors import ForeknowError
from foreknow.metrics.intervals import t_interval
from foreknow.records import Row


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, or the reason that there is none. It formats as `0.81 [0.76, 0.86]`."""

    value: float | None
    interval: tuple[float, float] | None = None
    reason: str | None = None

    def __post_init__(self) -> None:
        if self.value is not None and not math.isfinite(self.value):
            object.__setattr__(self, "reason", self.reason or f"it came out as {self.value}")
            object.__setattr__(self, "value", None)
        if self.value is not None:
            object.__setattr__(self, "value", float(self.value))
        bounds = None if self.value is None or self.interval is None else tuple(map(float, self.interval))
        object.__setattr__(self, "interval", bounds)

    @classmethod
    def mean(cls, values: ArrayLike, groups: ArrayLike | None = None) -> "Estimate":
        """Estimate the mean of one value per item, with a t interval. Items that are not independent share a group."""
        numbers = np.asarray(values, dtype=float)
        labels = np.arange(numbers.size) if groups is None else np.asarray(groups)
        if numbers.ndim != 1 or labels.shape != numbers.shape:
            raise ForeknowError(
                f"A mean needs one value and one group per item, not {numbers.shape} and {labels.shape}."
            )
        if not len(numbers):
            return cls(None, reason="there are no values")
        if len(np.unique(labels)) < 2:
            return cls(numbers.mean(), reason="an interval needs two or more groups")
        low, high = t_interval(numbers, labels)
        return cls(numbers.mean(), (low, high))

    @classmethod
    def of(cls, row: Mapping[str, Any] | None, key: str) -> "Estimate":
        """Read an estimate from the keys `key` and `key_ci` of a row, such as one from `score_forecasts`."""
        row = row or {}
        reason = row.get(f"{key}_reason") or (row.get("reason") if row.get(key) is None else None)
        return cls(row.get(key), row.get(f"{key}_ci"), reason)

    def sign(self, level: float = 0) -> int:
        """Return 1 or -1 when the whole interval lies above or below the level, and otherwise 0."""
        if self.interval is None:
            return 0
        low, high = self.interval
        return int(low > level + 1e-9) - int(high < level - 1e-9)

    def as_share(self) -> "Estimate":
        """Cut the interval off at 0 and 1, for a value that cannot lie outside them, such as a rate or an AUROC."""
        if self.interval is None:
            return self
        return Estimate(self.value, (max(self.interval[0], 0), min(self.interval[1], 1)), self.reason)

    def __format__(self, form: str) -> str:
        if self.value is None:
            return "n/a"
        # The z keeps a tiny negative value from printing as -0.00.
        form = (form or ".2f").replace(".", "z.")
        if self.interval is None:
            return format(self.value, form)
        return f"{self.value:{form}} [{self.interval[0]:{form}}, {self.interval[1]:{form}}]"

    def __str__(self) -> str:
        return format(self)


class Result(BaseModel):
    """The base of an experiment's result, and of the rows inside one. Declare fields as in pydantic.

    A field may be a number, text, an `Estimate`, another `Result`, or a list or dict of these. In JSON an
    `Estimate` called `x` becomes `x` and `x_ci`, and a field that was left at a default of None is left out.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _gather(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        fields = {name: _without_numpy(value) for name, value in data.items()}
        for name in _estimates(cls):
            interval, reason = fields.pop(f"{name}_ci", None), fields.pop(f"{name}_reason", None)
            if name in fields and isinstance(fields[name], float | int | None):
                fields[name] = Estimate(fields[name], interval, reason)
        return fields

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> Self:
        """Rebuild a result from what `to_json` returned."""
        return cls.model_validate(row)

    def to_json(self) -> Row:
        """Return the result as plain values. A subclass's own fields come first, as they say what a row is about."""
        row: Row = {}
        for name in _field_order(type(self)):
            value = getattr(self, name)
            if isinstance(value, Estimate):
                row |= _flat(name, value)
            elif value is not None or name in self.model_fields_set:
                row[name] = plain(value)
        return row | plain(self.model_extra or {})


class Skipped(Result):
    """The reason that these data give no result, stored in the result's place."""

    reason: str


def plain(value: Any) -> Any:
    """Convert results, estimates and arrays, at any depth, to what JSON can hold."""
    if isinstance(value, Result):
        return value.to_json()
    if isinstance(value, Estimate):
        return {"value": value.value, "interval": plain(value.interval), "reason": value.reason}
    if isinstance(value, Mapping):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner) for inner in value]
    return _without_numpy(value)


def _flat(name: str, estimate: Estimate) -> Row:
    row: Row = {name: estimate.value, f"{name}_ci": plain(estimate.interval)}
    return row | ({f"{name}_reason": estimate.reason} if estimate.reason else {})


def _without_numpy(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


@cache
def _estimates(kind: type[BaseModel]) -> list[str]:
    single = (Estimate, Estimate | None)
    return [name for name, field in kind.model_fields.items() if field.annotation in single]


@cache
def _field_order(kind: type[BaseModel]) -> list[str]:
    declared = [name for ancestor in kind.__mro__ for name in inspect.get_annotations(ancestor)]
    return [name for name in dict.fromkeys(declared) if name in kind.model_fields]
