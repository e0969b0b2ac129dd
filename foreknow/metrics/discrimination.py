"""Discrimination: how well scores rank successes above failures."""

import numpy as np
import scipy
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from foreknow.errors import Undefined
from foreknow.metrics.bootstrap import MANY_ROWS, resample, resample_sums
from foreknow.metrics.intervals import clopper_pearson

Outcomes = Bool[np.ndarray, " items"]
Scores = Float[np.ndarray, " items"]


def as_outcomes(y: ArrayLike) -> Outcomes:
    """Check that outcomes are a flat list of true and false, and return them as an array."""
    values = np.asarray(y)
    if values.ndim != 1 or not np.isin(values, (0, 1)).all():
        raise Undefined("Outcomes must be a flat list of True/False or 1/0. Drop the items that have none.")
    return values.astype(bool)


def auroc(y: ArrayLike, scores: ArrayLike) -> float:
    """Return the AUROC: the chance that a success outscores a failure, with ties counting half.

    Raises Undefined if a score is missing, or if there are only successes or only failures.

    Args:
        y: Whether each item succeeded.
        scores: A score for each item, higher where success is expected.
    """
    values = np.asarray(scores, dtype=float)
    outcomes = as_outcomes(y)
    if values.shape != outcomes.shape or np.isnan(values).any():
        raise Undefined("AUROC needs one score per outcome. Drop the items whose score is missing.")
    return float(placements(outcomes, values)[0].mean())


def placements(y: Outcomes, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Return DeLong's placement values, for the successes and then for the failures.

    An item's value is the share of the other class against which it is ranked rightly. The mean of
    either array is the AUROC.
    """
    m, n = int(y.sum()), int((~y).sum())
    if not m or not n:
        raise Undefined(f"AUROC needs both successes and failures; there are {m} and {n}")
    ranks = scipy.stats.rankdata(scores)
    return (ranks[y] - scipy.stats.rankdata(scores[y])) / n, 1 - (ranks[~y] - scipy.stats.rankdata(scores[~y])) / m


def delong_variance(y: Outcomes, scores: Scores, minus: Scores | None = None) -> float:
    """Return the variance of an AUROC, or of its paired difference from the AUROC of `minus`."""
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
    """Return the AUROC under each row of item weights, or NaN where no pair can be compared.

    Args:
        weights: How many times each item counts, with a row for each bootstrap draw.
        y: Whether each item succeeded.
        scores: A score for each item.
        strata: If given, only items that share a value here are compared.
    """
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


def auroc_draws(
    y: Outcomes, scores: Scores, groups: np.ndarray, seed: int, strata: np.ndarray | None = None
) -> Float[np.ndarray, " draws"]:
    """Return the AUROC, or the AUROC within strata, in each draw of the cluster bootstrap.

    Two forecasts get the same draws from the same groups and seed, so their differences are paired.
    With many rows the AUROC is linearised, as in DeLong's method, so that no draw needs a ranking.
    """
    if len(y) <= MANY_ROWS:
        return resample(lambda weights: weighted_auroc(weights, y, scores, strata), groups, seed)
    wins, pairs = _pairs_by_row(y, scores, np.zeros(len(y), int) if strata is None else strata)
    won, compared = resample_sums(np.c_[wins, pairs], groups, seed).T
    with np.errstate(invalid="ignore"):
        value = wins.sum() / pairs.sum()
        # Each pair is counted at both of its rows, so a row moves the AUROC twice as far as it moves this ratio.
        return np.clip(value + 2 * (won / compared - value), 0, 1)


def perfect_ranking_interval(
    value: float, y: Outcomes, groups: np.ndarray, strata: np.ndarray | None = None
) -> tuple[float, float] | None:
    """Return the interval of an AUROC of exactly 0 or 1, and None for any other.

    The bootstrap and DeLong's method give such an AUROC no width, however few the items are. This is the exact
    binomial interval for as many pairs of a success and a failure as can be formed without using a group twice.
    """
    if not np.isclose(value, (0, 1), rtol=0, atol=1e-12).any():
        return None
    strata = np.zeros(len(y), int) if strata is None else strata
    n_pairs = 0
    for stratum in np.unique(strata):
        n_pairs += min(len(np.unique(groups[(strata == stratum) & outcome])) for outcome in (y, ~y))
    low, high = clopper_pearson(round(value) * n_pairs, n_pairs)
    return low, high


def _pairs_by_row(y: Outcomes, scores: Scores, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count each row's rightly ordered pairs, and all its pairs, with the other class in its stratum."""
    levels = np.unique(scores, return_inverse=True)[1]
    span = levels.max() + 1
    start = np.unique(strata, return_inverse=True)[1] * span
    keys = start + levels
    wins, pairs = np.zeros(len(y)), np.zeros(len(y))
    for own, is_success in ((y, True), (~y, False)):
        others = np.sort(keys[~own])
        first, end = np.searchsorted(others, start[own]), np.searchsorted(others, start[own] + span)
        below = (np.searchsorted(others, keys[own]) + np.searchsorted(others, keys[own], "right")) / 2 - first
        pairs[own] = end - first
        wins[own] = below if is_success else end - first - below
    return wins, pairs


def _tied_blocks(y: Outcomes, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Return the sizes and success counts of the blocks of equal score, highest first."""
    _, block, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    return sizes, np.bincount(block, weights=y)


def average_precision(y: Outcomes, scores: Scores) -> float:
    """Return the area under the precision-recall curve, with success as the positive class."""
    from sklearn import metrics

    return float(metrics.average_precision_score(y, _ranks(scores)))


def roc_curve(y: Outcomes, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Return the false and true positive rates, from (0, 0) to (1, 1)."""
    from sklearn import metrics

    return metrics.roc_curve(y, _ranks(scores), drop_intermediate=False)[:2]


def _ranks(scores: Scores) -> np.ndarray:
    """Replace scores by their ranks, as scikit-learn refuses an infinite one such as log(0)."""
    return np.unique(scores, return_inverse=True)[1]


def risk_by_coverage(y: Outcomes, scores: Scores) -> Float[np.ndarray, " items"]:
    """Return the failure rate among the k highest scores, for each k from 1 to N.

    Items with equal scores each take the mean of their block.
    """
    sizes, hits = _tied_blocks(y, scores)
    return np.repeat(1 - hits / sizes, sizes).cumsum() / np.arange(1, len(y) + 1)
