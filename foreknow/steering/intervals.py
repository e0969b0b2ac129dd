"""95% intervals that hold for many estimates at once, from random flips of the signs of their error terms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from foreknow.metrics.effects import ALPHA
from foreknow.metrics.results import Estimate

PerCell = Float[np.ndarray, "*cells"]
"""An array with one number for each of the estimates."""


class ErrorTerms(NamedTuple):
    """One source of error, split into a term for each independent unit, such as a group.

    The squares of the terms add up to the variance that this source gives to each estimate.
    """

    terms: Float[np.ndarray, "units ..."]
    freedom: float | PerCell
    """The degrees of freedom with which that variance is estimated."""


class Intervals(NamedTuple):
    """Estimates, each with the two limits of its interval."""

    value: PerCell
    lower: PerCell
    upper: PerCell

    def at(self, index: tuple[int, ...]) -> Estimate:
        """Return one cell as an `Estimate`."""
        return Estimate(self.value[index], (self.lower[index], self.upper[index]))


def terms_of_a_mean(values: Float[np.ndarray, "rows ..."], units: Int[np.ndarray, " rows"], n_units: int) -> ErrorTerms:
    """Return the error terms of the mean over rows. Rows that are not independent share a number in `units`."""
    terms = np.zeros((n_units, *values.shape[1:]))
    np.add.at(terms, units, (values - values.mean(axis=0)) / len(values))
    count = max(len(np.unique(units)), 2)
    return ErrorTerms(terms * np.sqrt(count / (count - 1)), count - 1)


def side_by_side(sources: Sequence[ErrorTerms]) -> ErrorTerms:
    """Stack the error terms of several sets of estimates that share one source of error.

    The sets lie along a new axis, just after that of the units.
    """
    freedom = [np.broadcast_to(source.freedom, source.terms.shape[1:]) for source in sources]
    return ErrorTerms(np.stack([source.terms for source in sources], axis=1), np.stack(freedom))


def simultaneous_intervals(estimates: PerCell, sources: Sequence[ErrorTerms], flips: int, seed: int) -> Intervals:
    """Return intervals that all cover their true values together, 95 times in 100.

    Each flip gives every unit a random sign, adds up the terms, and notes the largest standardised sum over the
    cells. The 95th percentile of those is the number of standard errors in half an interval. Where a standard
    error rests on few units, that number is widened as Student's t widens the normal distribution.

    The signs come with normally distributed sizes. With many units that changes nothing. With few, as when four
    items succeed, bare signs cannot give a large sum, and the intervals then miss three times in ten.

    Args:
        estimates: The values, in any shape.
        sources: Independent sources of their error.
        flips: How many random sign flips to draw.
        seed: Fixes the flips.
    """
    terms = np.concatenate([source.terms for source in sources]).reshape(-1, estimates.size)
    errors = np.linalg.norm(terms, axis=0)
    signs = np.random.default_rng(seed).standard_normal((flips, len(terms)))
    largest = np.abs(signs @ (terms / np.where(errors > 0, errors, 1))).max(axis=1)
    tail = min(scipy.stats.norm.sf(np.quantile(largest, 1 - ALPHA)), ALPHA / 2)
    half_widths = scipy.stats.t.isf(tail, _joint_freedom(sources)) * errors.reshape(estimates.shape)
    return Intervals(estimates, estimates - half_widths, estimates + half_widths)


def _joint_freedom(sources: Sequence[ErrorTerms]) -> PerCell:
    """Return the Welch-Satterthwaite degrees of freedom of each cell's summed variance."""
    variances = [np.square(source.terms).sum(axis=0) for source in sources]
    total = np.sum(variances, axis=0)
    inverse = np.zeros(total.shape)
    for variance, source in zip(variances, sources, strict=True):
        inverse += np.square(variance / np.where(total > 0, total, 1)) / source.freedom
    return 1 / np.maximum(inverse, 1e-9)
