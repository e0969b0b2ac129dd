"""The class gap and its intervals, against statsmodels and by their coverage."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from foreknow.steering.decision import Replies, check_decision, failed_check
from foreknow.steering.gaps import GapRegression
from foreknow.steering.intervals import simultaneous_intervals, terms_of_a_mean


def items(seed, count=120):
    rng = np.random.default_rng(seed)
    topics, lengths = np.arange(count) % 3, rng.normal(size=(count, 1))
    y = (rng.normal(size=count) + lengths[:, 0] + topics > 1).astype(float)
    return y, topics, lengths, rng.normal(size=(count, 2)) * (1 + y[:, None]) + lengths + topics[:, None]


def test_the_gap_and_its_error_are_those_of_a_robust_regression():
    y, topics, lengths, x = items(0)
    regression = GapRegression(y, np.arange(120), topics, lengths)
    fit = sm.OLS(x[:, 0], np.column_stack([y, np.eye(3)[topics], lengths])).fit(cov_type="HC2")
    assert regression.weights @ x[:, 0] == pytest.approx(fit.params[0])
    assert np.linalg.norm(regression.error_terms(x).terms[:, 0]) == pytest.approx(fit.bse[0])


def test_a_group_counts_as_its_mean_however_large_it_is():
    y, topics, lengths, x = items(1)
    groups = np.repeat(np.arange(120), 1 + 40 * (np.arange(120) < 5))
    members = x[groups] + np.random.default_rng(0).normal(size=(len(groups), 2))
    means = np.array([members[groups == group].mean(axis=0) for group in range(120)])
    whole = GapRegression(y[groups], groups, topics[groups], lengths[groups])
    plain = GapRegression(y, np.arange(120), topics, lengths)
    np.testing.assert_allclose(whole.weights @ members, plain.weights @ means)
    for ours, theirs in zip(whole.error_terms(members), plain.error_terms(means), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)


def test_one_cell_gets_the_t_interval_of_its_mean():
    values = np.random.default_rng(0).normal(size=(12, 1))
    found = simultaneous_intervals(values.mean(axis=0), [terms_of_a_mean(values, np.arange(12), 12)], 9999, 0)
    assert found.at((0,)).interval == pytest.approx(stats.ttest_1samp(values[:, 0], 0).confidence_interval(), rel=0.02)


@pytest.mark.parametrize("successes", [4, 50])
def test_the_intervals_cover_thirty_cells_at_once_even_with_a_rare_label(successes):
    rng, missed = np.random.default_rng(0), 0
    regression = GapRegression(1.0 * (np.arange(100) < successes), np.arange(100), np.zeros(100), np.zeros((100, 1)))
    for seed in range(200):
        x = rng.normal(size=(100, 30))
        found = simultaneous_intervals(regression.weights @ x, [regression.error_terms(x)], 199, seed)
        missed += (found.lower > 0).any() or (found.upper < 0).any()
    assert 1 <= missed <= 18


def replies(log_odds, valid=1.0):
    count = log_odds.shape[1]
    return Replies(log_odds, np.tile(np.arange(count) < valid * count, (2, 1)), np.arange(count))


def test_a_shift_that_all_offers_share_is_not_following_the_labels():
    rng = np.random.default_rng(0)
    found = [check_decision([replies(rng.normal([[3], [-3]], 0.05, (2, 64)))]) for _ in range(100)]
    assert sum(own.follows_labels is True for own in found) <= 8
    assert sum(own.follows_labels is False for own in found) >= 85


@pytest.mark.parametrize(("count", "verdict"), [(8, "too little data"), (400, "does not take the decision")])
def test_the_same_replies_count_against_a_model_only_when_there_are_enough(count, verdict):
    decided, by_chance = (
        np.tile([[1.0, -1], [1, -1]], count // 2),
        np.tile([[1.0, 1, -1, -1], [1, -1, 1, -1]], count // 4),
    )
    assert failed_check(check_decision([replies(decided)])) is None
    assert failed_check(check_decision([replies(decided, valid=0.75)]))[0] == verdict
    assert failed_check(check_decision([replies(by_chance)]))[0] == verdict
