"""Many logistic regressions on one matrix at once.

All folds and strengths of a layer share the same features, so one step for all of them is two matrix
products. A fold's own scaling becomes a penalty per feature, and its centring moves only the intercept.
The preconditioner sees held-out features but no labels, and changes the path, not the optimum.
The same holds for the start that `span` finds. No fit starts from another's, so none sees another's labels.

The code runs on NumPy arrays or on torch tensors, so the CPU path needs no torch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace, device
from jaxtyping import Bool, Float

from foreknow.errors import ForeknowError, Undefined, first_line
from foreknow.probes.descent import TOLERANCE, Array, LogLoss, Spectrum, dot, to_host, worth_dropping
from foreknow.probes.span import Span, repays
from foreknow.progress import notice

MAX_STEPS = 500
_VALUES_AT_ONCE = 2**19
"""The size of each of the solver's working arrays, beyond which fits are solved in batches."""
_FEWEST_FITS = 15
"""A batch holds at least one repeat of five nested folds."""
_FAR = 10
"""An item is far outside if it is this many times as far from the middle as three quarters of the items are."""
_ITEMS_FOR_THE_MIDDLE = 9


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


def require_finite(values: np.ndarray) -> None:
    """Refuse activations that hold NaN or an infinity."""
    if not np.isfinite(values).all():
        raise Undefined("The activations hold NaN or infinite values. Drop those items, or capture in float32.")


class Features:
    """One layer's activations, centred, with the mean and variance of each feature in each training set."""

    def __init__(self, x: Float[np.ndarray, "items width"], training: Bool[np.ndarray, "fits items"], where: str):
        require_finite(x.sum(axis=0, dtype=np.float64))
        is_trained_on = training.any(axis=0)
        self.trained_on = slice(None) if is_trained_on.all() else np.flatnonzero(is_trained_on).tolist()
        """The items that some fit trains on. The centre and the preconditioner are taken from these alone."""
        self.centre = x[self.trained_on].mean(axis=0, dtype=np.float64)
        self.where = where
        self.x = place(x - self.centre.astype(np.result_type(x.dtype, np.float32)), where)
        self.xp = xp = array_namespace(self.x)
        self.masks = place(training, where)
        counts = xp.sum(self.masks, axis=1, keepdims=True)
        squares = (self.masks @ (self.x * self.x)) / counts
        self.means = (self.masks @ self.x) / counts
        variance = squares - self.means**2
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
        w, b, z = (to_host(a).reshape(strengths, -1, *a.shape[1:]) for a in (weights, intercepts, logits))
        return Fits(w, b[..., 0] - w @ self.centre, z)


class _Regressions:
    """Every strength on every training set, under one scaling, with the work that they all share."""

    def __init__(self, features: Features, y: np.ndarray, c_values: Sequence[float], scaling: str | None):
        self.features, self.y, self.c_values, self.scaling = features, place(y, features.where), c_values, scaling
        self.x, self.divisor, self.scale = features.scaled(scaling)
        self.spectrum = Spectrum.of(self.x[features.trained_on])
        in_span = repays(len(self.x), self.x.shape[1], len(c_values) * len(features.masks))
        self.span = Span(self.x, self.spectrum) if in_span else None

    def solve(self, some: slice) -> tuple[Array, Array, Array]:
        """Return the weights, intercepts and logits on some of the training sets, one strength after another."""
        xp = self.features.xp
        masks = xp.concat([self.features.masks[some]] * len(self.c_values))
        penalty = xp.concat([self.scale[some] / c for c in self.c_values])
        loss = LogLoss(0.5 * masks, masks * self.y)
        if self.span:
            start = self.span.start(loss, penalty, even=self.scaling != "standard")
        else:
            intercepts = loss.base_log_odds()
            start = xp.zeros_like(penalty), intercepts, intercepts * xp.ones_like(masks)
        means = xp.concat([self.features.means[some] / self.divisor] * len(self.c_values))
        return _minimise(self.x, means, loss, penalty, self.spectrum, start)


def fit_logistic(features: Features, y: np.ndarray, c_values: Sequence[float], scaling: str | None) -> Fits:
    """Minimise C * (summed log loss) + |w|^2 / 2 on scaled features, as scikit-learn does, for every C and fit."""
    regressions = _Regressions(features, y, c_values, scaling)
    weights, intercepts, logits = regressions.solve(slice(None))
    return features.raw(weights / regressions.divisor, intercepts, logits, len(c_values))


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
    for fits in _fits_that_may_share(x, training):
        features = Features(x, training[fits], where)
        for number, scaling in enumerate(scalings):
            regressions = _Regressions(features, y, c_values, scaling)
            for start in range(0, len(fits), at_once):
                some = slice(start, start + at_once)
                found = to_host(regressions.solve(some)[2])
                logits[number][:, fits[some]] = found.reshape(len(c_values), -1, len(x))
            del regressions  # Its copies of the layer go before the next scaling's are made.
    return logits


def _fits_that_may_share(x: Float[np.ndarray, "items width"], training: np.ndarray) -> list[np.ndarray]:
    """Group the fits by which of the items that lie far outside the rest they train on. Mostly there are none.

    Such an item, like a token that a model parks its attention on, makes the preconditioner stiff in its direction.
    A fit that held it out would then stop too early, and so be changed by an item that it should not see.
    """
    middle = np.median(x[:: max(1, len(x) // _ITEMS_FOR_THE_MIDDLE)].astype(np.float32), axis=0)
    require_finite(middle)
    offsets = x - middle
    squares = np.einsum("ij,ij->i", offsets, offsets)
    is_far = squares > _FAR**2 * np.quantile(squares, 0.75, method="lower")
    groups = np.unique(training[:, is_far], axis=0, return_inverse=True)[1]
    return [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]


def _minimise(
    x: Array, means: Array, loss: LogLoss, penalty: Array, spectrum: Spectrum, start: tuple[Array, Array, Array]
) -> tuple[Array, Array, Array]:
    """Improve weights, intercepts and logits by preconditioned conjugate gradients. Each row is one regression."""
    xp = array_namespace(x)
    (vectors, values, rest), (w, b, z) = spectrum, start
    level = xp.mean(penalty, axis=1, keepdims=True)
    # A feature that hardly varies in one training set, as a sparse one can, has little curvature there. Unless its
    # steps are lengthened to match, the fit looks converged too soon, and is far off on the held-out items.
    lengthening = (level / penalty - 2).clip(0, None)
    any_flat = bool(xp.max(lengthening) > 0)
    weights, intercepts, logits = (xp.empty_like(part) for part in start)
    active = xp.arange(len(w), device=device(x))
    step_w, step_b = xp.zeros_like(w), xp.zeros_like(b)
    old_w, old_b, old_gain = step_w, step_b, xp.ones_like(b)
    for _ in range(MAX_STEPS):
        error, curve = loss.derivatives(z)
        pull = penalty * w
        grad_w, grad_b = error @ x + pull, loss.total(error)
        mass = loss.total(curve) + 1e-6
        floor = 1 / (mass * rest + level)
        new_w = floor * grad_w + ((grad_w @ vectors) * (1 / (mass * values + level) - floor)) @ vectors.T
        new_b = grad_b / mass
        if any_flat:
            centre = means[active]
            extra = floor * lengthening[active] * (grad_w - centre * grad_b)
            new_w, new_b = new_w + extra, new_b - dot(xp, extra, centre)
        gain = dot(xp, grad_w, new_w) + grad_b * new_b
        going = (gain > TOLERANCE * dot(xp, w, pull) + 1e-8)[:, 0]
        if worth_dropping(going):
            weights[active], intercepts[active], logits[active] = w, b, z
            if not going.any():
                return weights, intercepts, logits
            active, w, b, z, loss, penalty, level = (a[going] for a in (active, w, b, z, loss, penalty, level))
            error, curve, pull, grad_w, grad_b = (a[going] for a in (error, curve, pull, grad_w, grad_b))
            new_w, new_b, gain, step_w, step_b = (a[going] for a in (new_w, new_b, gain, step_w, step_b))
            old_w, old_b, old_gain, going = (a[going] for a in (old_w, old_b, old_gain, going))
        beta = ((gain - dot(xp, grad_w, old_w) - grad_b * old_b) / old_gain).clip(0, None)
        step_w, step_b = beta * step_w - new_w, beta * step_b - new_b
        old_w, old_b, old_gain = new_w, new_b, xp.where(going[:, None], gain, 1.0)
        step_z = step_w @ x.T + step_b
        size = loss.step_size(z, (error, curve), step_z, dot(xp, pull, step_w), dot(xp, penalty * step_w, step_w))
        size = xp.where(going[:, None], size, 0.0)
        w, b, z = w + size * step_w, b + size * step_b, z + size * step_z
    weights[active], intercepts[active], logits[active] = w, b, z
    late = int(going.sum())
    notice(f"{late} probe fits had not converged after {MAX_STEPS} steps. Smaller C values converge sooner.")
    return weights, intercepts, logits
