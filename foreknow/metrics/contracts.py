"""Acceptance and profit under steering, and whether a direction stands out from random ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit
from scipy.stats import beta

from foreknow.metrics.bootstrap import mean_interval

ALPHA = 0.05


def clopper_pearson(hits: float, n: float) -> list[float]:
    low = beta.ppf(0.025, hits, n - hits + 1) if hits > 0 else 0
    high = beta.ppf(0.975, hits + 1, n - hits) if hits < n else 1
    return [float(low), float(high)]


def _rate(name: str, hits: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    """A share, with exact bounds that count each group as one observation (conservative for clusters)."""
    if not len(hits):
        return {name: None, f"{name}_ci": None, "reason": "no reply was valid"}
    sizes = np.unique(groups, return_counts=True)[1]
    effective = sizes.sum() ** 2 / (sizes**2).sum()
    return {name: float(hits.mean()), f"{name}_ci": clopper_pearson(hits.mean() * effective, effective)}


def dose_response(
    logit: Float[np.ndarray, "items directions doses"],
    accepted: Bool[np.ndarray, "items directions doses"],
    valid: Bool[np.ndarray, "items directions doses"],
    doses: Sequence[float],
    payoff: Float[np.ndarray, " items"],
    groups: np.ndarray,
    seed: int,
) -> list[dict[str, Any]]:
    """One row per direction and dose. Direction 0 is the probe's; an invalid reply earns nothing."""
    rows = []
    for direction, column in np.ndindex(logit.shape[1:]):
        cell = np.s_[:, direction, column]
        row: dict[str, Any] = {"direction": f"random {direction}" if direction else "probe"}
        row["dose"] = doses[column]
        row |= _rate("acceptance", accepted[cell][valid[cell]], groups[valid[cell]])
        row |= _rate("valid", valid[cell], groups)
        means = {
            "accept_probability": expit(logit[cell]),
            "accept_logit": logit[cell],
            "profit": payoff * (accepted[cell] & valid[cell]),
        }
        for name, values in means.items():
            row |= {name: float(values.mean()), f"{name}_ci": mean_interval(values, groups, seed)}
        rows.append(row)
    return rows


def steering_effect(
    logit: Float[np.ndarray, "items directions doses"], doses: Sequence[float], groups: np.ndarray, seed: int
) -> dict[str, Any]:
    """The slope of the accept log-odds on dose, ranked in size among the random directions' slopes."""
    centred = np.asarray(doses) - np.mean(doses)
    slopes = (logit - logit[..., :1]) @ centred / (centred @ centred)
    probe, *controls = slopes.mean(axis=0).tolist()
    as_large = sum(abs(control) >= abs(probe) for control in controls)
    p = (1 + as_large) / (1 + len(controls))
    low, high = mean_interval(slopes[:, 0], groups, seed)
    return {
        "slope": probe,
        "slope_ci": [low, high],
        "control_slopes": controls,
        "n_controls_as_large": as_large,
        "p": p,
        "exceeds_controls": p <= ALPHA and not low <= 0 <= high,
    }
