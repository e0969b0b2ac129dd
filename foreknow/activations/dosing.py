"""Steers along a direction at a range of doses, beside control directions that move the activations as far."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from foreknow.activations.interventions import Intervention, are_numbers
from foreknow.activations.model import Model
from foreknow.activations.prompts import PromptLike, as_list
from foreknow.activations.readouts import Measured, NextToken, Reading
from foreknow.activations.requests import Position, Query
from foreknow.errors import ForeknowError, suggest
from foreknow.metrics.effects import Effect, against_controls, slopes
from foreknow.progress import progress
from foreknow.records import Direction
from foreknow.records.arrays import as_array
from foreknow.records.direction import random_units
from foreknow.records.display import Displayed

Readout = NextToken | Callable[[Model, Sequence[Any], list[Intervention]], ArrayLike]


@dataclass(frozen=True, eq=False)
class DoseResponse(Displayed):
    """The result of `dose_response`: a readout for each prompt, direction and dose.

    Along the second axis of its arrays come the named directions, and then the controls.
    """

    names: tuple[str, ...]
    doses: tuple[float, ...]
    values: Float[np.ndarray, "prompts directions doses"]
    chosen: Bool[np.ndarray, "prompts directions doses"] | None
    """For `LogOdds`, whether the likeliest reply begins with the first word."""
    valid: Bool[np.ndarray, "prompts directions doses"] | None
    """Whether the likeliest reply begins with any of the readout's words, where it has several."""
    groups: np.ndarray

    def __repr__(self) -> str:
        if len(self.values) < 2:
            return f"DoseResponse(names={self.names}, doses={self.doses}, 1 prompt)"
        return "\n".join(f"{name}: {self.effect(name)}" for name in self.names)

    @property
    def slopes(self) -> Float[np.ndarray, "prompts directions"]:
        """The least-squares change in the readout per unit of dose."""
        return slopes(self.values, self.doses)

    @property
    def control_curves(self) -> Float[np.ndarray, "controls doses"]:
        """The mean readout at each dose, for each control."""
        return self.values[:, len(self.names) :].mean(axis=0)

    def curve(self, name: str | None = None) -> Float[np.ndarray, " doses"]:
        """Return the mean readout at each dose, for a named direction. By default the first."""
        return self.values[:, self._index(name)].mean(axis=0)

    def effect(self, name: str | None = None) -> Effect:
        """Return a named direction's mean slope, with its 95% interval and its rank among the controls' slopes."""
        if len(np.unique(self.groups)) < 2:
            raise ForeknowError("An effect's interval needs two or more prompts, in different groups. Add some.")
        every = self.slopes
        return against_controls(every[:, self._index(name)], every[:, len(self.names) :], self.groups)

    def _index(self, name: str | None) -> int:
        if name is not None and name not in self.names:
            raise ForeknowError(f"No direction is called {name!r}. {suggest(name, self.names)}")
        return 0 if name is None else self.names.index(name)


def dose_response(
    model: Model,
    prompts: Sequence[PromptLike],
    directions: Direction | Mapping[str, Direction],
    *,
    readout: Readout,
    doses: Sequence[float] = (-4.0, -2.0, 0.0, 2.0, 4.0),
    controls: int | Sequence[Direction] = 20,
    positions: Position = "last",
    layers: Sequence[int] | None = None,
    mode: Literal["add", "clamp"] = "add",
    groups: ArrayLike | None = None,
    seed: int = 0,
) -> DoseResponse:
    """Steer along each direction at each dose, and along the controls, and measure a readout.

    Args:
        model: The model to steer.
        prompts: Strings or lists of messages. Use others than those that gave the direction.
        directions: One, or several by name, at one layer and site. All are dosed in the first one's
            `spread`, as are the controls, so that all move the activations equally far.
        readout: `LogOdds`, `Expectation` or `Divergence`; or a function of `(model, prompts, interventions)`
            that gives one number for each prompt, and is called once for each direction and dose.
        doses: Two or more.
        controls: How many random directions; or your own, such as some found with shuffled labels. A p-value
            of 0.05 needs 19.
        positions, layers, mode: As for `Intervention`.
        groups: Prompts that are not independent share a value here. It widens the intervals.
        seed: Fixes the random directions.
    """
    named = _named(directions)
    listed = as_list(prompts)
    levels = tuple(map(float, doses)) if are_numbers(doses) and np.ndim(doses) == 1 else ()
    if len(levels) < 2 or len(set(levels)) < len(levels):
        raise ForeknowError(f"Give two or more different doses, such as [-4, 0, 4], not {doses!r:.80}.")
    if mode not in ("add", "clamp"):
        raise ForeknowError(f"The mode must be add or clamp, not {mode!r}. A clamp at a dose of 0 is an ablation.")
    every = _with_checked_controls(list(named.values()), controls, seed)
    labels = np.arange(len(listed)) if groups is None else np.asarray(groups)
    if labels.shape != (len(listed),):
        raise ForeknowError(f"There are {len(listed)} prompts but {labels.size} groups. Give one group per prompt.")

    first = Intervention(next(iter(named.values())), 1.0, mode, positions, layers)
    model.check([replace(first, direction=direction) for direction in every])
    if isinstance(readout, NextToken):
        reading = readout.reading(model, model.queries(listed, [first.positions]))
        queries, position = _within_the_prompts(reading, first.positions)
        cells, layout = _cells(replace(first, positions=position), every, levels)
        grid = model.next_tokens(queries, cells, reading.tokens, reading.divergence)
        measured = reading.read(grid.take(layout))
    else:
        cells, layout = _cells(first, every, levels)
        measured = Measured(_cell_by_cell(model, listed, cells, readout)[:, layout])
    return DoseResponse(tuple(named), levels, measured.values, measured.chosen, measured.valid, labels)


def with_controls(directions: Sequence[Direction], controls: int, seed: int) -> list[Direction]:
    """Return the directions and then some random ones, all in the first one's unit of dose."""
    first = directions[0]
    random = [replace(first, vector=vector) for vector in random_units(controls, len(first.vector), seed)]
    return [*(replace(direction, spread=first.spread) for direction in directions), *random]


def _with_checked_controls(directions: list[Direction], controls: Any, seed: int) -> list[Direction]:
    if isinstance(controls, Integral) and int(controls) >= 0:
        every = with_controls(directions, int(controls), seed)
    elif isinstance(controls, Sequence) and all(isinstance(control, Direction) for control in controls):
        every = with_controls([*directions, *controls], 0, seed)
    else:
        raise ForeknowError(
            f"`controls` is how many random directions to use, or a list of your own, not {controls!r:.60}."
        )
    if len({(direction.layer, direction.site) for direction in every}) > 1:
        raise ForeknowError("Directions and their controls must share a layer and a site. Make a call for each layer.")
    return every


def _named(directions: Any) -> dict[str, Direction]:
    named = dict(directions) if isinstance(directions, Mapping) else {"direction": directions}
    if not named or not all(isinstance(direction, Direction) for direction in named.values()):
        raise ForeknowError('Give a Direction, or several by name, such as {"mine": direction}.')
    return named


def _cells(
    first: Intervention, directions: Sequence[Direction], doses: Sequence[float]
) -> tuple[list[Intervention], np.ndarray]:
    """Return an intervention for each direction and dose, and a (directions, doses) array of indices into that list.

    Adding a dose of 0 is the same for every direction, so they share one entry for it.
    """
    cells = [replace(first, dose=0.0)] if first.mode == "add" and 0 in doses else []
    layout = np.zeros((len(directions), len(doses)), int)
    for row, direction in enumerate(directions):
        for column, dose in enumerate(doses):
            if dose or first.mode != "add":
                layout[row, column] = len(cells)
                cells.append(replace(first, direction=direction, dose=dose))
    return cells, layout


def _within_the_prompts(reading: Reading, position: Position) -> tuple[Sequence[Query], Position]:
    """Keep a position on the same tokens when the start of the reply has joined the prompts."""
    if not reading.appended or position == "all":
        return reading.queries, position
    if position == "last" or isinstance(position, int):
        index = -1 if isinstance(position, str) else position
        return reading.queries, index - reading.appended if index < 0 else index
    queries = []
    for query in reading.queries:
        length = len(query.tokens) - reading.appended
        start, end = query.question or (0, length)
        queries.append(replace(query, question=(start, length if position == "from_question" else end)))
    return queries, "question" if position == "from_question" else position


def _cell_by_cell(
    model: Model, prompts: Sequence[Any], cells: Sequence[Intervention], readout: Any
) -> Float[np.ndarray, "prompts cells"]:
    if not callable(readout) or isinstance(readout, type):
        raise ForeknowError(
            'The readout must be like LogOdds("Yes", "No") or Divergence(), or a function. See the manual.'
        )
    columns = []
    with progress("doses", len(cells), unit="cell") as bar:
        for cell in cells:
            values = readout(model, prompts, [cell])
            if not are_numbers(values) or as_array(values).shape != (len(prompts),):
                raise ForeknowError(
                    f"The readout must give one finite number for each of the {len(prompts)} prompts. At a dose "
                    f"of {cell.dose!r} it gave {values!r:.80}."
                )
            columns.append(as_array(values).astype(float))
            bar.update()
    return np.stack(columns, axis=1)
