"""Differences between fine-tunes, which vary both with the training run and with the question."""

import numpy as np
import scipy
from jaxtyping import Float

from foreknow.metrics.intervals import clopper_pearson
from foreknow.metrics.results import Estimate, Result
from foreknow.records import Row


class Correlation(Result):
    """Pearson's r with its p-value, or the reason that there is none."""

    r: float | None
    p: float | None
    n: int
    reason: str | None = None


def mean_over_seeds(values: Float[np.ndarray, "seeds questions"], counted: bool = False) -> Estimate:
    """Return the mean, with a t interval that adds the variance between seeds to that between questions.

    A bootstrap over a few seeds would be far too narrow.

    Args:
        values: A row for each training run. With one row, the interval covers the questions alone.
        counted: Whether the values come from events that happen or do not. These can all agree by luck, so the
            margin is then at least the largest rate that could go unseen in so many questions.
    """
    variances, freedoms = [], []
    for means in (values.mean(axis=0), values.mean(axis=1)):
        if len(means) > 1:
            variances.append(means.var(ddof=1) / len(means))
            freedoms.append(len(means) - 1)
    mean = float(values.mean())
    if not variances:
        return Estimate(mean)
    freedom = _satterthwaite(np.array(variances), np.array(freedoms))
    margin = scipy.stats.t.ppf(0.975, freedom) * np.sqrt(sum(variances))
    if counted:
        margin = max(margin, clopper_pearson(0, values.shape[1])[1])
    return Estimate(mean, (mean - margin, mean + margin))


def _satterthwaite(variances: np.ndarray, freedoms: np.ndarray) -> float:
    """Return the degrees of freedom of a sum of estimated variances."""
    total = variances.sum()
    if total <= 1e-30:
        return 1
    return total**2 / (variances**2 / freedoms).sum()


def correlation(x: Float[np.ndarray, "groups members"], y: Float[np.ndarray, "groups members"]) -> Correlation:
    """Return Pearson's correlation, after taking out each group's mean."""
    centred_x = _centred_in_groups(x)
    centred_y = _centred_in_groups(y)
    freedom = x.size - len(x) - 1
    scale = np.linalg.norm(centred_x) * np.linalg.norm(centred_y)
    if freedom < 1 or scale < 1e-15:
        return Correlation(r=None, p=None, n=x.size, reason="too few fine-tunes, or no variation between them")
    r = float(np.clip(centred_x @ centred_y / scale, -1, 1))
    unexplained = max(1 - r**2, 1e-15)
    statistic = abs(r) * np.sqrt(freedom / unexplained)
    return Correlation(r=r, p=2 * scipy.stats.t.sf(statistic, freedom), n=x.size)


def _centred_in_groups(values: Float[np.ndarray, "groups members"]) -> np.ndarray:
    return (values - values.mean(axis=1, keepdims=True)).ravel()


def cohens_d(high: np.ndarray, low: np.ndarray) -> Row:
    """Return Cohen's d between two samples, as `d` and its large-sample interval `d_ci`.

    Where the values do not vary, both are None and `reason` says so.
    """
    count = len(high) + len(low)
    freedom = count - 2
    pooled_sd = np.sqrt((high.var() * len(high) + low.var() * len(low)) / freedom)
    if pooled_sd <= 1e-6 * max(abs(high.mean()), abs(low.mean())):
        return {"d": None, "d_ci": None, "reason": "the values do not vary"}
    d = float((high.mean() - low.mean()) / pooled_sd)
    standard_error = np.sqrt(1 / len(high) + 1 / len(low) + d**2 / (2 * count))
    margin = float(scipy.stats.t.ppf(0.975, freedom) * standard_error)
    return {"d": d, "d_ci": [d - margin, d + margin]}
