import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from foreknow import Activations, Direction, ForeknowError, Intervention
from foreknow.probes import LinearProbe, sweep

Y = np.arange(80) % 2 == 0
X = np.random.default_rng(0).normal(size=(80, 6)) * [1, 10, 0.1, 1, 1, 1] + np.outer(Y, [2, 5, 0, 0, 0, -1])


def test_from_means_points_to_the_true_class_and_is_dosed_in_standard_deviations():
    direction, gap = Direction.from_means(X, Y, layer=4), X[Y].mean(axis=0) - X[~Y].mean(axis=0)
    assert direction.vector == pytest.approx(gap / np.linalg.norm(gap))
    assert direction.offset(3) @ direction.vector == pytest.approx(3 * (X @ direction.vector).std(ddof=1))


@pytest.mark.parametrize("probe", [LinearProbe(), LogisticRegression()])
def test_from_probe_orders_the_items_as_the_probe_does(probe):
    projections = X @ Direction.from_probe(probe.fit(X, Y), X, layer=0).vector
    assert np.corrcoef(projections, probe.decision_function(X))[0, 1] == pytest.approx(1)


def test_torch_tensors_are_taken_as_they_come():
    x = torch.tensor(X, requires_grad=True).bfloat16()
    expected = Direction.from_means(x.detach().float().numpy(), Y, 0).vector
    for given in (x, list(x)):
        assert Direction.from_means(given, torch.tensor(Y), 0).vector == pytest.approx(expected)
    patch = Intervention(Direction.from_array(x[0], 0), mode="patch", source=x[0])
    assert patch.edits(1)[0].amounts.item() == pytest.approx(patch.direction.spread, rel=1e-5)
    assert sweep(x[:, None], Y).auroc > 0.8


def test_a_dose_of_one_adds_an_array_as_it_is():
    assert Direction.from_array([3, 4], 0).offset(1) == pytest.approx([3, 4])
    assert Direction.from_array([3, 4], 0, spread=10).offset(1) == pytest.approx([6, 8])


@pytest.mark.parametrize("name", ["", "mine.json", "new/mine.json"])
def test_a_saved_direction_comes_back_whole(tmp_path, name):
    direction = Direction.from_means(X, Y, np.int64(4), site="mlp", fingerprint="abc")
    direction.save(tmp_path / name)
    assert Direction.load(tmp_path / name).to_json() == direction.to_json()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "Upgrade"), ({"spread": np.nan}, "spread is nan"), ({"vector": [3, 4]}, "unit length")],
)
def test_a_newer_or_damaged_file_is_refused(tmp_path, change, message):
    (tmp_path / "direction.json").write_text(json.dumps(Direction.from_array([3, 4], 0).to_json() | change))
    with pytest.raises(ForeknowError, match=message):
        Direction.load(tmp_path)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Direction.from_means(X[:, None], Y, 0), r"x\[:, k\]"),
        (lambda: Direction.from_means(X, Y[1:], 0), "each of the 80 rows"),
        (lambda: Direction.from_means(X, np.where(Y, "a", "b"), 0), "true or false"),
        (lambda: Direction.from_means(X, Y | True, 0), "both true and false"),
        (lambda: Direction.from_means(X * np.nan, Y, 0), "NaN"),
        (lambda: Direction.from_means(X * 0, Y, 0), "do not vary"),
        (lambda: Direction.from_means(X, Y, -1), "counted from 0"),
        (lambda: Direction.from_probe(LinearProbe(), X, 0), "fitted"),
        (lambda: Direction.from_array([0, 0], 0), "not all 0"),
        (lambda: Direction.from_array([1, 0], 0, spread=0), "above 0"),
        (lambda: Direction.from_array([1, 0], 0, site="head"), "Unknown site"),
        (lambda: Direction.load("nowhere"), "Cannot read"),
    ],
)
def test_what_gives_no_direction_is_refused(make, message):
    with pytest.raises(ForeknowError, match=message):
        make()


def test_a_probe_brings_the_site_and_the_model_that_it_was_fitted_on():
    probe = SimpleNamespace(coef_=[1.0, 0.0], layer_=4, site_="mlp", fingerprint_="one")
    direction = Direction.from_probe(probe, np.eye(2))
    assert (direction.layer, direction.site, direction.fingerprint) == (4, "mlp", "one")
    with pytest.raises(ForeknowError, match="site mlp"):
        Direction.from_probe(probe, Activations(np.eye(2), [4], "residual", "one"))
    with pytest.raises(ForeknowError, match="another model"):
        Direction.from_probe(probe, Activations(np.eye(2), [4], "mlp", "two"))
