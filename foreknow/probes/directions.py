"""Directions for many sets of labels at once, as a real one and its shuffled controls need."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from jaxtyping import Float, Int

from foreknow import probes
from foreknow.records import Item

Fit = Literal["means", "probe"]
FITS: tuple[Fit, ...] = ("means", "probe")

Activations = Float[np.ndarray, "items width"]
Labels = Float[np.ndarray, "items sets"]
Vectors = Float[np.ndarray, "width sets"]

_SMALLEST_TOPIC = 5
_MOST_STEPS, _TOLERANCE, _MOMENTUM = 60, 2e-3, 0.4


def topic_codes(items: Sequence[Item]) -> Int[np.ndarray, " items"]:
    """Topics with very few items count as one, as centring would leave nothing of them."""
    _, codes, sizes = np.unique([item.topic or "" for item in items], return_inverse=True, return_counts=True)
    return np.unique(np.where(sizes[codes] < _SMALLEST_TOPIC, -1, codes), return_inverse=True)[1]


def centred(values: np.ndarray, topics: Int[np.ndarray, " items"]) -> np.ndarray:
    """Less the mean of each row's topic, in float32."""
    result = np.array(values, dtype=np.float32)
    for topic in np.unique(topics):
        result[topics == topic] -= result[topics == topic].mean(axis=0, dtype=float)
    return result


def fitted_units(fit: Fit, x: Activations, labels: Labels) -> Vectors:
    """A unit vector for each set of labels, from activations that are centred. It is 0 where they do not vary."""
    vectors = x.T @ labels if fit == "means" else _probe_weights(x, labels)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=0), np.finfo(np.float32).tiny)


def class_gap(projections: Float[np.ndarray, " items"], y: np.ndarray, topics: np.ndarray) -> float:
    """How far the successes' mean lies beyond the failures', within topics."""
    within = centred(y, topics)
    return float(projections @ within / (within @ within))


def _probe_weights(x: Activations, labels: Labels) -> Vectors:
    """What a default `LinearProbe` gives for each set. Their Newton steps all use one bound on the curvature.

    The weights are kept as a combination of the items, so a step is one product of (items, items) by (items, sets).
    """
    penalty, spread = 1 / probes.LinearProbe().C, x.std(axis=0)
    scales = np.where(spread > 1e-5 * spread.max(), spread, np.inf)
    scaled = x / scales
    inverse = np.linalg.inv((scaled @ scaled.T).astype(float) / 4 + penalty * np.eye(len(x))).astype(np.float32)
    weights, logits = np.zeros_like(labels), np.zeros_like(labels)
    weight_step, logit_step = np.zeros_like(labels), np.zeros_like(labels)
    for _ in range(_MOST_STEPS):
        errors = (1 + np.tanh(logits / 2)) / 2 - labels
        gradient = errors + penalty * weights
        if np.abs(gradient).max() < _TOLERANCE:
            break
        newton = inverse @ gradient
        weight_step = _MOMENTUM * weight_step - newton
        logit_step = _MOMENTUM * logit_step - 4 * (gradient - penalty * newton + errors.mean(axis=0))
        weights += weight_step
        logits += logit_step
    return scaled.T @ weights / scales[:, None]
