"""Ranking components by attribution patching, and testing the top ones for real on other prompts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from foreknow.activations import LogOdds, Model
from foreknow.activations.interventions import are_numbers, checked_position
from foreknow.activations.prompts import PromptLike
from foreknow.activations.requests import Position, require_replies
from foreknow.circuits.cases import Case, halves, pairs
from foreknow.circuits.components import Component, binary_labels, check_count, check_direction, one_for_each
from foreknow.circuits.result import Circuit, CircuitVerdict, Ranked
from foreknow.errors import ForeknowError, Undefined
from foreknow.metrics import Estimate
from foreknow.metrics.effects import FEWEST_CONTROLS, Effect, against_controls
from foreknow.progress import progress
from foreknow.records import Direction


def find_circuit(
    model: Model,
    prompts: Sequence[PromptLike],
    direction: Direction,
    y: ArrayLike | None = None,
    *,
    readout: LogOdds | None = None,
    dose: float = 1.0,
    positions: Position = "last",
    top: int = 5,
    controls: int = FEWEST_CONTROLS,
    groups: ArrayLike | None = None,
    topics: ArrayLike | None = None,
    seed: int = 0,
) -> Circuit:
    """Find the heads and MLPs that write a direction (give `y`) or that read it (give `readout`).

    Half of the prompts rank every component by attribution patching. On the other half, the top ones are really
    patched and ablated, beside random sets of as many other components.

    Args:
        model: A local model.
        prompts: Strings or lists of messages. Use others than those that the direction was fitted on.
        direction: Any direction of this model.
        y: One true or false for each prompt. The effect to explain is the projection's gap between them.
        readout: Such as `LogOdds("Yes", "No")`. The effect to explain is what adding the direction does to it.
        dose: With `readout`, how much of the direction is added, in units of its spread.
        positions: With `y`, the one token that is read. With `readout`, the tokens at which the direction is added.
        top: How many components are tested. At most a third of all the components are.
        controls: How many random sets they are compared with: 19 or more.
        groups: Prompts that are not independent share a value here.
        topics: With `y`, prompts are compared only within a topic.
        seed: Fixes the pairs, the halves and the random sets.
    """
    from foreknow.circuits.contrasts import Reading, Writing

    _check_arguments(y, readout, dose, top, controls)
    check_direction(model, direction)
    position, rng = checked_position(positions), np.random.default_rng(seed)
    queries = model.queries(prompts, [position], answered=True)
    require_replies(queries, [position])
    count = len(queries)
    group_of = np.arange(count) if groups is None else one_for_each("groups", groups, count)
    contrast: Reading | Writing
    if readout is None:
        topic_of = np.zeros(count) if topics is None else one_for_each("topics", topics, count)
        cases = pairs(binary_labels(y, count), group_of, topic_of, rng)
        contrast = Writing(model, queries, direction, position)
    else:
        cases = [Case((row,), group) for row, group in enumerate(group_of)]
        contrast = Reading(model, queries, direction, position, readout, dose)
    components = contrast.patcher.components
    if len(components) < 2:
        raise Undefined(f"Too few heads and MLPs follow layer {direction.layer} to compare. Use an earlier layer.")
    ranking, testing = halves(cases, rng)

    with model.engine.working():
        totals, estimates = zip(*_for_each("ranking", ranking, contrast.rank), strict=True)
        attributions = np.mean(estimates, axis=0)
        sign = 1 if np.mean(totals) >= 0 else -1
        order = np.argsort(-sign * attributions, kind="stable")
        ranked = [components[place] for place in order]
        size = min(top, max(1, len(ranked) // 3))
        sets = _sets_to_test(ranked, size, controls, rng)
        tested = _for_each("patching", testing, lambda rows: contrast.test(rows, sets))

    clusters = np.array([case.group for case in testing])
    total = Estimate.mean([case.total for case in tested], clusters)
    patched, ablated = np.array([case.patched for case in tested]), np.array([case.ablated for case in tested])
    patching = against_controls(patched[:, size], patched[:, size + 1 :], clusters)
    ablation = against_controls(ablated[:, size], ablated[:, size + 1 :], clusters)
    rows = []
    for place, component in enumerate(ranked):
        fields = component.fields()
        if place < size:
            fields["patched"] = Estimate.mean(patched[:, place], clusters)
            fields["ablated"] = Estimate.mean(ablated[:, place], clusters)
        rows.append(Ranked(**fields, attribution=attributions[order[place]]))
    return Circuit(
        verdict=verdict_of(total, patching, ablation, sign),
        role="writes" if readout is None else "reads",
        layer=direction.layer,
        top=[component.name for component in ranked[:size]],
        total=total,
        patching=patching,
        ablation=ablation,
        n_ranking=sum(len(case.rows) for case in ranking),
        n_testing=sum(len(case.rows) for case in testing),
        ranking=rows,
    )


def verdict_of(total: Estimate, patching: Effect, ablation: Effect, sign: int) -> CircuitVerdict:
    """Confirm a circuit if both tests beat the random sets, with the sign that the ranking half expected.

    A small model may have too few sets for a p of 0.05. All of them were then tried, and must all be beaten.
    """
    if not total.sign():
        return "no effect to explain"
    passed = []
    for test in (patching, ablation):
        beats_controls = test.exceeds_controls or not test.n_controls_as_large
        passed.append(beats_controls and test.effect.sign() == sign)
    return "confirmed" if all(passed) and total.sign() == sign else "not confirmed"


def _sets_to_test(ranked: list[Component], size: int, controls: int, rng: np.random.Generator) -> list[set[Component]]:
    """List each top component alone, then all of them together, and then distinct random sets of others."""
    top, others = ranked[:size], ranked[size:]
    sets = [*({component} for component in top), set(top)]
    if comb(len(others), size) <= controls:
        return sets + [set(chosen) for chosen in combinations(others, size)]
    drawn: list[set[Component]] = []
    while len(drawn) < controls:
        chosen = {others[place] for place in rng.choice(len(others), size, replace=False)}
        if chosen not in drawn:
            drawn.append(chosen)
    return sets + drawn


def _for_each(name: str, cases: Sequence[Case], work: Callable[[Sequence[int]], Any]) -> list[Any]:
    results = []
    with progress(name, len(cases)) as bar:
        for case in cases:
            results.append(work(case.rows))
            bar.update(1)
    return results


def _check_arguments(y: Any, readout: Any, dose: Any, top: Any, controls: Any) -> None:
    if (y is None) == (readout is None):
        raise ForeknowError("Give either `y`, for what writes the direction, or `readout`, for what reads it.")
    if readout is not None and not isinstance(readout, LogOdds):
        raise ForeknowError(f'`readout` must be a LogOdds, such as LogOdds("Yes", "No"), not {readout!r:.60}.')
    if not are_numbers(dose) or np.ndim(dose) or not dose:
        raise ForeknowError(f"`dose` must be one finite number other than 0, not {dose!r:.40}.")
    check_count("top", top)
    check_count("controls", controls, FEWEST_CONTROLS)
