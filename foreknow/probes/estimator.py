"""A probe as a scikit-learn estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from foreknow.errors import Undefined
from foreknow.probes.solver import Features, fit_logistic


class LinearProbe(ClassifierMixin, BaseEstimator):
    """Logistic regression that scales its own features and reports `coef_` in their raw units.

    `scaling` is `standard` (each feature by its own standard deviation) or `global` (all by one number,
    which keeps the geometry of the residual stream).
    """

    def __init__(self, C: float = 0.01, scaling: str = "standard") -> None:
        self.C = C
        self.scaling = scaling

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the probe on activations `X`, as (items, width), and labels `y` of two classes."""
        x, labels = validate_data(self, X, y, dtype=(np.float64, np.float32))
        check_classification_targets(labels)
        self.classes_, outcomes = np.unique(labels, return_inverse=True)
        if len(self.classes_) != 2:
            raise Undefined(f"Only binary classification is supported. Got {len(self.classes_)} class labels.")
        fits = fit_logistic(Features(x, np.ones((1, len(x)), bool), "cpu"), outcomes, [self.C], self.scaling)
        self.coef_, self.intercept_ = fits.weights[0].astype(float), fits.intercepts[0]
        return self

    @classmethod
    def restored(cls, C: float, scaling: str, coef: np.ndarray, intercept: np.ndarray) -> Self:
        """Rebuild a fitted probe of true against false from its `coef_` and `intercept_`."""
        probe = cls(C, scaling)
        probe.coef_, probe.intercept_ = coef, intercept
        probe.classes_, probe.n_features_in_ = np.array([False, True]), coef.shape[1]
        return probe

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the log-odds of the second class for each row of `X`."""
        check_is_fitted(self)
        return validate_data(self, X, reset=False) @ self.coef_[0] + self.intercept_[0]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each class for each row of `X`."""
        logits = self.decision_function(X)
        return expit(np.stack([-logits, logits], axis=1))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the likelier class for each row of `X`."""
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
