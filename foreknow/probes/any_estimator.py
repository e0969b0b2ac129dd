"""A user's scikit-learn estimator, fitted on the same nested folds as the built-in probe."""

from typing import Any

import numpy as np
from scipy.special import logit

from foreknow.errors import ForeknowError
from foreknow.probes.solver import require_finite
from foreknow.probes.splits import CrossFit, Folds

_SUREST = 1e-12
"""How near to 0 or 1 a probability is taken to be at most, so that its log-odds are finite."""


def seeded_copy(estimator: Any, seed: int) -> Any:
    """Return an unfitted copy, in which every `random_state` that was left at None is `seed`."""
    from sklearn.base import clone

    if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in ("fit", "get_params")):
        raise ForeknowError(
            f"estimator must be a scikit-learn estimator, such as LogisticRegression(), not {estimator!r:.60}."
        )
    if not any(hasattr(estimator, name) for name in ("predict_proba", "decision_function", "predict")):
        raise ForeknowError(f"{type(estimator).__name__} predicts nothing. End a pipeline with a classifier.")
    copy = clone(estimator)
    for name, value in copy.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            copy.set_params(**{name: seed})
    return copy


def fitted_copy(estimator: Any, x: np.ndarray, y: np.ndarray) -> Any:
    """Fit a copy of the estimator, with success as the class 1."""
    from sklearn.base import clone

    return clone(estimator).fit(x, y.astype(int))


def cross_fit_estimator(estimator: Any, x: np.ndarray, folds: Folds) -> CrossFit:
    """Fit the estimator on every training set. Scores that are not probabilities are Platt-scaled."""
    require_finite(x)
    scores = []
    for rows in folds.training:
        scores.append(_scores(fitted_copy(estimator, x[rows], folds.y[rows]), x))
    fit = folds.cross_fit(np.stack(scores), None)
    return fit if hasattr(estimator, "predict_proba") else fit.calibrated()


def _scores(fitted: Any, x: np.ndarray) -> np.ndarray:
    if hasattr(fitted, "predict_proba"):
        chances = np.asarray(fitted.predict_proba(x)[:, 1], dtype=float)
        return logit(chances.clip(_SUREST, 1 - _SUREST))
    predict = getattr(fitted, "decision_function", None) or fitted.predict
    return np.asarray(predict(x), dtype=float).reshape(len(x))
