import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

from foreknow.metrics.contracts import by_dose
from foreknow.metrics.intervals import clopper_pearson


@pytest.mark.parametrize("hits", [0, 7, 30])
def test_clopper_pearson_matches_statsmodels(hits):
    np.testing.assert_allclose(clopper_pearson(hits, 30), proportion_confint(hits, 30, method="beta"))


def test_invalid_replies_are_neither_accepted_nor_declined():
    accepted = np.array([1, 1, 0, 0], bool).reshape(4, 1, 1)
    valid = np.array([1, 1, 1, 0], bool).reshape(4, 1, 1)
    (row,) = by_dose(np.zeros((4, 1, 1)), accepted, valid, [0], np.array([1, -3, 1, 1]), np.arange(4), 0)
    assert (row.acceptance.value, row.valid.value, row.profit.value) == (pytest.approx(2 / 3), 0.75, -0.5)
