"""Acceptance and profit under steering, and whether a direction stands out from random ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit
from scipy.stats import beta, t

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


def slopes(values: Float[np.ndarray, "*cases doses"], doses: Sequence[float]) -> Float[np.ndarray, "*cases"]:
    centred = np.asarray(doses) - np.mean(doses)
    return (values - values[..., :1]) @ centred / (centred @ centred)


def rank_test(size: float, controls: Sequence[float] | np.ndarray) -> float:
    """The chance that one of these directions, drawn blindly, is at least as large as the first."""
    return (1 + int((np.abs(controls) >= abs(size)).sum())) / (1 + len(controls))


def against_controls(
    effects: Float[np.ndarray, " items"], controls: Float[np.ndarray, "items controls"], groups: np.ndarray
) -> dict[str, Any]:
    """A direction's mean effect, ranked in size among those of random directions."""
    effect, others = float(effects.mean()), controls.mean(axis=0)
    low, high = t_interval(effects, groups)
    p = rank_test(effect, others)
    return {
        "effect": effect,
        "effect_ci": [low, high],
        "controls": others.tolist(),
        "n_controls_as_large": int((np.abs(others) >= abs(effect)).sum()),
        "p": p,
        "exceeds_controls": p <= ALPHA and not low <= 0 <= high,
    }


def t_interval(values: np.ndarray, groups: np.ndarray) -> list[float]:
    """For a mean, with errors clustered by group. Unlike a percentile bootstrap it holds for a few dozen items."""
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], values - values.mean())
    count = max(len(sums), 2)
    half = t.ppf(0.975, count - 1) * np.sqrt((sums**2).sum() * count / (count - 1)) / len(values)
    return [float(values.mean() - half), float(values.mean() + half)]


def steering_effect(
    logit: Float[np.ndarray, "items directions doses"], doses: Sequence[float], groups: np.ndarray
) -> dict[str, Any]:
    """The slope of the accept log-odds on dose. Direction 0 is the probe's and the rest are random."""
    own = slopes(logit, doses)
    names = {"effect": "slope", "effect_ci": "slope_ci", "controls": "control_slopes"}
    return {names.get(key, key): value for key, value in against_controls(own[:, 0], own[:, 1:], groups).items()}
