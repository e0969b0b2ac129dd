"""Many logistic regressions on one matrix at once.

All folds and strengths of a layer share the same features, so one step for all of them is two matrix
products. A fold's own scaling becomes a penalty per feature, and its centring moves only the intercept.
The preconditioner sees held-out features but no labels, and changes the path, not the optimum.

The code runs on NumPy arrays or on torch tensors, so the CPU path needs no torch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device, to_device
from jaxtyping import Bool, Float

from foreknow.errors import ForeknowError, Undefined, first_line
from foreknow.progress import notice

TOLERANCE = 1e-6
"""Stop when the estimated loss still to be gained is below this share of the penalty term."""
MAX_STEPS = 500
_VALUES_AT_ONCE = 2**19
"""The size of each of the solver's working arrays, beyond which fits are solved in batches."""
_FEWEST_FITS = 15
"""A batch holds at least one repeat of five nested folds."""
Array = Any


@dataclass(frozen=True)
class Fits:
    """Fitted logistic regressions, in the units of the raw features."""

    weights: Float[np.ndarray, "strengths fits width"]
    intercepts: Float[np.ndarray, "strengths fits"]
    logits: Float[np.ndarray, "strengths fits items"]


def place(values: np.ndarray, where: str) -> Array:
    """Put values on a device: as a NumPy array on `cpu`, and as a torch tensor anywhere else."""
    if where == "cpu":
        return np.asarray(values, dtype=np.float32)
    import torch

    try:
        return torch.as_tensor(np.asarray(values, dtype=np.float32), device=where)
    except (RuntimeError, AssertionError) as error:
        raise ForeknowError(f"Cannot fit probes on {where!r} ({first_line(error)}). Use the device cpu.") from error


def to_host(values: Array) -> np.ndarray:
    """Bring values from any device into NumPy."""
    return np.asarray(to_device(values, "cpu"))


def require_finite(values: np.ndarray) -> None:
    """Refuse activations that hold NaN or an infinity."""
    if not np.isfinite(values).all():
        raise Undefined("The activations hold NaN or infinite values. Drop those items, or capture in float32.")


class Features:
    """One layer's activations, centred, with the variance of each feature in each training set."""

    def __init__(self, x: Float[np.ndarray, "items width"], training: Bool[np.ndarray, "fits items"], where: str):
        self.centre = x.mean(axis=0, dtype=np.float64)
        require_finite(self.centre)
        self.where = where
        self.x = place(x - self.centre.astype(np.result_type(x.dtype, np.float32)), where)
        self.xp = xp = array_namespace(self.x)
        self.masks = place(training, where)
        counts = xp.sum(self.masks, axis=1, keepdims=True)
        squares = (self.masks @ (self.x * self.x)) / counts
        variance = squares - ((self.masks @ self.x) / counts) ** 2
        # What is left of a constant feature is rounding error.
        self.variance = xp.where(variance > 1e-5 * squares, variance, 0.0)

    def scaled(self, scaling: str | None) -> tuple[Array, Array, Array]:
        """Return features of about unit size, their divisors, and each fit's squared scale in those units.

        With no scaling the features stay as they are.
        """
        xp, variance = self.xp, self.variance
        if scaling is None:
            variance = xp.ones_like(variance)
        elif scaling == "global":
            variance = xp.mean(variance, axis=1, keepdims=True) * xp.ones_like(variance)
        elif scaling != "standard":
            raise ForeknowError(f"Unknown scaling {scaling!r}. Use 'standard' or 'global'.")
        typical = xp.mean(variance, axis=0)
        typical = xp.where(typical > 0, typical, 1.0)
        return self.x / xp.sqrt(typical), xp.sqrt(typical), xp.where(variance > 0, variance / typical, 1.0)

    def raw(self, weights: Array, intercepts: Array, logits: Array, strengths: int) -> Fits:
        """Undo the centring of fitted weights, and split them by strength."""
        w, b, z = (to_host(a).reshape(strengths, len(self.masks), *a.shape[1:]) for a in (weights, intercepts, logits))
        return Fits(w, b[..., 0] - w @ self.centre, z)


def fit_logistic(features: Features, y: np.ndarray, c_values: Sequence[float], scaling: str | None) -> Fits:
    """Minimise C * (summed log loss) + |w|^2 / 2 on scaled features, as scikit-learn does, for every C and fit."""
    xp = features.xp
    x, divisor, scale = features.scaled(scaling)
    masks = xp.concat([features.masks] * len(c_values))
    penalty = xp.concat([scale / c for c in c_values])
    weights, intercepts = _minimise(x, place(y, features.where), masks, penalty, _spectrum(x, features.where))
    return features.raw(weights / divisor, intercepts, weights @ x.T + intercepts, len(c_values))


def fitted_logits(
    x: Float[np.ndarray, "items width"],
    y: np.ndarray,
    training: Bool[np.ndarray, "fits items"],
    c_values: Sequence[float],
    scalings: Sequence[str | None],
    where: str,
) -> Float[np.ndarray, "scalings strengths fits items"]:
    """Fit every scaling and strength on every training set, and predict all the items."""
    logits = np.empty((len(scalings), len(c_values), *training.shape), np.float32)
    at_once = max(_FEWEST_FITS, _VALUES_AT_ONCE // (len(c_values) * max(x.shape)))
    for start in range(0, len(training), at_once):
        some = slice(start, start + at_once)
        features = Features(x, training[some], where)
        for number, scaling in enumerate(scalings):
            logits[number, :, some] = fit_logistic(features, y, c_values, scaling).logits
    return logits


def _spectrum(x: Array, where: str) -> tuple[Array, Array, Array]:
    """The leading eigenvectors and eigenvalues of the covariance, and the mean of the other eigenvalues."""
    xp = array_namespace(x)
    # More items make each step dearer and the problem stiffer, so they repay a finer preconditioner.
    rank = min(max(32, len(x) // 14), 384, *x.shape)
    sample = x[:: max(1, len(x) // 2500)]
    basis = place(np.random.default_rng(0).normal(size=(len(sample), rank)), where)
    basis = xp.linalg.qr(sample.T @ basis)[0]
    basis = xp.linalg.qr(sample.T @ (sample @ basis))[0]
    projected = sample @ basis
    values, rotation = xp.linalg.eigh(projected.T @ projected / len(sample))
    rest = (xp.sum(sample * sample) / len(sample) - xp.sum(values)) / max(1, min(x.shape) - rank)
    rest = xp.clip(rest, 0, None)
    return basis @ rotation, xp.maximum(values, rest), rest


def _minimise(x: Array, y: Array, masks: Array, penalty: Array, spectrum: tuple[Array, ...]) -> tuple[Array, Array]:
    """Preconditioned conjugate gradients with a Newton line search. Each row is one problem."""
    xp = array_namespace(x)
    vectors, values, rest = spectrum

    def dot(a: Array, b: Array) -> Array:
        return xp.linalg.vecdot(a, b)[:, None]

    def sigmoid(z: Array) -> Array:
        return 0.5 + 0.5 * xp.tanh(0.5 * z)

    rate = (masks @ y)[:, None] / dot(masks, masks)
    w, b = xp.zeros_like(penalty), xp.log(rate / (1 - rate))
    z = b * xp.ones_like(masks)
    level = xp.mean(penalty, axis=1, keepdims=True)
    weights, intercepts = xp.zeros_like(w), xp.zeros_like(b)
    active = xp.arange(len(w), device=device(x))
    step_w, step_b, old_w, old_b, old_gain = w, 0 * b, w, 0 * b, xp.ones_like(b)
    for _ in range(MAX_STEPS):
        p = sigmoid(z)
        error, curve = masks * (p - y), masks * p * (1 - p)
        pull = penalty * w
        grad_w, grad_b = error @ x + pull, xp.sum(error, axis=1, keepdims=True)
        mass = xp.sum(curve, axis=1, keepdims=True) + 1e-6
        floor = 1 / (mass * rest + level)
        new_w = floor * grad_w + ((grad_w @ vectors) * (1 / (mass * values + level) - floor)) @ vectors.T
        new_b = grad_b / mass
        gain = dot(grad_w, new_w) + grad_b * new_b
        weights[active], intercepts[active] = w, b
        going = (gain > TOLERANCE * dot(w, pull) + 1e-8)[:, 0]
        if not xp.any(going):
            return weights, intercepts
        beta = xp.clip((gain - dot(grad_w, old_w) - grad_b * old_b) / old_gain, 0, None)
        step_w, step_b = beta * step_w - new_w, beta * step_b - new_b
        old_w, old_b, old_gain = new_w, new_b, gain
        if not xp.all(going):
            active, w, b, z, masks, penalty, level = (a[going] for a in (active, w, b, z, masks, penalty, level))
            error, curve, pull, step_w, step_b = (a[going] for a in (error, curve, pull, step_w, step_b))
            old_w, old_b, old_gain = (a[going] for a in (old_w, old_b, old_gain))
        step_z = step_w @ x.T + step_b
        linear, quadratic, squared = dot(pull, step_w), dot(penalty * step_w, step_w), step_z * step_z
        size = -(dot(error, step_z) + linear) / (dot(curve, squared) + quadratic + 1e-30)
        # The curvature changes along the line, so correct the size once, within a safe factor.
        p = sigmoid(z + size * step_z)
        slope = dot(masks * (p - y), step_z) + linear + size * quadratic
        correction = slope / (dot(masks * p * (1 - p), squared) + quadratic + 1e-30)
        size = size - xp.clip(correction / xp.where(size == 0, 1.0, size), -2, 0.8) * size
        w, b, z = w + size * step_w, b + size * step_b, z + size * step_z
    notice(f"{len(active)} probe fits had not converged after {MAX_STEPS} steps. Smaller C values converge sooner.")
    return weights, intercepts
