"""Measures the cosine between the success direction and one found on other items, corrected for noise."""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool, Float

from foreknow.experiments.familiarity.result import Alignment
from foreknow.metrics import Estimate
from foreknow.probes.agreement import LEAST_RELIABILITY, SPLITS, random_half
from foreknow.records.direction import unit

_UNRELIABLE = Estimate(None, reason="a direction does not agree with itself across halves of the items")


class Labelled(NamedTuple):
    """Residuals at one layer, with their labels and groups."""

    x: Float[np.ndarray, "items width"]
    y: Bool[np.ndarray, " items"]
    groups: np.ndarray

    def take(self, rows: np.ndarray) -> "Labelled":
        """Return some of the rows."""
        return Labelled(self.x[rows], self.y[rows], self.groups[rows])


def alignment(success: Labelled, other: Labelled, seed: int) -> Alignment:
    """Measure how far two labellings point the same way, by comparing their differences of means.

    A probe's weights would not do, as they also depend on the noise that it must cancel in its own data.
    """
    rng, by_split = np.random.default_rng(seed), []
    for _ in range(SPLITS):
        directions = np.array(_directions_of_halves(success, rng) + _directions_of_halves(other, rng))
        if len(directions) == 4:
            cosines = directions @ directions.T
            by_split.append((cosines[0, 1], cosines[2, 3], cosines[:2, 2:].mean()))
    within_success, within_other, across = np.mean(by_split or [(0, 0, 0)], axis=0).tolist()

    found = {"reliability_success": within_success, "reliability": within_other, "cosine_of_halves": across}
    if min(within_success, within_other) < LEAST_RELIABILITY:
        return Alignment(**found, corrected_cosine=_UNRELIABLE)
    return Alignment(**found, corrected_cosine=_corrected_cosine(success, other))


def _corrected_cosine(first: Labelled, second: Labelled) -> Estimate:
    """Take the noise out of both lengths. The interval is a jackknife's, over the groups of both sets."""
    parts = [_parts_by_group(first), _parts_by_group(second)]
    means = [own.mean(axis=0) for own in parts]
    squares = [_squared_length(own.sum(axis=0), (own**2).sum(), len(own)) for own in parts]
    variance = 0.0
    for own, other_mean, other_square in zip(parts, means[::-1], squares[::-1], strict=True):
        count, own_squares = len(own), (own**2).sum(axis=1)
        sums_without = own.sum(axis=0) - own
        squares_without = _squared_length(sums_without, own_squares.sum() - own_squares, count - 1)
        if min(squares_without.min(), other_square) <= 0:
            return _UNRELIABLE
        cosines = sums_without @ other_mean / (count - 1) / np.sqrt(squares_without * other_square)
        variance += (count - 1) * cosines.var()
    cosine = means[0] @ means[1] / np.sqrt(squares[0] * squares[1])
    margin = scipy.stats.t.isf(0.025, min(map(len, parts)) - 1) * np.sqrt(variance)
    value, low, high = np.clip([cosine, cosine - margin, cosine + margin], -1, 1)
    return Estimate(value, (low, high))


def _parts_by_group(data: Labelled) -> Float[np.ndarray, "groups width"]:
    """Return a vector for each group. Their mean points along the difference of means."""
    x = np.asarray(data.x, dtype=float)
    names, codes = np.unique(data.groups, return_inverse=True)
    parts = np.zeros((len(names), x.shape[1]))
    np.add.at(parts, codes, (data.y - data.y.mean())[:, None] * (x - x.mean(axis=0)))
    return parts


def _squared_length(total: np.ndarray, own_squares: np.ndarray, count: int) -> np.ndarray:
    """Estimate the squared length of a mean from products of different groups, which share no noise."""
    return ((total**2).sum(axis=-1) - own_squares) / (count * (count - 1))


def _directions_of_halves(data: Labelled, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the difference of means in each of two random halves of the groups. A half with one label gives none."""
    in_first = random_half(data.groups, rng)
    directions = []
    for half in (data.take(in_first), data.take(~in_first)):
        if half.y.any() and not half.y.all():
            directions.append(unit(half.x[half.y].mean(axis=0) - half.x[~half.y].mean(axis=0)))
    return directions
