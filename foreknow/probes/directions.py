"""Allowing for topics when a direction is found."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

_SMALLEST_TOPIC = 5


def topic_codes(topics: Sequence[str | None]) -> Int[np.ndarray, " items"]:
    """Number the topics from 0. Those with very few items count as one, as centring would leave nothing of them."""
    _, codes, sizes = np.unique([topic or "" for topic in topics], return_inverse=True, return_counts=True)
    return np.unique(np.where(sizes[codes] < _SMALLEST_TOPIC, -1, codes), return_inverse=True)[1]


def centred(values: np.ndarray, topics: Int[np.ndarray, " items"]) -> np.ndarray:
    """Subtract from each row the mean of its topic, in float32."""
    result = np.array(values, dtype=np.float32)
    for topic in np.unique(topics):
        result[topics == topic] -= result[topics == topic].mean(axis=0, dtype=float)
    return result
