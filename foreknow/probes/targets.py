"""The sweep for any label: two classes, several classes or a number.

Every kind uses the nested folds of `splits.py`. Two classes get the logistic probe, several
classes get one such probe for each class against the rest, and numbers get ridge regression.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import expit

from foreknow.config import ProbeConfig
from foreknow.errors import ForeknowError, first_line
from foreknow.metrics.label_scores import Kind
from foreknow.probes import text
from foreknow.probes.layers import layer_numbers, sweep_estimator, sweep_on
from foreknow.probes.parallel import over_layers
from foreknow.probes.solver import fitted_logits, require_finite
from foreknow.probes.splits import Folds

_SUREST = 1e-12


class Predictions(NamedTuple):
    """Out-of-fold predictions: a chance per item, a chance per item and class, or a number."""

    scores: np.ndarray
    by_layer: Sequence[np.ndarray] = ()
    best_layer: int = 0
    variance_inflation: float = 1.0
    """As `CrossFit.variance_inflation`, where that has been estimated."""


@dataclass(frozen=True)
class Prober:
    """Fits probes for one kind of label. The labels are the `y` of the folds that it is given."""

    kind: Kind
    config: ProbeConfig
    estimator: Any = None

    def sweep(self, x: Any, folds: Folds, label: str | None = None) -> Predictions:
        """Probe every layer, choosing the layer and the strength inside the folds."""
        if self.kind == "binary":
            if self.estimator is None:
                found = sweep_on(x, folds, self.config, label)
            else:
                found = sweep_estimator(x, folds, self.estimator)
            inflation = found.cross_fit.variance_inflation
            return Predictions(found.scores, list(found.logits_by_layer), found.best_layer, inflation)

        def one_layer(values: np.ndarray, _place: int) -> np.ndarray:
            require_finite(values)
            if self.estimator is not None:
                return self._of_estimator(self.estimator, values, folds)
            tried = self._of_linear(values, folds, self.config.c_values, self.config.scalings)
            return self._choose(tried, folds)

        nested = over_layers(one_layer, x, self.config.device, label)
        by_layer = [_out_of_fold(own, folds) for own in nested]
        best = int(np.argmin([self._loss(folds.y, own).mean() for own in by_layer]))
        scores = _out_of_fold(self._choose(nested, folds), folds)
        return Predictions(scores, by_layer, layer_numbers(x)[best])

    def from_text(self, texts: Sequence[str], folds: Folds) -> Predictions:
        """Predict the labels from the texts' words and characters alone, on the same folds."""
        from sklearn.linear_model import LogisticRegression, Ridge

        if self.kind == "binary":
            fit = text.text_baseline(texts, folds)
            return Predictions(expit(fit.out_of_fold), variance_inflation=fit.variance_inflation)
        features = text.tf_idf(texts)
        if len(texts) <= text.MOST_DENSE:
            tried = self._of_linear(text.as_dense(features), folds, text.C_VALUES, [None])
        else:
            tried = []
            for c in text.C_VALUES:
                model = Ridge(1 / c) if self.kind == "numeric" else LogisticRegression(C=c, max_iter=1000)
                tried.append(self._of_estimator(model, features, folds))
        return Predictions(_out_of_fold(self._choose(tried, folds), folds))

    def _of_linear(
        self, x: np.ndarray, folds: Folds, c_values: Sequence[float], scalings: Sequence[str | None]
    ) -> list[np.ndarray]:
        """Return the nested predictions of the built-in probe at every scaling and strength."""
        training = folds.training
        if self.kind == "numeric":
            alphas = [1 / c for c in c_values]
            fits = np.stack([held_out_ridge(_scaled(x, how), folds.y, training, alphas) for how in scalings])
        else:
            logits = []
            for code in range(folds.y.max() + 1):
                logits.append(fitted_logits(x, folds.y == code, training, c_values, scalings, self.config.device))
            fits = expit(np.stack(logits, axis=-1)).clip(min=_SUREST)
            fits /= fits.sum(axis=-1, keepdims=True)
        return [folds.unseen(own) for by_strength in fits for own in by_strength]

    def _of_estimator(self, estimator: Any, x: Any, folds: Folds) -> np.ndarray:
        from sklearn.base import clone

        fits = []
        for rows in folds.training:
            try:
                fitted = clone(estimator).fit(x[rows], folds.y[rows])
            except (TypeError, ValueError) as error:
                name = type(estimator).__name__
                raise ForeknowError(f"{name} cannot be fitted: {first_line(error)}. Choose another.") from error
            fits.append(np.ravel(fitted.predict(x)) if self.kind == "numeric" else _chances(fitted, x))
        return folds.unseen(np.stack(fits))

    def _loss(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return each prediction's squared error, or for classes its Brier score, which is bounded."""
        if self.kind == "numeric":
            return (predictions - y) ** 2
        return ((predictions - np.eye(y.max() + 1)[y]) ** 2).sum(axis=-1)

    def _choose(self, tried: Sequence[np.ndarray], folds: Folds) -> np.ndarray:
        """Give each split the candidate with the lowest loss on that split's training items."""
        losses = [self._loss(folds.y, own).mean(axis=1, where=~folds.held_out) for own in tried]
        return np.stack([tried[choice][split] for split, choice in enumerate(np.argmin(losses, axis=0))])


def held_out_ridge(
    x: Float[np.ndarray, "items width"],
    y: np.ndarray,
    training: Bool[np.ndarray, "fits items"],
    alphas: Sequence[float],
) -> Float[np.ndarray, "strengths fits items"]:
    """Predict the items outside each training set by ridge regression. Training items get NaN.

    Nothing is refitted. If H is the hat matrix of the fit on all items and e its residuals, the
    residuals of a block B under the fit without B are exactly (I - H[B, B])^-1 e[B].
    """
    left, singular, _ = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    predictions = np.full((len(alphas), *training.shape), np.nan)
    for strength, alpha in enumerate(alphas):
        shrunk = left * np.sqrt(singular**2 / (singular**2 + alpha))
        root = np.c_[np.full(len(y), len(y) ** -0.5), shrunk]  # H = root @ root.T
        residuals = y - root @ (root.T @ y)
        for fit, rows in enumerate(~training):
            predictions[strength, fit, rows] = y[rows] - _unfitted(root[rows], residuals[rows])
    return predictions


def _unfitted(root: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Solve (I - root @ root.T) r = residuals, in whichever of the two spaces is smaller."""
    items, rank = root.shape
    if items <= rank:
        return np.linalg.solve(np.eye(items) - root @ root.T, residuals)
    return residuals + root @ np.linalg.solve(np.eye(rank) - root.T @ root, root.T @ residuals)


def _scaled(x: np.ndarray, scaling: str | None) -> np.ndarray:
    """Bring features to unit size. The sizes come from all the items, and use no labels."""
    values = np.asarray(x, dtype=float)
    if scaling is None:
        return values
    variance = values.var(axis=0) if scaling == "standard" else values.var(axis=0).mean()
    return values / np.sqrt(np.where(variance > 1e-20, variance, 1))


def _chances(fitted: Any, x: Any) -> np.ndarray:
    """Return a classifier's chance of each class. Margins become shares that keep their order."""
    from scipy.special import softmax

    margins: Callable[[Any], np.ndarray] | None = getattr(fitted, "decision_function", None)
    if hasattr(fitted, "predict_proba"):
        return np.asarray(fitted.predict_proba(x), dtype=float)
    if margins is not None:
        return softmax(margins(x), axis=1)
    return (fitted.predict(x)[:, None] == fitted.classes_).astype(float)


def _out_of_fold(nested: np.ndarray, folds: Folds) -> np.ndarray:
    """Average each item's predictions over the splits in which it was a test item."""
    splits = folds.indices + folds.count * np.arange(len(folds.indices))[:, None]
    return nested[splits, np.arange(len(folds.y))].mean(axis=0, dtype=float)
