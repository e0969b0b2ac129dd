import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm
from sklearn.metrics import mutual_info_score

from foreknow import ForeknowError
from foreknow.metrics import meta_d_prime
from foreknow.metrics.metacognition import metacognition, ratings


def test_the_reference_values():
    fit = meta_d_prime([52, 32, 35, 37, 26, 12, 4, 2], [2, 5, 15, 22, 33, 38, 40, 45])
    assert (fit.d_prime, fit.meta_d_prime, fit.m_ratio) == pytest.approx((1.5350, 1.6338, 1.0643), abs=1e-4)
    fit = meta_d_prime([60, 45, 40, 30, 12, 8, 4, 1], [8, 14, 22, 36, 30, 32, 30, 28])
    assert (fit.d_prime, fit.criterion, fit.meta_d_prime) == pytest.approx((1.3934, 0.4446, 1.2516), abs=1e-4)


def chances(d, c, meta, gaps):
    """The model written out plainly: each class's chance of each cell."""
    middle, k = meta * c / d, len(gaps) // 2
    bounds = np.r_[-np.inf, middle - np.cumsum(gaps[:k])[::-1], middle, middle + np.cumsum(gaps[k:]), np.inf]
    rows = []
    for side in (-0.5, 0.5):
        mass, low, first = (
            np.diff(norm.cdf(bounds - side * meta)),
            norm.cdf(middle - side * meta),
            norm.cdf(c - side * d),
        )
        rows.append(np.r_[mass[: k + 1] / low * first, mass[k + 1 :] / (1 - low) * (1 - first)])
    return np.array(rows)


@pytest.mark.parametrize(
    ("d", "c", "meta"), [(1.5, 0, 1.5), (2, 0.5, 0.8), (0.6, -0.3, 1.4), (1, 0.2, -0.5), (1, 0, 0)]
)
def test_simulated_observers_are_recovered_and_the_fit_matches_a_plain_optimiser(d, c, meta):
    rng, true = np.random.default_rng(0), chances(d, c, meta, np.array([0.4, 0.6, 0.5, 0.3]))
    fit = meta_d_prime(*rng.multinomial(200_000, true))
    assert (fit.d_prime, fit.criterion, fit.meta_d_prime) == pytest.approx((d, c, meta), abs=0.03)
    counts = rng.multinomial(60, true)
    fit = meta_d_prime(*counts)
    plain = minimize(
        lambda t: -((counts + 1 / 6) * np.log(chances(fit.d_prime, fit.criterion, t[0], np.exp(t[1:])))).sum(),
        [1, -1, -1, -1, -1],
    )
    assert fit.meta_d_prime == pytest.approx(plain.x[0], abs=2e-3)


def test_what_is_undefined_says_why():
    assert meta_d_prime([5, 5, 5, 5], [5, 5, 5, 5]).reason == "d' is not above 0"
    constant = meta_d_prime([30, 0, 0, 10], [10, 0, 0, 30])
    assert constant.m_ratio is None and constant.d_prime > 1 and "constant" in constant.reason
    for counts in (([1, 2, 3], [1, 2, 3]), ([1, 2, 3, -4], [1, 2, 3, 4]), ([0] * 4, [1] * 4)):
        with pytest.raises(ForeknowError):
            meta_d_prime(*counts)


def observer(rng, n, d):
    second = rng.random(n) < 0.5
    evidence = rng.normal(size=n) + d * (second - 0.5)
    return (evidence > 0) == second, np.abs(evidence), second.astype(float), np.arange(n)


def test_intervals_cover_an_ideal_observer_and_a_blind_one():
    rng, ideal, blind = np.random.default_rng(0), [], []
    for seed in range(12):
        y, scores, second, groups = observer(rng, 400, 1.5)
        ideal.append(metacognition(y, scores, second, groups, seed))
        blind.append(metacognition(y, rng.random(400), None, groups, seed))
    assert sum(row["m_ratio_ci"][0] < 1 < row["m_ratio_ci"][1] for row in ideal) >= 10
    assert all(row["meta_i_ci"][0] > 0 for row in ideal) and all(row["meta_i_ci"][0] < 0 for row in blind)
    assert (
        abs(np.mean([row["meta_i"] for row in blind])) < 0.003 < np.mean([row["meta_i_uncorrected"] for row in blind])
    )
    assert ideal[-1]["meta_i_uncorrected"] == pytest.approx(mutual_info_score(y, ratings(scores)) / np.log(2))
    assert blind[0]["m_ratio"] is None and "two options" in blind[0]["reason"]


def test_a_d_prime_near_zero_gives_no_ratio_and_ties_share_a_rating():
    found = metacognition(*observer(np.random.default_rng(1), 200, 0.05), 0)
    assert found["m_ratio"] is None and "not clearly above 0" in found["reason"] and found["meta_i"] is not None
    assert ratings(np.array([0.9] * 19 + [0.1])).tolist() == [1] * 19 + [0]
