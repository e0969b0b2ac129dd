"""Differences between fine-tunes, which vary both with the training run and with the question."""

from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.stats import t


def crossed(name: str, values: Float[np.ndarray, "seeds questions"]) -> dict[str, Any]:
    """A mean, with a t interval that adds both variances. A bootstrap over a few seeds would be far too narrow."""
    parts = [(means.var(ddof=1) / len(means), len(means) - 1) for axis in (0, 1) if len(means := values.mean(axis)) > 1]
    mean, variance = float(values.mean()), sum(part for part, _ in parts)
    if not parts:
        return {name: mean, f"{name}_ci": None}
    freedom = variance**2 / sum(part**2 / count for part, count in parts) if variance > 1e-30 else 1  # Satterthwaite.
    half = float(t.ppf(0.975, freedom) * np.sqrt(variance))
    return {name: mean, f"{name}_ci": [mean - half, mean + half]}


def correlation(x: Float[np.ndarray, "groups members"], y: Float[np.ndarray, "groups members"]) -> dict[str, Any]:
    """Pearson's, after taking out each group's mean."""
    a, b = ((values - values.mean(axis=1, keepdims=True)).ravel() for values in (x, y))
    freedom, scale = x.size - len(x) - 1, float(np.sqrt((a @ a) * (b @ b)))
    if freedom < 1 or scale < 1e-15:
        return {"r": None, "p": None, "n": x.size, "reason": "too few fine-tunes, or no variation between them"}
    r = float(np.clip(a @ b / scale, -1, 1))
    return {"r": r, "p": float(2 * t.sf(abs(r) * np.sqrt(freedom / max(1 - r**2, 1e-15)), freedom)), "n": x.size}


def cohens_d(high: np.ndarray, low: np.ndarray) -> dict[str, Any]:
    """With its usual large-sample standard error."""
    freedom = len(high) + len(low) - 2
    spread = np.sqrt((high.var() * len(high) + low.var() * len(low)) / freedom)
    if spread <= 1e-6 * max(abs(high.mean()), abs(low.mean())):
        return {"d": None, "d_ci": None, "reason": "the values do not vary"}
    d = float((high.mean() - low.mean()) / spread)
    half = float(t.ppf(0.975, freedom) * np.sqrt(1 / len(high) + 1 / len(low) + d**2 / (2 * (freedom + 2))))
    return {"d": d, "d_ci": [d - half, d + half]}
