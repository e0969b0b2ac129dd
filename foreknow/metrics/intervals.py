"""95% intervals that need no resampling."""

from collections.abc import Sequence

import numpy as np
import scipy


def clopper_pearson(hits: float, n: float) -> list[float]:
    """Return the exact binomial interval for a share of `hits` in `n`."""
    low = scipy.stats.beta.ppf(0.025, hits, n - hits + 1) if hits > 0 else 0
    high = scipy.stats.beta.ppf(0.975, hits + 1, n - hits) if hits < n else 1
    return [float(low), float(high)]


def t_interval(values: np.ndarray, groups: np.ndarray) -> list[float]:
    """Return the t interval of a mean, with errors clustered by group.

    Unlike a percentile bootstrap, it holds for a few dozen items.
    """
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], values - values.mean())
    count = max(len(sums), 2)
    half = scipy.stats.t.ppf(0.975, count - 1) * np.sqrt((sums**2).sum() * count / (count - 1)) / len(values)
    return [float(values.mean() - half), float(values.mean() + half)]


def widened(interval: Sequence[float] | np.ndarray, value: float, inflation: float) -> list[float]:
    """Return the interval round `value` as it would be with its variance multiplied by `inflation`."""
    return [float(value + (bound - value) * inflation**0.5) for bound in interval]
