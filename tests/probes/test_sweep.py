import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from foreknow import ForeknowError
from foreknow.config import ProbeConfig
from foreknow.metrics import auroc
from foreknow.metrics.discrimination import weighted_auroc
from foreknow.probes import LinearProbe, sweep
from foreknow.probes.layers import sweep_on
from foreknow.probes.splits import Folds, log_loss, make_folds


def planted(seed, n=200, layers=5, width=40, strength=2.0, layer=3):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(n, layers, width)), rng.random(n) < 0.4
    x[:, layer, :4] += strength / 2 * y[:, None]
    return x.astype(np.float32), y


def reference(x, y, train, c, scaling):
    scaler = StandardScaler().fit(x[train].astype(float))
    z = (x - scaler.mean_) / (scaler.scale_ if scaling == "standard" else np.sqrt(scaler.var_.mean()))
    return LogisticRegression(C=c, tol=1e-9, max_iter=5000).fit(z[train], y[train]).decision_function(z)


@pytest.mark.parametrize("scaling", ["standard", "global"])
@pytest.mark.parametrize("c", [1e-3, 1.0, 30.0])
@pytest.mark.parametrize("width", [5, 300])
def test_probe_matches_scikit_learn_on_badly_scaled_features(scaling, c, width):
    x, y = planted(0, 120, 1, width, layer=0)
    x = x[:, 0] * np.geomspace(0.1, 30, width, dtype=np.float32) + 2000
    x[:, -1] = 7
    expected = reference(x, y, slice(None), c, scaling)
    np.testing.assert_allclose(LinearProbe(c, scaling).fit(x, y).decision_function(x), expected, atol=0.03, rtol=0.01)


def test_probe_is_a_scikit_learn_estimator():
    results = check_estimator(LinearProbe(C=1.0), on_fail=None, on_skip=None)
    assert len(results) > 30
    assert [r["check_name"] for r in results if r["status"] == "failed"] == []


def test_sweep_matches_a_plain_nested_loop():
    x, y = planted(1, 90, 3, 12, strength=1.5, layer=1)
    x *= np.geomspace(0.3, 3, 12, dtype=np.float32)
    result = sweep(x, y, folds=3, c_values=[0.01, 0.3])
    grid = [(k, c, s) for k in range(3) for c in (0.01, 0.3) for s in ("standard", "global")]
    expected = np.empty(len(y))
    for outer in range(3):
        train = result.folds != outer

        def loss(k, c, s, outer=outer, train=train):
            inner = [result.folds == fold for fold in range(3) if fold != outer]
            return sum(log_loss(y, reference(x[:, k], y, train & ~rows, c, s))[rows].sum() for rows in inner)

        k, c, s = min(grid, key=lambda setting: loss(*setting))
        expected[~train] = reference(x[:, k], y, train, c, s)[~train]
    np.testing.assert_allclose(result.scores, 1 / (1 + np.exp(-expected)), atol=2e-3)


def test_a_planted_layer_is_found():
    x, y = planted(0)
    result = sweep(x, y)
    assert result.best_layer == 3 == np.argmax(result.auroc_by_layer)
    assert result.auroc == auroc(y, result.scores) > 0.85
    assert set(np.argsort(-result.probe.coef_[0])[:4]) == {0, 1, 2, 3}


def test_noise_gives_a_half_where_picking_the_layer_afterwards_does_not():
    results = [sweep(*planted(seed, 120, 12, 20, strength=0), seed=seed) for seed in range(20)]
    assert np.mean([r.auroc for r in results]) == pytest.approx(0.5, abs=0.035)
    assert np.mean([r.auroc_by_layer.max() for r in results]) > 0.56


def test_groups_stop_a_probe_from_memorising_repeated_items():
    x, y = planted(0, 80, 2, 100, strength=0, layer=0)
    x, y, groups = np.repeat(x, 4, axis=0), np.repeat(y, 4), np.repeat([f"g{i}" for i in range(80)], 4)
    result = sweep(x, y, groups)
    assert sweep(x, y).auroc > 0.9 and result.auroc < 0.65
    assert all(len(set(result.folds[groups == name])) == 1 for name in groups)
    assert np.ptp([y[result.folds == fold].mean() for fold in range(5)]) < 0.1


def test_a_folds_own_labels_do_not_reach_its_scores():
    x, y = planted(2, strength=1)
    folds = make_folds(y, None, 5, 0)
    own = folds.index == 0
    first, second = (sweep_on(x, Folds(labels, folds.index), ProbeConfig()).scores for labels in (y, y ^ own))
    np.testing.assert_allclose(first[own], second[own], atol=1e-3)
    assert np.abs(first - second)[~own].max() > 0.05


@pytest.mark.parametrize("device", ["cpu:0", "cuda"])
@pytest.mark.parametrize("shape", [(200, 5, 40), (100, 4, 150)])
def test_the_solver_gives_the_same_on_torch(device, shape):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    x, y = planted(0, *shape)
    np.testing.assert_allclose(sweep(x, y, device=device).scores, sweep(x, y).scores, atol=2e-3)


def test_half_precision_with_huge_values_and_constant_layers():
    x, y = planted(0)
    x[:, :, 9], x[:, 0] = x[:, :, 9] * 100 + 22000, 1
    result = sweep(x.astype(np.float16), y)
    assert result.auroc > 0.85 and abs(result.auroc_by_layer[0] - 0.5) < 0.05


def test_bad_input_is_named():
    x, y = planted(0)
    broken = x.copy()
    broken[0, 0, 0] = np.nan
    for arguments, message in [
        ((x[:, 0], y), "items, layers, width"),
        ((x, np.zeros(200, bool)), "too few successes"),
        ((x, y, [1, 2]), "one group per item"),
        ((broken, y), "NaN"),
    ]:
        with pytest.raises(ForeknowError, match=message):
            sweep(*arguments)


def test_stratifying_by_topic_keeps_a_topic_detector_near_chance_within_topics():
    rng, topics = np.random.default_rng(0), np.repeat(range(8), 50)
    y, x = rng.random(400) < np.linspace(0.2, 0.7, 8)[topics], np.eye(8)[topics][:, None]

    def within(strata):
        scores = sweep_on(x, make_folds(y, None, 5, 0, strata), ProbeConfig()).scores
        return weighted_auroc(np.ones((1, 400)), y, scores, topics)[0]

    assert within(None) < 0.42 and within(topics) > 0.45
