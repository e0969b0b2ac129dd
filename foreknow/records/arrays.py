"""Turning tensors and lists into NumPy arrays. NumPy is imported on use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np


def as_array(values: Any) -> np.ndarray:
    """Return a plain array. A torch tensor may be on a card, in bfloat16 or part of a graph."""
    import numpy as np

    if hasattr(values, "detach"):
        return values.detach().cpu().float().numpy()
    if isinstance(values, list | tuple) and any(hasattr(value, "detach") for value in values):
        return np.array([as_array(value) for value in values])
    return np.asarray(values)
