"""The corrected angle between the success direction and one that is found on other items."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from foreknow.experiments.familiarity.result import Alignment
from foreknow.probes.agreement import SPLITS, corrected, random_half
from foreknow.records.direction import unit


class Labelled(NamedTuple):
    """Residuals at one layer, with their labels and groups."""

    x: Float[np.ndarray, "items width"]
    y: Bool[np.ndarray, " items"]
    groups: np.ndarray

    def take(self, rows: np.ndarray) -> "Labelled":
        return Labelled(self.x[rows], self.y[rows], self.groups[rows])


def alignment(success: Labelled, other: Labelled, seed: int) -> Alignment:
    """Of differences of means: a probe's weights also depend on the noise that it must cancel in its own data."""
    rng, by_split = np.random.default_rng(seed), []
    for _ in range(SPLITS):
        directions = np.array(_directions_of_halves(success, rng) + _directions_of_halves(other, rng))
        if len(directions) == 4:
            cosines = directions @ directions.T
            by_split.append((cosines[0, 1], cosines[2, 3], cosines[:2, 2:].mean()))
    within_success, within_other, across = np.mean(by_split or [(0, 0, 0)], axis=0).tolist()

    found = {"reliability_success": within_success, "reliability": within_other, "cosine_of_halves": across}
    if (cosine := corrected(across, within_success, within_other)) is None:
        reason = "a direction does not agree with itself across halves of the items"
        return Alignment(**found, corrected_cosine=None, reason=reason)
    return Alignment(**found, corrected_cosine=cosine)


def _directions_of_halves(data: Labelled, rng: np.random.Generator) -> list[np.ndarray]:
    """The difference of means in each of two random halves of the groups. A half with one label gives none."""
    in_first = random_half(data.groups, rng)
    directions = []
    for half in (data.take(in_first), data.take(~in_first)):
        if half.y.any() and not half.y.all():
            directions.append(unit(half.x[half.y].mean(axis=0) - half.x[~half.y].mean(axis=0)))
    return directions
