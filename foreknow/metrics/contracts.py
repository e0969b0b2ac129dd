"""Acceptance and profit of contracts under steering."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit

from foreknow.metrics.bootstrap import mean_interval
from foreknow.metrics.intervals import clopper_pearson
from foreknow.metrics.results import Estimate, Result


class AtDose(Result):
    """The acceptance and profit of the offers under one direction at one dose."""

    direction: str
    dose: float
    acceptance: Estimate
    """The share of valid replies that accept."""
    valid: Estimate
    accept_probability: Estimate
    accept_logit: Estimate
    profit: Estimate
    reason: str | None = None


def by_dose(
    logit: Float[np.ndarray, "items directions doses"],
    accepted: Bool[np.ndarray, "items directions doses"],
    valid: Bool[np.ndarray, "items directions doses"],
    doses: Sequence[float],
    payoff: Float[np.ndarray, " items"],
    groups: np.ndarray,
    seed: int,
) -> list[AtDose]:
    """Summarise steered offers, with a row for each direction and dose.

    Direction 0 is the probe's, and the others are random. An invalid reply earns nothing.

    Args:
        logit: The log-odds of accepting.
        accepted: Whether the reply accepts.
        valid: Whether the reply begins with either reply word.
        doses: The dose of each column.
        payoff: What each item earns if it is accepted.
        groups: Items that are not independent share a value.
        seed: Fixes the bootstrap.
    """

    def mean(values: np.ndarray) -> Estimate:
        low, high = mean_interval(values, groups, seed)
        return Estimate(values.mean(), (low, high))

    rows = []
    for direction, column in np.ndindex(logit.shape[1:]):
        cell = np.s_[:, direction, column]
        readable = valid[cell]
        rows.append(
            AtDose(
                direction=f"random {direction}" if direction else "probe",
                dose=doses[column],
                acceptance=share(accepted[cell][readable], groups[readable]),
                valid=share(readable, groups),
                accept_probability=mean(expit(logit[cell])),
                accept_logit=mean(logit[cell]),
                profit=mean(payoff * (accepted[cell] & readable)),
                **({} if readable.any() else {"reason": "no reply was valid"}),
            )
        )
    return rows


def share(hits: np.ndarray, groups: np.ndarray) -> Estimate:
    """Return the share of hits. Its exact interval counts each group as one observation, which is conservative."""
    if not len(hits):
        return Estimate(None)
    sizes = np.unique(groups, return_counts=True)[1]
    effective = sizes.sum() ** 2 / (sizes**2).sum()
    low, high = clopper_pearson(hits.mean() * effective, effective)
    return Estimate(hits.mean(), (low, high))
