"""Telling whether new activations are like those that a probe was trained on."""

import math
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

FALSE_ALARMS = 0.01
"""The share of questions from the training distribution that is meant to be flagged."""
_MOST_AXES = 16


@dataclass(frozen=True)
class Familiarity:
    """A Gaussian fitted to the training activations, and the distance past which one is flagged.

    The Gaussian has its own variance along a few principal axes, and one variance for all the rest.
    """

    centre: list[float]
    scale: list[float]
    axes: list[list[float]]
    variances: list[float]
    rest: float
    limit: float = math.inf

    @classmethod
    def fit(cls, x: Float[np.ndarray, "items width"], folds: Int[np.ndarray, " items"]) -> "Familiarity":
        """Fit all the items, and take the limit from distances to fits that left each item's fold out."""
        x, distances = np.asarray(x, dtype=float), np.empty(len(x))
        for fold in np.unique(folds):
            distances[folds == fold] = cls._gaussian(x[folds != fold]).distance(x[folds == fold])
        rank = min(len(x), math.ceil((len(x) + 1) * (1 - FALSE_ALARMS)))
        return replace(cls._gaussian(x), limit=max(float(np.sort(distances)[rank - 1]), 1e-6))

    @classmethod
    def _gaussian(cls, x: np.ndarray) -> "Familiarity":
        from sklearn.utils.extmath import randomized_svd

        centre, variance = x.mean(axis=0), x.var(axis=0)
        # A feature that hardly varies must not turn rounding error into a great distance.
        scale = np.sqrt(variance + 0.01 * variance.mean() + 1e-12)
        z = (x - centre) / scale
        count = max(1, min(_MOST_AXES, len(x) // 10, x.shape[1] // 2))
        _, singular, axes = randomized_svd(z, count, random_state=0)
        variances = singular**2 / len(x)
        rest = max((z.var(axis=0).sum() - variances.sum()) / max(1, x.shape[1] - count), 1e-6)
        variances = np.maximum(variances, rest)
        return cls(centre.tolist(), scale.tolist(), axes.round(6).tolist(), variances.tolist(), float(rest))

    def distance(self, x: Float[np.ndarray, "items width"]) -> Float[np.ndarray, " items"]:
        """Return each row's Mahalanobis distance from the training activations."""
        z, axes = (np.asarray(x, dtype=float) - self.centre) / self.scale, np.array(self.axes)
        along = z @ axes.T
        across = z - along @ axes
        return np.sqrt((along**2 / self.variances).sum(axis=1) + (across**2).sum(axis=1) / self.rest)
