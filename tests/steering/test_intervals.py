import numpy as np
import pytest
from scipy.stats import norm

from foreknow.steering.intervals import family_wise


def test_independent_cells_get_sidaks_correction():
    effects = np.random.default_rng(0).normal(size=(20, 20_000))
    effects[:, 0] = [3] + [0] * 19
    found = family_wise(effects * np.arange(1, 21)[:, None])
    assert found.p[0] == pytest.approx(1 - (1 - 2 * norm.sf(3)) ** 20, rel=0.1) and found.p[1:].min() == 1
    assert found.critical == pytest.approx(norm.isf((1 - 0.95 ** (1 / 20)) / 2), abs=0.03)


def test_it_is_exact_whatever_the_cells_share():
    """Each set of labels takes a turn as the real one, so 5% of the turns must pass."""
    rng = np.random.default_rng(0)
    effects = rng.standard_t(3, size=(30, 100)) + 2 * rng.normal(size=100)
    effects[0] = 0
    found = [family_wise(np.roll(effects, -turn, axis=1)) for turn in range(100)]
    assert sum(own.p.min() <= 0.05 for own in found) == 5
    assert all((own.p.min() <= 0.05) == (np.abs(own.z).max() > own.critical) for own in found)
