"""The two effects that a circuit can explain: a gap in a projection, and what steering does to a decision.

Each is measured on cases. A case is a pair of prompts with opposite labels for the first, and one prompt for the
second.
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float

from foreknow.activations import LogOdds, Model
from foreknow.activations.requests import LASTING, Position, Query, Site
from foreknow.circuits.components import Component
from foreknow.circuits.passes import Patcher, Push, Trial
from foreknow.circuits.sublayers import comes_after, find_sublayers
from foreknow.errors import ForeknowError
from foreknow.records import Direction

Sets = Sequence[Collection[Component]]


class Tested(NamedTuple):
    """One case's whole effect, and how much of it each set of components gives and takes away."""

    total: float
    patched: Float[np.ndarray, " sets"]
    ablated: Float[np.ndarray, " sets"]


class Writing:
    """The gap in the projection between a prompt labelled true and one labelled false.

    Patching swaps components' outputs between the two. Ablation sets them, in both, to their mean over the cases
    that were ranked on.
    """

    def __init__(self, model: Model, queries: Sequence[Query], direction: Direction, position: Position) -> None:
        site = Site(direction.layer, direction.site)
        earlier = [sublayer for sublayer in find_sublayers(model.network) if not comes_after(sublayer.site, site)]
        self.patcher = Patcher(model, earlier, queries)
        vector = torch.tensor(direction.vector).float()
        self._trials = []
        for query in queries:
            start, end = query.span(position)
            if end - start != 1:
                raise ForeknowError(
                    f"Two prompts can swap outputs at one token only, and {position!r} is several. Use last, "
                    "question_end or an index. `decompose` takes any position."
                )
            self._trials.append(Trial(query, start, 1, lambda hidden: hidden[:, 0] @ vector.to(hidden), site))
        self._sums: dict[Site, torch.Tensor] = {}
        self._n_summed = 0

    def rank(self, case: Sequence[int]) -> tuple[float, Float[np.ndarray, " components"]]:
        """Return a case's whole effect and each component's attribution."""
        true, false = (self.patcher.record(self._trials[row], gradients=True) for row in case)
        for site in true.outputs:
            self._sums[site] = self._sums.get(site, 0) + true.outputs[site] + false.outputs[site]
        self._n_summed += 2
        raised, lowered = self.patcher.attribute(false, true.outputs), self.patcher.attribute(true, false.outputs)
        return true.value - false.value, (raised - lowered) / 2

    def test(self, case: Sequence[int], sets: Sets) -> Tested:
        """Patch and ablate each set of components in a case."""
        means = {site: total / self._n_summed for site, total in self._sums.items()}
        true_trial, false_trial = (self._trials[row] for row in case)
        true, false = self.patcher.record(true_trial), self.patcher.record(false_trial)
        false_patched, false_ablated = (self.patcher.replace(false_trial, sets, new) for new in (true.outputs, means))
        true_patched, true_ablated = (self.patcher.replace(true_trial, sets, new) for new in (false.outputs, means))
        total = true.value - false.value
        patched = ((false_patched - false.value) + (true.value - true_patched)) / 2
        return Tested(total, patched, total - (true_ablated - false_ablated))


class Reading:
    """What adding the direction does to a log-odds.

    Patching gives components, in the unsteered prompt, the outputs that they have under steering. Ablation holds
    them, in the steered prompt, at their unsteered outputs.
    """

    def __init__(
        self,
        model: Model,
        queries: Sequence[Query],
        direction: Direction,
        position: Position,
        readout: LogOdds,
        dose: float,
    ) -> None:
        site = Site(direction.layer, direction.site)
        later = [sublayer for sublayer in find_sublayers(model.network) if comes_after(sublayer.site, site)]
        reading = readout.reading(model, queries)
        self.patcher = Patcher(model, later, reading.queries)
        n_first = len(readout.tokens(model, queries)[0])
        completions = np.broadcast_to(reading.completions, (len(queries), len(reading.tokens)))
        self._trials, self._pushes = [], []
        for given, query, own in zip(queries, reading.queries, completions, strict=True):
            # A space that the readout has added to the prompt does not move the positions.
            start, end = (given if reading.appended else query).span(position)
            end = len(query.tokens) if position in LASTING else end
            metric = partial(_log_odds, reading.tokens, n_first, torch.tensor(own))
            self._trials.append(Trial(query, start, len(query.tokens) - start, metric))
            self._pushes.append(Push(site, direction.offset(dose), end - start))

    def rank(self, case: Sequence[int]) -> tuple[float, Float[np.ndarray, " components"]]:
        """Return a case's whole effect and each component's attribution."""
        trial, push = self._trials[case[0]], self._pushes[case[0]]
        unsteered, steered = self.patcher.record(trial, gradients=True), self.patcher.record(trial, push)
        return steered.value - unsteered.value, self.patcher.attribute(unsteered, steered.outputs)

    def test(self, case: Sequence[int], sets: Sets) -> Tested:
        """Patch and ablate each set of components in a case."""
        trial, push = self._trials[case[0]], self._pushes[case[0]]
        unsteered, steered = self.patcher.record(trial), self.patcher.record(trial, push)
        patched = self.patcher.replace(trial, sets, steered.outputs)
        ablated = self.patcher.replace(trial, sets, unsteered.outputs, push)
        return Tested(steered.value - unsteered.value, patched - unsteered.value, steered.value - ablated)


def _log_odds(tokens: list[int], n_first: int, completions: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    """Compute what `LogOdds` reads, in a form that has a gradient."""
    read = logits[:, tokens] + completions.to(logits)
    first, second = read[:, :n_first], read[:, n_first:]
    if len(tokens) == n_first:  # One word stands against all the other tokens.
        second = logits.index_fill(1, torch.tensor(tokens, device=logits.device), -torch.inf)
    return first.logsumexp(-1) - second.logsumexp(-1)
