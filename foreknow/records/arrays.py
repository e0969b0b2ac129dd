"""Turning tensors and lists into NumPy arrays. NumPy is imported on use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np


def as_array(values: Any) -> np.ndarray:
    """Convert a list, an array or a torch tensor to a NumPy array.

    A tensor may be on a GPU, in bfloat16 or part of an autograd graph. It comes back in float32.
    """
    import numpy as np

    if hasattr(values, "detach"):
        return values.detach().cpu().float().numpy()
    if isinstance(values, list | tuple) and any(hasattr(value, "detach") for value in values):
        return np.array([as_array(value) for value in values])
    return np.asarray(values)
