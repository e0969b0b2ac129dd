"""Runs the sweep on shuffled labels, to see what it scores when there is nothing to find."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from foreknow.config import ProbeConfig
from foreknow.metrics.discrimination import delong_variance
from foreknow.probes.layers import Sweep, sweep_on
from foreknow.probes.splits import Folds
from foreknow.progress import progress

SHUFFLES = 19
BEYOND_DOUBT = 6
"""Standard errors above chance past which the test is not worth nineteen more sweeps."""


def with_shuffles(
    y: np.ndarray, strata: np.ndarray, groups: np.ndarray, count: int, seed: int
) -> Float[np.ndarray, "items sets"]:
    """Return the labels as one column, followed by `count` columns that are shuffled within each stratum."""
    rng, codes = np.random.default_rng(seed), np.unique(groups, return_inverse=True)[1]
    return np.column_stack([y, *(shuffled_within(y, strata, codes, rng) for _ in range(count))]).astype(np.float32)


def shuffled_within(y: np.ndarray, strata: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle labels within each stratum. Groups move as blocks, so their labels stay as alike as they were."""
    shuffled = y.copy()
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        codes = np.unique(groups[rows], return_inverse=True)[1]
        moved = np.argsort(rng.permutation(codes.max() + 1)[codes], kind="stable")
        shuffled[rows[np.argsort(codes, kind="stable")]] = y[rows[moved]]
    return shuffled


def shuffled_aurocs(
    x: Any, folds: Folds, groups: np.ndarray, config: ProbeConfig, seed: int, count: int
) -> Iterator[float]:
    """Yield the AUROC of one repeat of the whole sweep, on labels that are shuffled within each fold."""
    rng = np.random.default_rng(seed)
    with progress("shuffled outcomes", count, unit="sweep") as bar:
        for _ in range(count):
            y = shuffled_within(folds.y, folds.index, groups, rng)
            yield sweep_on(x, Folds(y, folds.index), config).auroc
            bar.update()


def beats_shuffles(x: Any, sweep: Sweep, groups: np.ndarray, config: ProbeConfig, seed: int) -> bool | None:
    """Tell whether a sweep beats shuffled labels, by a permutation test at 5%. None if its AUROC leaves no doubt.

    With few items a cross-validated AUROC has heavier tails than its interval allows for.
    """
    folds = sweep.cross_fit.folds
    error = (delong_variance(folds.y, sweep.scores) * len(groups) / len(np.unique(groups))) ** 0.5
    if not error < sweep.auroc - 0.5 < BEYOND_DOUBT * error:
        return None
    return all(value < sweep.auroc for value in shuffled_aurocs(x, folds, groups, config, seed, SHUFFLES))
