"""The cluster bootstrap: whole groups are drawn, so repeated samples do not count as new evidence."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from foreknow.errors import Undefined

DRAWS = 2000
MANY_ROWS = 5000
"""Above this many rows, statistics are resampled through sums over blocks of rows, which is far quicker."""
_BLOCKS = 4000


def resample(
    statistic: Callable[[Float[np.ndarray, "draws items"]], np.ndarray], groups: np.ndarray, seed: int
) -> np.ndarray:
    """Compute a statistic in each draw of the cluster bootstrap.

    The same groups and seed give the same draws.

    Args:
        statistic: Gets a matrix that says how often each draw holds each item, and returns a value
            for each draw.
        groups: Items that share a value are drawn together.
        seed: Fixes the draws.
    """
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
    """Return the central 95% of the draws in which the statistic was defined."""
    defined = draws[~np.isnan(draws)]
    if len(defined) < len(draws) / 2:
        raise Undefined("most bootstrap draws held only successes or only failures")
    return np.percentile(defined, [2.5, 97.5]).tolist()


def resample_sums(terms: Float[np.ndarray, "items sums"], groups: np.ndarray, seed: int) -> np.ndarray:
    """Sum each column over each draw's rows, at a cost that does not grow with the rows.

    Groups are dealt at random into a few thousand blocks, and blocks are drawn. Blocks are as
    independent as groups are, so the sums vary as they would if groups were drawn.
    """
    index = np.unique(groups, return_inverse=True)[1]
    blocks = (np.random.default_rng(seed).permutation(index.max() + 1) % _BLOCKS)[index]
    by_block = np.column_stack([np.bincount(blocks, column) for column in terms.T])
    return resample(lambda weights: weights @ by_block, np.arange(len(by_block)), seed)


def mean_interval(values: np.ndarray, groups: np.ndarray, seed: int) -> list[float]:
    """Return the bootstrap's 95% interval for a mean."""
    if len(values) > MANY_ROWS:
        totals, counts = resample_sums(np.c_[values, np.ones(len(values))], groups, seed).T
        return percentile_interval(totals / counts)
    return percentile_interval(resample(lambda w: w @ values / w.sum(axis=1), groups, seed))
