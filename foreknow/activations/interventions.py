"""Changes to a model's activations along a direction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from foreknow.activations.requests import POSITIONS, REPLY, Edits, Position
from foreknow.errors import ForeknowError, suggest
from foreknow.records import Direction
from foreknow.records.activations import origin_of
from foreknow.records.arrays import as_array

Mode = Literal["add", "ablate", "clamp", "patch"]
MODES = ("add", "ablate", "clamp", "patch")


@dataclass(frozen=True, eq=False)
class Intervention:
    """A change along one direction, at some tokens and layers. All else in the activation stays as it is.

    Args:
        direction: What to move along. It gives the site, the unit of a dose and the default layer.
        dose: In units of `direction.spread`: one number, or one for each prompt. For `add` and `clamp`.
        mode: `add` adds `direction.offset(dose)`. `ablate` sets the projection on the direction to 0, `clamp`
            sets it to `dose * direction.spread`, and `patch` sets it to the projection of `source`.
        positions: `last` (the prompt's last token), `question` (the tokens of the last user message),
            `question_end`, `from_question`, `all` (generated tokens too), `reply` (generated tokens alone), or
            the index of one token.
        layers: A band, such as `range(12, 20)`, in each layer of which the same change is made.
        source: For `patch`, activations from elsewhere: (width,) for all prompts, (prompts, width), or
            (prompts, layers, width) with one for each layer of the band. `Activations` that hold all of the
            band's layers give each its own, whatever their order.
    """

    direction: Direction
    dose: ArrayLike | None = None
    mode: Mode = "add"
    positions: Position = "last"
    layers: Sequence[int] | None = None
    source: ArrayLike | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.direction, Direction):
            raise ForeknowError("An intervention needs a Direction. Make one with Direction.from_array(vector, layer).")
        if not abs(np.linalg.norm(self.direction.vector) - 1) < 1e-3:
            raise ForeknowError("A direction's vector must have a length of 1. Make it with Direction.from_array.")
        if self.mode not in MODES:
            raise ForeknowError(f"Unknown mode {self.mode!r}. {suggest(str(self.mode), MODES)}")
        if self.dose is None and self.mode in ("add", "clamp"):
            raise ForeknowError(f"The mode {self.mode} needs a dose, such as dose=4.")
        if self.dose is not None and not are_numbers(self.dose):
            raise ForeknowError(f"A dose is a finite number, or a list of one for each prompt, not {self.dose!r:.60}.")
        if self.mode in ("ablate", "patch") and self.dose is not None and as_array(self.dose).any():
            raise ForeknowError(f"The mode {self.mode} takes no dose. Leave it out, or use the mode add or clamp.")
        if (self.source is None) == (self.mode == "patch"):
            raise ForeknowError("The mode patch needs activations as its `source`, and no other mode takes them.")
        if self.source is not None and not are_numbers(self.source):
            raise ForeknowError("A patch's source must be an array of finite numbers, such as `capture` gives.")
        object.__setattr__(self, "positions", checked_position(self.positions))
        band = [self.direction.layer] if self.layers is None else self.layers
        object.__setattr__(self, "layers", whole_numbers(band))
        if len(set(self.band)) < len(self.band):
            raise ForeknowError(f"The band {list(self.band)} names a layer twice. Name each once.")

    @property
    def band(self) -> tuple[int, ...]:
        """The layers that are changed."""
        return tuple(self.layers or ())

    def edits(self, n_prompts: int) -> list[Edits]:
        """Return the edits that an engine applies: one for each layer of the band."""
        amounts = self._amounts(n_prompts)
        units, replaces = self.direction.vector[None], self.mode != "add"
        return [
            Edits(layer, units, amounts[:, [index]], replaces, self.positions, self.direction.site)
            for index, layer in enumerate(self.band)
        ]

    def _amounts(self, n_prompts: int) -> np.ndarray:
        """Return what is added to the projection, or what it is set to, as (prompts, layers)."""
        shape = (n_prompts, len(self.band))
        if self.mode == "ablate":
            return np.zeros(shape)
        if self.mode == "patch":
            return np.broadcast_to(self._projected_source(*shape), shape)
        doses = as_array(self.dose).astype(float)
        if doses.shape not in ((), (n_prompts,)):
            raise ForeknowError(f"Give one dose, or one for each of the {n_prompts} prompts, not {doses.shape}.")
        return np.broadcast_to(doses.reshape(-1, 1) * self.direction.spread, shape)

    def _projected_source(self, n_prompts: int, n_layers: int) -> np.ndarray:
        source, width = as_array(self.source), len(self.direction.vector)
        held = origin_of(self.source).layers
        if source.ndim == 3 and source.shape[1] == len(held) and set(self.band) <= set(held):
            source = source[:, [held.index(layer) for layer in self.band]]
        allowed = [(width,), (n_prompts, width), (n_prompts, n_layers, width)]
        if source.shape not in allowed:
            raise ForeknowError(f"A patch's source must be {' or '.join(map(str, allowed))}, not {source.shape}.")
        projections = source @ self.direction.vector
        return projections if source.ndim == 3 else projections.reshape(-1, 1)


def edits_of(interventions: Sequence[Intervention], n_prompts: int) -> tuple[Edits, ...]:
    """Return the edits of interventions that apply together, in their order."""
    return tuple(edit for intervention in interventions for edit in intervention.edits(n_prompts))


def side_by_side(cells: Sequence[Intervention], n_prompts: int) -> list[Edits]:
    """Lay out alternative interventions as the cells of one grid. They may differ in direction and dose."""
    places = {(cell.band, cell.positions, cell.direction.site, cell.mode == "add") for cell in cells}
    if len(places) != 1:
        raise ForeknowError("Interventions that are compared in one call must share their layers, site and positions.")
    joined = []
    for at_one_layer in zip(*(cell.edits(n_prompts) for cell in cells), strict=True):
        units = np.vstack([edit.units for edit in at_one_layer])
        amounts = np.hstack([edit.amounts for edit in at_one_layer])
        joined.append(replace(at_one_layer[0], units=units, amounts=amounts))
    return joined


def checked_position(position: Any) -> Position:
    """Return a position's name or index, and refuse anything else."""
    if isinstance(position, Integral):
        return int(position)
    names = (*POSITIONS, REPLY)
    if position not in names:
        raise ForeknowError(f"Unknown position {position!r}. {suggest(str(position), names)} Or give an index.")
    return str(position)


def are_numbers(values: Any) -> bool:
    """Tell whether these values make an array of finite numbers."""
    try:
        array = as_array(values)
    except ValueError:
        return False
    return array.dtype.kind in "biuf" and bool(np.isfinite(array).all())


def whole_numbers(layers: Any) -> tuple[int, ...]:
    """Return one layer or several as a tuple of plain numbers."""
    listed = np.atleast_1d(layers).tolist()
    if not listed or not all(isinstance(layer, Integral) for layer in listed):
        raise ForeknowError(f"Give one or more layers as whole numbers, such as [15] or range(12, 20), not {layers!r}.")
    return tuple(listed)
