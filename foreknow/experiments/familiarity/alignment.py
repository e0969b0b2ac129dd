"""The angle between two directions, corrected for the noise in each."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from foreknow.experiments.familiarity.result import Alignment
from foreknow.records.direction import unit

_SPLITS = 10
_LEAST_RELIABILITY = 0.1


class Labelled(NamedTuple):
    """Residuals at one layer, with their labels and groups."""

    x: Float[np.ndarray, "items width"]
    y: Bool[np.ndarray, " items"]
    groups: np.ndarray

    def take(self, rows: np.ndarray) -> "Labelled":
        return Labelled(self.x[rows], self.y[rows], self.groups[rows])


def alignment(success: Labelled, other: Labelled, seed: int) -> Alignment:
    """Noise pulls a cosine towards 0, so it is divided by how well each direction agrees with itself across halves.

    These are differences of means: a probe's weights also depend on the noise that it must cancel in its own data.
    """
    rng, by_split = np.random.default_rng(seed), []
    for _ in range(_SPLITS):
        directions = np.array(_directions_of_halves(success, rng) + _directions_of_halves(other, rng))
        if len(directions) == 4:
            cosines = directions @ directions.T
            by_split.append((cosines[0, 1], cosines[2, 3], cosines[:2, 2:].mean()))
    within_success, within_other, across = np.mean(by_split or [(0, 0, 0)], axis=0).tolist()

    found = {"reliability_success": within_success, "reliability": within_other, "cosine_of_halves": across}
    if min(within_success, within_other) < _LEAST_RELIABILITY:
        reason = "a direction does not agree with itself across halves of the items"
        return Alignment(**found, corrected_cosine=None, reason=reason)
    return Alignment(**found, corrected_cosine=np.clip(across / np.sqrt(within_success * within_other), -1, 1))


def _directions_of_halves(data: Labelled, rng: np.random.Generator) -> list[np.ndarray]:
    """The difference of means in each of two random halves of the groups. A half with one label gives none."""
    codes = np.unique(data.groups, return_inverse=True)[1]
    in_first = rng.permutation(codes.max() + 1)[codes] % 2 == 0
    directions = []
    for half in (data.take(in_first), data.take(~in_first)):
        if half.y.any() and not half.y.all():
            directions.append(unit(half.x[half.y].mean(axis=0) - half.x[~half.y].mean(axis=0)))
    return directions
