"""One permutation test for many cells, by the largest standardised effect (Westfall and Young's single step)."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from foreknow.metrics.effects import ALPHA

Cells = Float[np.ndarray, "*cells"]


class FamilyWise(NamedTuple):
    z: Cells
    """The real effect over the spread of its cell."""
    p: Cells
    """Two-sided, and corrected for all the cells. The smallest is that of the whole family."""
    spread: Cells
    critical: float
    """The size of z beyond which p is 0.05 or less."""


def family_wise(effects: Float[np.ndarray, "*cells sets"]) -> FamilyWise:
    """The first set of labels is the real one. It counts towards each spread as the others do, so the test is exact."""
    spread = np.sqrt(np.mean(np.square(effects, dtype=float), axis=-1))
    z = effects / np.where(spread > 0, spread, 1)[..., None]
    largest = np.sort(np.abs(z).reshape(-1, z.shape[-1]).max(axis=0)[1:])
    as_large = len(largest) - np.searchsorted(largest, np.abs(z[..., 0]) * (1 - 1e-6))
    critical = largest[-max(1, int(ALPHA * (len(largest) + 1)))]
    return FamilyWise(z[..., 0], (1 + as_large) / (1 + len(largest)), spread, float(critical))
