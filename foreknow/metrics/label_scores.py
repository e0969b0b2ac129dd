"""How well predictions recover a label: AUROC for classes, and rank correlation for numbers.

Each statistic is returned as one value per item. Their mean is the statistic, and their spread is
its sampling error to first order, as in DeLong's method. Intervals and paired differences follow.
"""

from typing import Literal

import numpy as np
import scipy

from foreknow.metrics.discrimination import placements
from foreknow.metrics.intervals import widened
from foreknow.metrics.results import Estimate

Kind = Literal["binary", "classes", "numeric"]


def chance_level(kind: Kind) -> float:
    """Return what the statistic comes to for predictions that know nothing."""
    return 0.0 if kind == "numeric" else 0.5


def shares(kind: Kind, y: np.ndarray, scores: np.ndarray, topics: np.ndarray | None = None) -> np.ndarray | None:
    """Return each item's share in the statistic, or None where the statistic is undefined.

    Args:
        kind: `binary` gives the AUROC, `classes` the mean AUROC of each class against the rest,
            and `numeric` Spearman's correlation.
        y: The labels. Classes are numbered from 0.
        scores: One per item, or for `classes` one per item and class.
        topics: If given, only items of one topic are compared with each other.
    """
    strata = np.zeros(len(y), int) if topics is None else np.unique(topics, return_inverse=True)[1]
    if kind == "numeric":
        return _rank_correlation(y, scores, strata)
    if kind == "binary":
        return _auroc(y, scores, strata)
    by_class = [_auroc(y == code, own, strata) for code, own in enumerate(scores.T)]
    defined = [own for own in by_class if own is not None]
    return np.mean(defined, axis=0) if defined else None


def estimate(values: np.ndarray | None, groups: np.ndarray, level: float, inflation: float = 1.0) -> Estimate:
    """Turn the shares of a cross-validated statistic into its value and its 95% interval.

    Folds train on each other, which doubles the variance where there is no signal. As in the main
    job, the variance is doubled within three standard errors of `level`, and less beyond that.
    """
    if values is None:
        return Estimate(None, reason="the label does not vary among the items that are compared")
    plain = Estimate.mean(values, groups)
    if plain.value is None or plain.interval is None:
        return plain
    least = 1 + 9 / max(9, standard_errors(plain, level) ** 2)
    low, high = widened(plain.interval, plain.value, max(inflation, least))
    return Estimate(plain.value, (max(low, 2 * level - 1), min(high, 1)))


def standard_errors(found: Estimate, level: float) -> float:
    """Return how many standard errors an estimate lies above a level."""
    assert found.value is not None and found.interval is not None
    return (found.value - level) / max((found.value - found.interval[0]) / 1.96, 1e-12)


def _auroc(y: np.ndarray, scores: np.ndarray, strata: np.ndarray) -> np.ndarray | None:
    wins, pairs = np.zeros(len(y)), np.zeros(len(y))
    for stratum in np.unique(strata):
        inside = strata == stratum
        positive, negative = inside & y, inside & ~y
        if positive.any() and negative.any():
            wins[positive], wins[negative] = placements(y[inside], scores[inside])
            pairs[positive], pairs[negative] = negative.sum(), positive.sum()
    if not pairs.any():
        return None
    value = np.average(wins, weights=pairs)
    # Each pair is counted at both of its items, hence the 2.
    return value + 2 * (wins - value) * pairs / pairs.mean()


def _rank_correlation(y: np.ndarray, scores: np.ndarray, strata: np.ndarray) -> np.ndarray | None:
    centred = []
    for values in (y, scores):
        ranks = scipy.stats.rankdata(values)
        centred.append(ranks - (np.bincount(strata, ranks) / np.bincount(strata))[strata])
    if centred[0].std() < 1e-9:
        return None
    if centred[1].std() < 1e-9:
        return np.zeros(len(y))
    labels, predictions = (own / own.std() for own in centred)
    value = np.mean(labels * predictions)
    return value + labels * predictions - value * (labels**2 + predictions**2) / 2
