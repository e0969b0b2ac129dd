import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import StandardScaler

from foreknow import Direction, ForeknowError
from foreknow.config import ProbeConfig
from foreknow.metrics import auroc
from foreknow.probes import LinearProbe, solver, sweep, text
from foreknow.probes.layers import sweep_on
from foreknow.probes.splits import Folds, make_folds, stack
from foreknow.records.activations import Activations


def planted(seed=0, n=90, strength=1.5):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(n, 3, 10)), rng.random(n) < 0.4
    x[:, 2, :3] += strength * y[:, None]
    return x, y


def test_repeats_average_the_log_odds_of_separate_sweeps(monkeypatch):
    x, y = planted(strength=0.7)
    folds = make_folds(y, np.arange(90) // 2, 4, 0, repeats=3)
    assert len({tuple(index) for index in folds.indices}) == 3
    assert (folds.indices[:, ::2] == folds.indices[:, 1::2]).all()
    separate = [sweep_on(x, Folds(y, index), ProbeConfig()).cross_fit for index in folds.indices]
    monkeypatch.setattr(solver, "_VALUES_AT_ONCE", 1)
    together = sweep_on(x, folds, ProbeConfig())
    np.testing.assert_allclose(together.scores, expit(np.mean([f.out_of_fold for f in separate], 0)), atol=2e-3)
    stacked = np.mean([stack([fit]).out_of_fold for fit in separate], 0)
    np.testing.assert_allclose(stack([together.cross_fit]).out_of_fold, stacked, atol=0.02)
    assert together.auroc == auroc(y, together.scores)


def test_the_best_layer_is_the_peak_of_the_curve_even_in_noise():
    for seed in range(4):
        found = sweep(*planted(seed, strength=0), folds=3)
        assert found.auroc_by_layer[found.best_layer] == found.auroc_by_layer.max()


@pytest.mark.parametrize("as_rows", [False, True])
def test_captured_layers_keep_their_numbers(as_rows):
    values, y = planted()
    x = Activations(values, [10, 15, 20], "mlp", "abc")
    found = sweep(list(x) if as_rows else x, y)
    assert (found.layers, found.best_layer) == ((10, 15, 20), 20)
    assert found.auroc_by_layer[found.best_layer] == max(found.auroc_by_layer)
    direction = Direction.from_probe(found.probe, x[:, found.best_layer], found.best_layer)
    assert (direction.layer, direction.site, direction.fingerprint) == (20, "mlp", "abc")


def test_an_estimator_gives_what_scikit_learn_gives_on_the_same_folds():
    x, y = planted()
    given = LogisticRegression(C=100)
    found = sweep(x, y, estimator=given, folds=3)
    assert found.best_layer == 2 and (found.folds == sweep(x, y, folds=3).folds).all()
    expected = cross_val_predict(given, x[:, 2], y, cv=PredefinedSplit(found.folds), method="predict_proba")
    np.testing.assert_allclose(found.scores, expected[:, 1], atol=1e-6)
    assert not hasattr(given, "coef_") and found.probe.coef_.shape == (1, 10)


@pytest.mark.parametrize("estimator", [RidgeClassifier(), RandomForestClassifier(5)])
def test_any_estimator_finds_the_planted_layer_and_repeats_itself(estimator):
    x, y = planted(strength=2.5)
    first, second = (sweep(x, y, estimator=estimator, folds=3) for _ in range(2))
    assert first.best_layer == 2 and first.auroc > 0.9
    np.testing.assert_array_equal(first.scores, second.scores)


def test_topics_give_the_auroc_within_them():
    rng, topics = np.random.default_rng(0), np.repeat(["easy", "hard"], 100)
    y = rng.random(200) < np.where(topics == "easy", 0.85, 0.15)
    x = rng.normal(size=(200, 1, 4)) + 3 * (topics == "easy")[:, None, None]
    found = sweep(x, y, topics=topics)
    assert found.auroc > 0.75 and found.auroc_within_topic < 0.62


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"topics": ["a"]}, "one topic per item"),
        ({"repeats": 0}, "repeats"),
        ({"estimator": LogisticRegression}, "scikit-learn estimator"),
        ({"estimator": StandardScaler()}, "predicts nothing"),
    ],
)
def test_bad_options_are_named(given, message):
    with pytest.raises(ForeknowError, match=message):
        sweep(*planted(), **given)


def test_a_wide_probe_with_rare_successes_converges_or_says_so(monkeypatch, capsys):
    rng, y = np.random.default_rng(0), np.arange(200) < 6
    x = (rng.normal(size=(200, 50)) / np.arange(1, 51)) @ rng.normal(size=(50, 4096))
    x += 0.05 * rng.normal(size=x.shape)
    expected = LogisticRegression(C=0.01, tol=1e-8, max_iter=2000).fit(StandardScaler().fit_transform(x), y).coef_[0]
    weights = LinearProbe().fit(x, y).coef_[0] * x.std(axis=0)
    assert weights @ expected / np.linalg.norm(weights) / np.linalg.norm(expected) > 0.999
    assert not capsys.readouterr().err
    monkeypatch.setattr(solver, "MAX_STEPS", 2)
    LinearProbe().fit(x, y)
    assert "had not converged" in capsys.readouterr().err


def test_the_text_baselines_dense_path_matches_scikit_learn(monkeypatch):
    rng = np.random.default_rng(0)
    y = rng.random(60) < 0.5
    texts = [f"What is {rng.integers(10, 150 if easy else 999)} squared?" for easy in y]
    folds = make_folds(y, None, 3, 0)
    dense = text.text_baseline(texts, folds)
    monkeypatch.setattr(text, "MOST_DENSE", 0)
    np.testing.assert_allclose(dense.out_of_fold, text.text_baseline(texts, folds).out_of_fold, atol=0.05)
