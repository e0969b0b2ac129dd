"""The cluster bootstrap: whole groups are drawn, so repeated samples do not count as new evidence."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from foreknow.errors import Undefined

DRAWS = 2000


def resample(
    statistic: Callable[[Float[np.ndarray, "draws items"]], np.ndarray], groups: np.ndarray, seed: int
) -> np.ndarray:
    """`statistic` of each draw's item weights. The same groups and seed give the same draws."""
    names, index = np.unique(groups, return_inverse=True)
    rng = np.random.default_rng(seed)
    step = max(1, 1_000_000 // len(index))
    values = []
    for start in range(0, DRAWS, step):
        picks = rng.integers(len(names), size=(min(step, DRAWS - start), len(names)))
        cells = picks + len(names) * np.arange(len(picks))[:, None]
        counts = np.bincount(cells.ravel(), minlength=picks.size).reshape(picks.shape)
        values.append(statistic(counts[:, index].astype(float)))
    return np.concatenate(values)


def percentile_interval(draws: np.ndarray) -> list[float]:
    """The central 95% of the draws in which the statistic was defined."""
    defined = draws[~np.isnan(draws)]
    if len(defined) < len(draws) / 2:
        raise Undefined("most bootstrap draws held only successes or only failures")
    return np.percentile(defined, [2.5, 97.5]).tolist()


def mean_interval(values: np.ndarray, groups: np.ndarray, seed: int) -> list[float]:
    return percentile_interval(resample(lambda w: w @ values / w.sum(axis=1), groups, seed))
