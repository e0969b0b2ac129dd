"""Paired differences with t intervals over groups, which hold even when the groups are few."""

import numpy as np

from foreknow.metrics.comparison import too_few
from foreknow.metrics.discrimination import Outcomes, Scores, perfect_ranking_interval, placements
from foreknow.metrics.results import Estimate


def mean_change(changes: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """Return the mean of one change per item, each between -1 and 1, with its interval.

    If all are equal, the interval comes from the rule of three, as a few items that agree prove little.
    """
    found = Estimate.mean(changes, groups)
    if found.value is None or found.interval is None or np.ptp(changes) > 1e-12:
        return found
    count = len(changes) if groups is None else len(np.unique(groups))
    margin = min(3 / count, 1)
    return Estimate(found.value, (found.value - margin, found.value + margin))


def auroc_terms(y: Outcomes, scores: Scores) -> np.ndarray:
    """Return one term for each item. Their mean is the AUROC, and it varies as a mean of them would."""
    of_successes, of_failures = placements(y, scores)
    auroc = of_successes.mean()
    terms = np.empty(len(y))
    terms[y] = auroc + (of_successes - auroc) / y.mean()
    terms[~y] = auroc + (of_failures - auroc) / (~y).mean()
    return terms


def grouped_auroc(y: Outcomes, scores: Scores, groups: np.ndarray, min_class: int) -> Estimate:
    """Return an AUROC whose interval treats the groups as the independent units."""
    if reason := too_few(y, np.arange(len(y)), min_class):
        return Estimate(None, reason=f"there are {reason}")
    terms = auroc_terms(y, scores)
    if interval := perfect_ranking_interval(terms.mean(), y, groups):
        return Estimate(terms.mean(), interval)
    return Estimate.mean(terms, groups).as_share()


def auroc_difference(
    first: tuple[Outcomes, Scores], second: tuple[Outcomes, Scores], groups: np.ndarray, min_class: int
) -> Estimate:
    """Subtract one AUROC from another on the same items, where the outcomes may differ as well as the scores."""
    for y, _ in (first, second):
        if reason := too_few(y, groups, min_class):
            return Estimate(None, reason=f"there are {reason}")
    return mean_change(auroc_terms(*first) - auroc_terms(*second), groups)
