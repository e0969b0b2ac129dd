"""Arrays that are as hard to fit as real activations: a power-law spectrum, uneven scales and an offset."""

from functools import cache

import numpy as np


def activations(y: np.ndarray, layers: int, width: int, seed: int = 0) -> np.ndarray:
    """The outcome is readable in every layer, and best two thirds of the way up. `seed` varies the rows alone."""
    fixed, rows = np.random.default_rng(0), np.random.default_rng([1, seed])
    x = np.empty((len(y), layers, width), np.float32)
    mixing = _mixing(width)
    for layer in range(layers):
        latent = rows.standard_normal((len(y), width), np.float32)
        strength = 0.15 + 0.3 * np.exp(-(((layer + 0.5) / layers - 0.66) ** 2) / 0.05)
        latent[:, 5:45:4] += strength * y[:, None]
        scales = fixed.lognormal(0, 0.5, width) * np.where(np.arange(width) < 3, 20, 1)
        x[:, layer] = (latent @ mixing)[:, fixed.permutation(width)] * scales + fixed.normal(size=width)
    return x


@cache
def _mixing(width: int) -> np.ndarray:
    rotation = np.linalg.qr(np.random.default_rng(2).normal(size=(width, width)))[0]
    return (np.arange(1, width + 1)[:, None] ** -0.5 * rotation).astype(np.float32)
