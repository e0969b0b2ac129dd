"""How well scores rank successes above failures."""

import numpy as np
import scipy
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from foreknow.errors import Undefined

Outcomes = Bool[np.ndarray, " items"]
Scores = Float[np.ndarray, " items"]


def as_outcomes(y: ArrayLike) -> Outcomes:
    values = np.asarray(y)
    if values.ndim != 1 or not np.isin(values, (0, 1)).all():
        raise Undefined("Outcomes must be a flat list of True/False or 1/0. Drop the items that have none.")
    return values.astype(bool)


def auroc(y: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a success outscores a failure, with ties counting half."""
    values = np.asarray(scores, dtype=float)
    outcomes = as_outcomes(y)
    if values.shape != outcomes.shape or np.isnan(values).any():
        raise Undefined("AUROC needs one score per outcome. Drop the items whose score is missing.")
    return float(placements(outcomes, values)[0].mean())


def placements(y: Outcomes, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """DeLong's components for the successes and the failures. Each has the AUROC as its mean."""
    m, n = int(y.sum()), int((~y).sum())
    if not m or not n:
        raise Undefined(f"AUROC needs both successes and failures; there are {m} and {n}")
    ranks = scipy.stats.rankdata(scores)
    return (ranks[y] - scipy.stats.rankdata(scores[y])) / n, 1 - (ranks[~y] - scipy.stats.rankdata(scores[~y])) / m


def delong_variance(y: Outcomes, scores: Scores, minus: Scores | None = None) -> float:
    """The variance of an AUROC, or of its paired difference from the AUROC of `minus`."""
    v, w = placements(y, scores)
    if min(len(v), len(w)) < 2:
        raise Undefined("an interval needs at least two successes and two failures")
    if minus is not None:
        other_v, other_w = placements(y, minus)
        v, w = v - other_v, w - other_w
    return float(v.var(ddof=1) / len(v) + w.var(ddof=1) / len(w))


def weighted_auroc(
    weights: Float[np.ndarray, "draws items"], y: Outcomes, scores: Scores, strata: np.ndarray | None = None
) -> Float[np.ndarray, " draws"]:
    """AUROC with each item counted `weights` times, over pairs from one stratum. NaN without a pair."""
    strata = np.zeros(len(y), int) if strata is None else strata
    order = np.lexsort((scores, strata))
    y, scores, strata, weights = y[order], scores[order], strata[order], weights[:, order]
    new_stratum = np.r_[True, strata[1:] != strata[:-1]]
    ties = np.flatnonzero(new_stratum | np.r_[True, scores[1:] != scores[:-1]])
    good = np.add.reduceat(weights * y, ties, axis=1)
    bad = np.add.reduceat(weights * ~y, ties, axis=1)
    starts = np.flatnonzero(new_stratum[ties])
    below = bad.cumsum(axis=1) - bad
    below -= below[:, starts][:, new_stratum[ties].cumsum() - 1]
    pairs = (np.add.reduceat(good, starts, axis=1) * np.add.reduceat(bad, starts, axis=1)).sum(axis=1)
    with np.errstate(invalid="ignore"):
        return (good * (below + bad / 2)).sum(axis=1) / pairs


def _tied_blocks(y: Outcomes, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Sizes and success counts of the blocks of equal score, highest first."""
    _, block, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    return sizes, np.bincount(block, weights=y)


def average_precision(y: Outcomes, scores: Scores) -> float:
    sizes, hits = _tied_blocks(y, scores)
    return float((hits / hits.sum() * hits.cumsum() / sizes.cumsum()).sum())


def roc_curve(y: Outcomes, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates, from (0, 0) to (1, 1)."""
    sizes, hits = _tied_blocks(y, scores)
    return np.r_[0, (sizes - hits).cumsum()] / (~y).sum(), np.r_[0, hits.cumsum()] / y.sum()


def risk_by_coverage(y: Outcomes, scores: Scores) -> Float[np.ndarray, " items"]:
    """The failure rate among the k highest scores, for k = 1..N. Ties take their block's mean."""
    sizes, hits = _tied_blocks(y, scores)
    return np.repeat(1 - hits / sizes, sizes).cumsum() / np.arange(1, len(y) + 1)
