"""The angle between two directions, corrected for the noise in each."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from foreknow.probes.directions import centred
from foreknow.probes.shuffling import SHUFFLES, with_shuffles

SPLITS = 10
LEAST_RELIABILITY = 0.1

Labelled = tuple[Float[np.ndarray, "items layers width"], Float[np.ndarray, " items"]]


class Agreement(NamedTuple):
    """The cosines between two directions, with one entry for each layer."""

    corrected: list[float | None]
    """The cosine after allowing for noise, or None where a direction is too noisy."""
    of_halves: list[float]
    reliability_first: list[float]
    reliability_second: list[float]


def corrected(across: float, within_first: float, within_second: float) -> float | None:
    """Correct a cosine for noise, which pulls it towards 0. Return None if there is too much.

    Args:
        across: The cosine between the two directions.
        within_first, within_second: Each direction's cosine with itself, on two halves of the
            items.
    """
    if min(within_first, within_second) < LEAST_RELIABILITY:
        return None
    return float(np.clip(across / np.sqrt(within_first * within_second), -1, 1))


def random_half(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mask that picks a random half of the groups."""
    codes = np.unique(groups, return_inverse=True)[1]
    return rng.permutation(codes.max() + 1)[codes] % 2 == 0


def corrected_cosines(
    first: Labelled, second: Labelled, topics: np.ndarray, groups: np.ndarray, seed: int
) -> Agreement:
    """Compare two directions at every layer. Each is a difference of means within topics, on the same items.

    Two directions from the same items share their noise, so each is compared with the other's other half. Noise
    that lies along a few axes agrees with itself, so a direction's reliability must also beat its shuffled labels'.
    """
    rng, by_split = np.random.default_rng(seed), []
    labelled = [(x, with_shuffles(y, topics, groups, SHUFFLES, seed)) for x, y in (first, second)]
    for _ in range(SPLITS):
        half = random_half(groups, rng)
        (a, b), (c, d) = ([_units(*own, topics, rows) for rows in (half, ~half)] for own in labelled)
        by_split.append([(_cosines(a, d) + _cosines(b, c)) / 2, _cosines(a, b), _cosines(c, d)])
    cosines = np.mean(by_split, axis=0)
    across, within_first, within_second = cosines[:, 0].tolist()
    reliable = (cosines[1:, 0] > cosines[1:, 1:].max(axis=1)).all(axis=0)
    found = map(corrected, across, within_first, within_second)
    kept = [cosine if beats_shuffles else None for cosine, beats_shuffles in zip(found, reliable, strict=True)]
    return Agreement(kept, across, within_first, within_second)


def _units(
    x: np.ndarray, labels: np.ndarray, topics: np.ndarray, rows: np.ndarray
) -> Float[np.ndarray, "sets layers width"]:
    vectors = np.tensordot(centred(labels[rows], topics[rows]).T, x[rows] - x[0], 1)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def _cosines(a: np.ndarray, b: np.ndarray) -> Float[np.ndarray, "sets layers"]:
    return (a * b).sum(axis=-1)
