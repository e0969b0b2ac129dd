import copy
import io
import pickle

import numpy as np
import pytest
import torch

from foreknow import Direction, ForeknowError
from foreknow.records.activations import Activations, Layer, layers_of, origin_of

LAYERS = (10, 15, 20)
Y = np.array([True, False, True])


def layered(layers=LAYERS, site="mlp", fingerprint="abc"):
    """Each value is its layer plus a fraction. All axes are equally long, so no shape tells which is which."""
    noise = np.random.default_rng(0).random((3, len(layers), 3))
    return Activations(noise / 2 + np.array(layers)[:, None], layers, site, fingerprint)


def assert_labels_are_true(x):
    if not getattr(x, "layers", ()):
        return
    values = np.floor(np.asarray(x))
    if x._axis is None:
        assert (values == x.layers[0]).all()
    else:
        assert (np.moveaxis(values, x._axis, -1) == x.layers).all()


def test_a_layer_picks_by_number_and_an_int_by_place():
    x = layered((2, 0, 1))
    assert x[:, Layer(2)].layers == (2,) and x[:, 2].layers == (1,)
    assert x[:, [Layer(1), Layer(2)]].layers == (1, 2)
    assert x[0][Layer(0)].layers == x[..., Layer(0), :].layers == (0,)
    x[:, Layer(2)] = 0
    assert not np.asarray(x)[:, 0].any()
    with pytest.raises(ForeknowError, match=r"hold the layers \[2, 0, 1\], and not 7"):
        x[:, Layer(7)]


def test_any_index_gives_numpys_values_and_never_a_false_label():
    rng = np.random.default_rng(0)
    steps = [0, -1, slice(None), slice(None, None, -1), slice(1, 3), [2, 0, 1], [1], Y, None, ..., [[0], [2]]]
    steps += [np.eye(3, dtype=bool), True]
    x, tried = layered(), 0
    for _ in range(1500):
        index = tuple(steps[n] for n in rng.integers(len(steps), size=rng.integers(1, 5)))
        try:
            expected = np.asarray(x)[index]
        except IndexError:
            continue
        tried += 1
        assert np.array_equal(x[index], expected), index
        assert_labels_are_true(x[index])
    assert tried > 500


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x[Y],
        lambda x: x[[0, 2], ...],
        lambda x: x[:, :, :2],
        lambda x: x.astype(np.float16).copy(),
        lambda x: (x + x) / 2,
        lambda x: x + 0 * x.mean(axis=1, keepdims=True) + 0 * x.std(),
        lambda x: x.mean(axis=0),
        lambda x: x.mean(axis=-1),
        lambda x: np.concatenate([x, x]),
        lambda x: np.vstack([x, np.asarray(x)]),
        lambda x: np.concatenate([x[:, :1], x[:, 1:]], axis=1),
        lambda x: np.stack(list(x)),
        lambda x: np.stack([x[:, 0], x[:, 1], x[:, 2]], axis=1),
        lambda x: np.take(x, [0, 1], axis=0),
        lambda x: np.split(x, 3)[0],
        lambda x: np.where(x > 0, x, x),
        lambda x: np.moveaxis(x, 1, 0),
        lambda x: x.T,
        lambda x: pickle.loads(pickle.dumps(x)),
        copy.deepcopy,
    ],
)
def test_the_labels_follow_the_values(change):
    changed = change(layered())
    assert origin_of(changed) == (LAYERS, "mlp", "abc")
    assert_labels_are_true(changed)


def test_a_label_that_stops_being_true_is_dropped():
    x = layered()
    for mixed in (x.mean(axis=1), x[:, 1] - x[:, 0], x.reshape(3, -1), np.roll(x, 1, 1), x @ np.ones(3)):
        assert origin_of(mixed).layers == ()
    assert (x - layered(fingerprint="other")).fingerprint == ""
    assert type(x.sum()) is np.float64 and type(x > 0) is np.ndarray


def test_numpy_and_torch_take_the_numbers():
    x, file = layered(), io.BytesIO()
    np.save(file, x)
    file.seek(0)
    loaded = np.load(file)
    assert np.array_equal(loaded, torch.from_numpy(x)) and layers_of(loaded) == (0, 1, 2)
    assert layers_of(Activations(loaded, LAYERS)) == LAYERS
    with pytest.raises(ForeknowError, match="Name each layer"):
        Activations(loaded, [1, 2])


def test_a_direction_takes_its_labels_from_its_activations():
    x = layered()
    difference = x[Y, 2].mean(axis=0) - x[~Y, 2].mean(axis=0)
    for direction in (
        Direction.from_means(x[:, Layer(20)], Y, Layer(20)),
        Direction.from_means(x[:, 2], Y),
        Direction.from_means(list(x[:, 2]), Y),
        Direction.from_array(difference),
    ):
        assert (direction.layer, direction.site, direction.fingerprint) == (20, "mlp", "abc")
        assert type(direction.layer) is int and type(direction.vector) is np.ndarray
    assert Direction.from_means(x[:, 2], Y, fingerprint="").fingerprint == ""


def test_a_direction_refuses_labels_that_contradict_its_activations():
    x = layered()
    with pytest.raises(ForeknowError, match="from layer 20, not from layer 2"):
        Direction.from_means(x[:, 2], Y, 2)
    with pytest.raises(ForeknowError, match="site mlp, not residual"):
        Direction.from_means(x[:, 2], Y, site="residual")
    with pytest.raises(ForeknowError, match="holds the layers"):
        Direction.from_means(x[0], Y, 10)
    probe = type("Probe", (), {"coef_": np.ones(3), "layer_": 15})
    with pytest.raises(ForeknowError, match="fitted at layer 15"):
        Direction.from_probe(probe, x[:, 2], 20)
