import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from foreknow.probes import solver
from foreknow.probes.splits import make_folds

C_VALUES, SCALINGS = (1e-3, 0.1, 1.0), ("standard", "global")


def wide(items=120, width=400):
    rng = np.random.default_rng(0)
    y, latent = rng.random(items) < 0.4, rng.normal(size=(items, width))
    latent[:, 3:9] += 0.5 * y[:, None]
    x = (latent / np.arange(1, width + 1) ** 0.5) @ rng.normal(size=(width, width))
    return (x * rng.lognormal(0, 0.5, width) + 30).astype(np.float32), y, make_folds(y, None, 3, 0).training


def exact(x, y, train, c, scaling):
    scaler = StandardScaler().fit(x[train].astype(float))
    z = (x - scaler.mean_) / (scaler.scale_ if scaling == "standard" else np.sqrt(scaler.var_.mean()))
    return LogisticRegression(C=c, solver="newton-cg", tol=1e-9).fit(z[train], y[train]).decision_function(z)


ALTERATIONS = {
    "plain": lambda x: x,
    "repeated items": lambda x: np.repeat(x[:30], 4, axis=0),
    "low rank": lambda x: (x[:, :5] - 30) @ (x[:5] - 30),
    "huge features": lambda x: x * np.where(np.arange(x.shape[1]) < 2, 1e3, 1).astype(np.float32),
    "a feature with an outlier": lambda x: np.c_[x, x[:, 0] + 10 * x[:, 0].std() * (np.arange(len(x)) == 0)],
}


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_folds_of_wide_data_match_scikit_learn(alteration):
    x, y, training = wide()
    x = ALTERATIONS[alteration](x)
    found = solver.fitted_logits(x, y, training, C_VALUES, SCALINGS, "cpu")[:, :, :2]
    expected = [[[exact(x, y, train, c, how) for train in training[:2]] for c in C_VALUES] for how in SCALINGS]
    np.testing.assert_allclose(found, expected, atol=0.03, rtol=0.01)


@pytest.mark.parametrize("width", [60, 400])
def test_folds_of_sparse_features_match_scikit_learn(width):
    _, y, training = wide()
    rng = np.random.default_rng(0)
    x = (rng.random((len(y), width)) < 0.03) * rng.exponential(size=(len(y), width))
    found = solver.fitted_logits(x, y, training, C_VALUES, ["standard"], "cpu")[0]
    expected = [[exact(x, y, train, c, "standard") for train in training] for c in C_VALUES]
    np.testing.assert_allclose(expit(found), expit(expected), atol=0.015)


def test_the_start_in_the_span_leaves_the_solver_almost_nothing_to_do(monkeypatch, capsys):
    x, y, training = wide()
    monkeypatch.setattr(solver, "MAX_STEPS", 4)
    solver.fitted_logits(x, y, training, C_VALUES, SCALINGS, "cpu")
    assert not capsys.readouterr().err
    monkeypatch.setattr(solver, "repays", lambda *_: False)
    solver.fitted_logits(x, y, training, C_VALUES, SCALINGS, "cpu")
    assert "had not converged" in capsys.readouterr().err


def test_held_out_labels_do_not_reach_a_fit_even_within_the_tolerance():
    x, y, training = wide()
    first, second = (
        solver.fitted_logits(x, labels, training, C_VALUES, SCALINGS, "cpu") for labels in (y, y ^ ~training[0])
    )
    np.testing.assert_allclose(first[:, :, 0], second[:, :, 0], atol=1e-3)
    assert np.abs(first - second).max() > 1


def test_constant_wide_data_gives_the_base_rate():
    x, y, training = wide()
    found = solver.fitted_logits(np.ones_like(x), y, training, C_VALUES, SCALINGS, "cpu")
    rates = np.array([y[train].mean() for train in training])[:, None]
    np.testing.assert_allclose(found, np.broadcast_to(np.log(rates / (1 - rates)), found.shape), atol=1e-4)


@pytest.mark.parametrize("width", [40, 400])
def test_an_item_far_outside_the_rest_does_not_change_the_fit_that_holds_it_out(width):
    x, y, training = wide(width=width)
    x[0] = 30 + 1e3 * (x[0] - 30)
    found = solver.fitted_logits(x, y, training, C_VALUES, SCALINGS, "cpu")
    expected = [[[exact(x, y, train, c, how) for train in training] for c in C_VALUES] for how in SCALINGS]
    np.testing.assert_allclose(expit(found)[..., 1:], expit(expected)[..., 1:], atol=0.01)
