"""The parts of a model that add to its residual stream, and checks of the arguments that the calls share."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np

from foreknow.activations import Intervention, Model
from foreknow.activations.chat import common_length
from foreknow.activations.requests import Query
from foreknow.errors import ForeknowError
from foreknow.records import Direction

Kind = Literal["embedding", "head", "attention", "bias", "mlp"]


class Component(NamedTuple):
    """The embedding, one attention head or one MLP.

    The kind `attention` is a whole sublayer that has no heads to split, and `bias` is the constant that an
    attention's output projection adds.
    """

    kind: Kind
    layer: int | None = None
    head: int | None = None

    @property
    def name(self) -> str:
        """The component's name in tables, such as `head 12.3` or `mlp 12`."""
        if self.layer is None:
            return self.kind
        return f"head {self.layer}.{self.head}" if self.kind == "head" else f"{self.kind} {self.layer}"

    def fields(self) -> dict[str, Any]:
        """Return the columns that identify it in a table."""
        return {"component": self.name, "kind": self.kind, "layer": self.layer, "head": self.head}


def check_direction(model: Model, direction: Direction) -> None:
    """Refuse a direction that does not belong to this model."""
    if not isinstance(model, Model):
        raise ForeknowError(f"`model` must be a loaded model, such as foreknow.Model(NAME), not {model!r:.60}.")
    model.check([Intervention(direction, mode="ablate")])


def lead_length(queries: Sequence[Query]) -> int:
    """Count the tokens that all the queries begin with, such as those of an instruction and worked examples."""
    every = [query.tokens for query in queries]
    return common_length(min(every), max(every))


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse an argument that is not a whole number of at least `least`."""
    if not isinstance(value, Integral) or value < least:
        raise ForeknowError(f"`{name}` must be a whole number of {least} or more, not {value!r:.40}.")


def one_for_each(name: str, values: Any, count: int) -> np.ndarray:
    """Return labels as an array, and refuse them unless there is one for each prompt."""
    array = np.asarray(values)
    if array.shape != (count,):
        raise ForeknowError(f"`{name}` needs one entry for each of the {count} prompts, not {array.shape}.")
    return array.astype(str) if array.dtype == object else array


def binary_labels(y: Any, count: int) -> np.ndarray:
    """Return one true or false for each prompt, and refuse labels that lack either."""
    labels = np.asarray(y)
    if labels.shape != (count,) or not np.isin(labels, (0, 1)).all():
        raise ForeknowError(f"`y` must hold one true or false for each of the {count} prompts, not {y!r:.60}.")
    if len(np.unique(labels)) < 2:
        raise ForeknowError("`y` must hold both true and false. Add prompts of the missing kind.")
    return labels.astype(bool)
