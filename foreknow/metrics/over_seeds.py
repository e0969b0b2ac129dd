"""The mean AUROC over several seeds, whose attempts may be at the same items.

Each seed's scores are ranked only against each other, since each seed has a probe of its own. The interval comes
from how much each attempt moves its seed's AUROC (DeLong's components). These are summed within each group of
items across all the seeds, so an item that every seed drew counts as evidence once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from foreknow.errors import Undefined
from foreknow.metrics.discrimination import Outcomes, Scores, placements
from foreknow.metrics.results import Estimate


class SeedFigure(NamedTuple):
    """One seed's figure, and how it depends on that seed's attempts."""

    value: float
    influence: Float[np.ndarray, " attempts"]
    """How far each attempt moves the value. Their squares add up to its variance, if attempts are independent."""
    groups: np.ndarray
    """Each attempt's group, named alike in every seed."""
    outcomes: Outcomes | None = None
    """Each attempt's outcome, if the figure is an AUROC. The rarer outcome's groups limit the degrees of freedom."""


def seed_mean(values: np.ndarray, groups: np.ndarray) -> SeedFigure:
    """Return the mean of one value per attempt, such as the accuracy, with each attempt's influence on it."""
    return SeedFigure(float(values.mean()), (values - values.mean()) / len(values), groups)


def seed_auroc(
    y: Outcomes,
    scores: Scores,
    groups: np.ndarray,
    *,
    minus: Scores | None = None,
    topics: np.ndarray | None = None,
    inflation: float = 1.0,
) -> SeedFigure:
    """Return one seed's AUROC on the attempts that have a score, with each attempt's influence on it.

    Args:
        y, scores, groups: One entry for each attempt. A missing score is NaN.
        minus: The scores of another forecast, for the paired difference from its AUROC.
        topics: If given, only attempts of one topic are compared.
        inflation: The factor by which cross-validation adds to the variance.
    """
    scored = ~np.isnan(scores) if minus is None else ~np.isnan(scores) & ~np.isnan(minus)
    strata = np.zeros(scored.sum()) if topics is None else topics[scored]
    value, influence = _auroc(y[scored], scores[scored], strata)
    if minus is not None:
        other_value, other_influence = _auroc(y[scored], minus[scored], strata)
        value, influence = value - other_value, influence - other_influence
    return SeedFigure(value, influence * inflation**0.5, groups[scored], y[scored])


def mean_over_seeds(figures: Sequence[SeedFigure]) -> Estimate:
    """Average the seeds' figures, with a 95% interval that allows for the items that they share.

    Where the seeds differ more than their attempts explain, as their probes may, the interval takes in the excess.
    """
    if not figures:
        return Estimate(None, reason="no seed has this figure")
    values, count = np.array([figure.value for figure in figures]), len(figures)
    by_group = _influence_by_group(figures)
    freedom = _independent_groups(figures) - 1
    if freedom < 1:
        return Estimate(values.mean(), reason="an interval needs two or more groups of each outcome")
    covariance = by_group @ by_group.T * (freedom + 1) / freedom
    from_items = covariance.sum() / count**2
    excess = 0.0
    if count > 1:
        explained = (np.trace(covariance) - covariance.sum() / count) / (count - 1)
        excess = max(0.0, values.var(ddof=1) - explained) / count
    variance = from_items + excess
    if variance < 1e-20:
        return Estimate(values.mean(), reason="it does not vary between items, so it has no interval")
    satterthwaite = variance**2 / (from_items**2 / freedom + excess**2 / max(count - 1, 1))
    half = scipy.stats.t.ppf(0.975, satterthwaite) * variance**0.5
    return Estimate(values.mean(), (values.mean() - half, values.mean() + half))


def _auroc(y: Outcomes, scores: Scores, strata: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the AUROC over pairs from one stratum, and each attempt's influence on it."""
    wins, pairs = np.zeros(len(y)), np.zeros(len(y))
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        successes, failures = rows[y[rows]], rows[~y[rows]]
        if len(successes) and len(failures):
            pairs[successes], pairs[failures] = len(failures), len(successes)
            wins[successes], wins[failures] = placements(y[rows], scores[rows])
    if not pairs.any():
        raise Undefined("no success can be compared with a failure")
    value = float(wins @ pairs / pairs.sum())
    # Each pair is counted at both of its attempts.
    return value, (wins - value) * pairs / (pairs.sum() / 2)


def _influence_by_group(figures: Sequence[SeedFigure]) -> Float[np.ndarray, "seeds groups"]:
    names = np.unique(np.concatenate([figure.groups for figure in figures]))
    sums = [np.bincount(np.searchsorted(names, own.groups), own.influence, len(names)) for own in figures]
    return np.array(sums)


def _independent_groups(figures: Sequence[SeedFigure]) -> int:
    """Count the groups or, for an AUROC, the groups in which the rarer outcome occurs."""
    groups = np.concatenate([figure.groups for figure in figures])
    outcomes = [figure.outcomes for figure in figures if figure.outcomes is not None]
    if not outcomes:
        return len(np.unique(groups))
    y = np.concatenate(outcomes)
    return min(len(np.unique(groups[y])), len(np.unique(groups[~y])))
