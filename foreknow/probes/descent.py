"""What the solver's two descents share: the logistic loss along a line, and an outline of the covariance.

Every array has a row for each regression, and is a NumPy array or a torch tensor.
"""

from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace, device, to_device

TOLERANCE = 1e-6
"""Stop when the estimated loss still to be gained is below this share of the penalty term."""
_SHORT_STEP = 0.3
"""The typical change in a logit up to which the loss is as good as quadratic."""
Array = Any


def to_host(values: Array) -> np.ndarray:
    """Bring values from any device into NumPy."""
    return np.asarray(to_device(values, "cpu"))


def dot(xp: Any, a: Array, b: Array) -> Array:
    """Return the inner product of each pair of rows, as a column."""
    return xp.linalg.vecdot(a, b)[:, None]


def worth_dropping(going: Array) -> bool:
    """Tell whether enough regressions have converged to repay copying the others' rows."""
    return int(going.sum()) <= 0.75 * len(going)


class LogLoss:
    """The summed log loss of each regression on its own training items."""

    def __init__(self, halves: Array, successes: Array):
        """`halves` is 0.5 for a training item, and `successes` is 1 for one that succeeded. All else is zero."""
        self.xp = array_namespace(halves)
        self.halves, self.successes = halves, successes

    def __getitem__(self, rows: Array) -> "LogLoss":
        return LogLoss(self.halves[rows], self.successes[rows])

    def total(self, values: Array) -> Array:
        """Sum each row over its training items."""
        return 2 * dot(self.xp, values, self.halves)

    def base_log_odds(self) -> Array:
        """Return the best intercept of a regression with no weights."""
        rate = self.total(self.successes) / self.total(2 * self.halves)
        return self.xp.log(rate / (1 - rate))

    def derivatives(self, logits: Array) -> tuple[Array, Array]:
        """Return the first and second derivatives by each logit. Both are zero for an item that is held out."""
        # This is the sigmoid, in a form that cannot overflow. Working in place keeps more in the cache.
        p = self.xp.tanh(0.5 * logits)
        p += 1
        p *= self.halves
        curve = 1 - p
        curve *= p
        p -= self.successes
        return p, curve

    def step_size(
        self, logits: Array, derivatives: tuple[Array, Array], step: Array, linear: Array, quadratic: Array
    ) -> Array:
        """Find how far to go along `step`, by Newton's method.

        `linear` and `quadratic` are the penalty's first and second derivatives along the line.
        """
        xp, (error, curve), squared = self.xp, derivatives, step * step
        size = -(dot(xp, error, step) + linear) / (dot(xp, curve, squared) + quadratic + 1e-30)
        # The curvature changes along a long step, so correct its size once, within a safe factor.
        long = size * size * self.total(squared) > _SHORT_STEP**2 * logits.shape[1]
        if not long.any():
            return size
        trial = size * step
        trial += logits
        error, curve = self.derivatives(trial)
        slope = dot(xp, error, step) + linear + size * quadratic
        correction = slope / (dot(xp, curve, squared) + quadratic + 1e-30)
        return xp.where(long, size - (correction / xp.where(long, size, 1.0)).clip(-2, 0.8) * size, size)


class Spectrum(NamedTuple):
    """The leading eigenvectors and eigenvalues of the covariance, and the mean of the other eigenvalues."""

    vectors: Array
    values: Array
    rest: Array

    @classmethod
    def of(cls, x: Array) -> "Spectrum":
        """Estimate the spectrum of centred features, as (items, width), by a step of power iteration."""
        xp = array_namespace(x)
        # More items make each step dearer and the problem stiffer, so they repay a finer preconditioner.
        rank = min(max(64, len(x) // 14), 384, *x.shape)
        sample = x[:: max(1, len(x) // 2500)]
        basis = xp.asarray(np.random.default_rng(0).standard_normal((len(sample), rank), np.float32), device=device(x))
        basis = _orthonormal(sample.T @ basis)
        basis = _orthonormal(sample.T @ (sample @ basis))
        projected = sample @ basis
        values, rotation = xp.linalg.eigh(projected.T @ projected / len(sample))
        total = xp.sum(dot(xp, sample, sample)) / len(sample)
        rest = xp.clip((total - xp.sum(values)) / max(1, min(x.shape) - rank), 0, None)
        return cls(basis @ rotation, xp.maximum(values, rest), rest)


def _orthonormal(columns: Array) -> Array:
    """Orthonormalise by a Cholesky factor, which is quicker than QR. A column that adds nothing shrinks to zero."""
    exact = to_host(columns).astype(float)
    products = exact.T @ exact
    factor = np.linalg.cholesky(products + np.diag(1e-11 * products.diagonal() + 1e-30))
    basis = (exact @ np.linalg.inv(factor).T).astype(np.float32)
    return array_namespace(columns).asarray(basis, device=device(columns))
