import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from foreknow.config import ProbeConfig
from foreknow.metrics.label_scores import shares
from foreknow.probes import text
from foreknow.probes.familiarity import Familiarity
from foreknow.probes.splits import stratified_folds
from foreknow.probes.targets import Prober


def world(width=6, n=90):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 1, width))
    number = x[:, 0, 0] + rng.normal(size=n)
    return x, number, np.searchsorted([-0.5, 0.7], number)


def dealt(y, strata, config):
    return stratified_folds(y, strata, np.arange(len(y)), None, config, 0)


@pytest.mark.parametrize("width", [6, 200])
def test_the_numeric_probe_is_nested_ridge_regression(width):
    x, y, strata = world(width)
    config = ProbeConfig(repeats=1, folds=3, c_values=(0.003, 0.1, 1), scalings=("standard",))
    folds, z = dealt(y, strata, config), StandardScaler().fit_transform(x[:, 0])
    expected = np.empty(len(y))
    for test in folds.held_out:
        grid, inner = {"alpha": [1 / c for c in config.c_values]}, PredefinedSplit(folds.index[~test])
        search = GridSearchCV(Ridge(), grid, cv=inner, scoring="neg_mean_squared_error").fit(z[~test], y[~test])
        expected[test] = search.predict(z[test])
    np.testing.assert_allclose(Prober("numeric", config).sweep(x, folds).scores, expected, atol=1e-8)


def test_the_probe_for_classes_is_one_against_the_rest():
    x, _, y = world()
    config = ProbeConfig(repeats=1, folds=3, c_values=(0.1,), scalings=("standard",))
    folds = dealt(y, y, config)
    reference = make_pipeline(StandardScaler(), OneVsRestClassifier(LogisticRegression(C=0.1, tol=1e-8)))
    expected = cross_val_predict(reference, x[:, 0], y, cv=PredefinedSplit(folds.index), method="predict_proba")
    np.testing.assert_allclose(Prober("classes", config).sweep(x, folds).scores, expected, atol=2e-3)
    np.testing.assert_allclose(Prober("classes", config, reference).sweep(x, folds).scores, expected, atol=1e-8)


def test_the_text_baseline_is_the_same_on_sparse_features(monkeypatch):
    _, y, strata = world(n=30)
    config = ProbeConfig(repeats=1, folds=3)
    texts, folds = [f"{'big' if value > 0 else 'small'} {n}" for n, value in enumerate(y)], dealt(y, strata, config)
    dense = Prober("numeric", config).from_text(texts, folds).scores
    monkeypatch.setattr(text, "MOST_DENSE", 0)
    np.testing.assert_allclose(Prober("numeric", config).from_text(texts, folds).scores, dense, atol=0.01)


@pytest.mark.parametrize("kind", ["binary", "classes", "numeric"])
def test_a_statistic_matches_its_reference_and_its_error_the_bootstrap(kind):
    x, number, codes = world(n=200)
    score = x[:, 0, 0].round(1)
    chances = np.exp(np.c_[-score, 0 * score, score])
    chances /= chances.sum(axis=1, keepdims=True)
    y, scores, expected = {
        "binary": (codes > 0, score, roc_auc_score(codes > 0, score)),
        "classes": (codes, chances, roc_auc_score(codes, chances, multi_class="ovr")),
        "numeric": (number, score, spearmanr(number, score).statistic),
    }[kind]
    values = shares(kind, y, scores)
    assert values.mean() == pytest.approx(expected)
    draws = [
        shares(kind, y[rows], scores[rows]).mean() for rows in np.random.default_rng(1).integers(200, size=(150, 200))
    ]
    assert values.std() / 200**0.5 == pytest.approx(np.std(draws), rel=0.2)


@pytest.mark.parametrize(("kind", "level"), [("binary", 0.5), ("numeric", 0)])
def test_knowing_only_the_topic_is_chance_within_topics(kind, level):
    topics = np.arange(200) % 2
    y = topics + np.random.default_rng(0).normal(size=200)
    y = y > 0.5 if kind == "binary" else y
    assert shares(kind, y, 1.0 * topics).mean() > level + 0.1
    assert shares(kind, y, 1.0 * topics, topics).mean() == pytest.approx(level)


def test_few_familiar_activations_are_flagged_and_most_shifted_ones():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2400, 4)) @ rng.normal(size=(4, 64)) + rng.normal(size=(2400, 64))
    fitted = Familiarity.fit(x[:400], np.arange(400) % 5)
    assert 0 < np.mean(fitted.distance(x[400:]) > fitted.limit) < 0.025
    assert np.mean(fitted.distance(x[400:] + 1.5 * rng.normal(size=64)) > fitted.limit) > 0.9
