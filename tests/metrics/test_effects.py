import numpy as np
import pytest

from foreknow.metrics.effects import against_controls, slopes


def test_a_planted_slope_beats_the_controls_and_an_ordinary_one_rarely_does():
    rng, doses, found = np.random.default_rng(0), [-2, 0, 1], []
    for planted in [3] + [None] * 100:
        true = rng.normal(size=21) * 0.5
        true[0] = planted or true[0]
        logit = rng.normal(size=(10, 1, 1)) + true[:, None] * doses
        fitted = slopes(logit, doses)
        ranked = against_controls(fitted[:, 0], fitted[:, 1:], np.arange(10))
        assert ranked.effect.value == pytest.approx(true[0])
        found.append(ranked.exceeds_controls)
    assert found[0] and sum(found[1:]) <= 10
