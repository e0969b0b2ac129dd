import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score
from sklearn.metrics import roc_curve as reference_curve
from statsmodels.stats.multitest import multipletests

from foreknow import Forecast, ForeknowError
from foreknow.metrics import auroc, score_forecasts
from foreknow.metrics.calibration import calibration
from foreknow.metrics.discrimination import average_precision, risk_by_coverage, roc_curve, weighted_auroc
from foreknow.metrics.paired import grouped_auroc


def tied(seed, n=80):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.4
    return rng, y, np.round(y * 0.7 + rng.normal(size=n), 1)


def score(y, groups=None, topics=None, **columns):
    forecasts = [Forecast(name, "before", np.asarray(values, float)) for name, values in columns.items()]
    return score_forecasts(y, forecasts, groups=groups, topics=topics)


@pytest.mark.parametrize("seed", range(10))
def test_ranking_measures_match_scikit_learn(seed):
    rng, y, s = tied(seed)
    assert auroc(y, s) == pytest.approx(roc_auc_score(y, s))
    assert auroc(y, -s) == pytest.approx(1 - roc_auc_score(y, s))
    assert average_precision(y, s) == pytest.approx(average_precision_score(y, s))
    np.testing.assert_allclose(roc_curve(y, s), reference_curve(y, s, drop_intermediate=False)[:2])
    weights = rng.integers(0, 4, (3, len(y))).astype(float)
    np.testing.assert_allclose(weighted_auroc(weights, y, s), [roc_auc_score(y, s, sample_weight=w) for w in weights])
    topics = rng.integers(0, 12, len(y))
    pairs = [(a > b) + (a == b) / 2 for t in range(12) for a in s[y & (topics == t)] for b in s[~y & (topics == t)]]
    assert score(y, topics=topics, s=s)["forecasts"]["s"]["auroc_within_topic"] == pytest.approx(np.mean(pairs))


def test_delong_variance_matches_the_published_grades():
    poor, good = np.repeat(range(5), [2, 12, 1, 8, 18]), np.repeat(range(5), [37, 20, 3, 8, 4])
    result = score([1] * 41 + [0] * 72, wfns=np.r_[poor, good])["forecasts"]["wfns"]
    assert result["auroc"] == pytest.approx(0.82367886, abs=1e-8)
    assert result["auroc_variance"] == pytest.approx(0.00146991, abs=1e-8)


def test_a_forecast_that_only_knows_topics_is_at_chance_within_them():
    topics = np.repeat([0, 1], 100)
    y = np.random.default_rng(0).random(200) < 0.15 + 0.7 * topics
    result = score(y, topics=topics, s=topics)["forecasts"]["s"]
    assert result["auroc"] > 0.75 and result["auroc_within_topic"] == 0.5


def test_repeating_rows_within_groups_does_not_narrow_the_interval():
    rng, y, a = tied(0, 120)
    b = a + rng.normal(size=120)
    single = score(y, a=a, b=b)
    repeated = score(np.tile(y, 6), groups=np.tile(range(120), 6), a=np.tile(a, 6), b=np.tile(b, 6))
    assert repeated["forecasts"]["a"]["ci_method"] == "cluster bootstrap"
    np.testing.assert_allclose(repeated["forecasts"]["a"]["auroc_ci"], single["forecasts"]["a"]["auroc_ci"], atol=0.012)
    assert repeated["comparisons"][0]["z"] == pytest.approx(single["comparisons"][0]["z"], rel=0.08)


def test_missing_scores_are_counted_and_pairs_use_the_shared_rows():
    rng, y, a = tied(1)
    b = np.where(np.arange(80) < 20, np.nan, rng.normal(size=80))
    result = score(y, a=a, b=b, c=rng.normal(size=80), d=-a)
    assert result["forecasts"]["b"]["n_missing"] == 20
    expected = roc_auc_score(y[20:], a[20:]) - roc_auc_score(y[20:], b[20:])
    assert result["comparisons"][0]["difference"] == pytest.approx(expected)
    p, holm = ([c[key] for c in result["comparisons"]] for key in ("p", "p_holm"))
    np.testing.assert_allclose(holm, multipletests(p, method="holm")[1])


def test_undefined_figures_are_null_with_a_reason():
    one_class = score([1, 1, 1], s=[1, 2, 3])["forecasts"]["s"]
    assert one_class["auroc"] is None and "too few failures" in one_class["reason"]
    lone = score([1, 0, 0], s=[3, 2, 1])["forecasts"]["s"]
    assert (lone["auroc"], lone["auroc_ci"]) == (1, None)
    constant = score([1, 0, 1, 0], s=[2] * 4, t=[5] * 4)
    assert constant["forecasts"]["s"]["auroc"] == 0.5
    assert constant["comparisons"][0]["p"] is None and constant["comparisons"][0]["reason"]
    for y, s in (([1, 1], [1, 2]), ([1, 0], [np.nan, 1]), ([2, 0], [1, 2])):
        with pytest.raises(ForeknowError):
            auroc(y, s)


def test_calibration_by_hand():
    y, p = np.array([1, 0, 0, 1, 0], bool), np.array([1.0, 0.9, 0.3, 0.35, 0.29])
    result = calibration(y, p)
    assert result["brier"] == pytest.approx(brier_score_loss(y, p))
    assert result["overconfidence"] == pytest.approx(0.568 - 0.4)
    assert result["ece"] == pytest.approx((2 * 0.45 + 2 * 0.175 + 0.29) / 5)


def test_risk_does_not_depend_on_the_order_of_ties():
    np.testing.assert_allclose(risk_by_coverage(np.array([1, 0, 1], bool), np.array([2, 1, 1])), [0, 0.25, 1 / 3])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_perfect_ranking_of_few_items_is_not_a_certain_one(sign):
    y, topics = np.arange(30) < 10, np.repeat(["a", "b", "a", "c"], [3, 7, 4, 16])
    scores = sign * (y + np.linspace(0, 0.5, 30))
    found = score_forecasts(y, [Forecast("f", "before", scores)], topics=topics)["forecasts"]["f"]
    for key, n_pairs in (("auroc_ci", 10), ("auroc_within_topic_ci", 3)):
        exact = binomtest(n_pairs if sign > 0 else 0, n_pairs).proportion_ci()
        assert found[key] == pytest.approx(list(exact))
    assert grouped_auroc(y, scores, np.arange(30), 10).interval == pytest.approx(found["auroc_ci"])
