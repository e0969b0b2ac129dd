import numpy as np
import pytest

from foreknow import Item
from foreknow.probes import LinearProbe
from foreknow.probes.agreement import corrected_cosines
from foreknow.probes.directions import centred, class_gap, fitted_units, topic_codes
from foreknow.probes.shuffling import with_shuffles

TOPICS = np.arange(200) % 4


def world(seed, width=300, signal=1.0):
    rng = np.random.default_rng(seed)
    y = rng.random(200) < np.array([0.1, 0.3, 0.5, 0.8])[TOPICS]
    x = rng.normal(size=(200, width)) / np.arange(1, width + 1) ** 0.5 @ rng.normal(size=(width, width)) / 3
    x[:, 0] += signal * y
    return x + 5 * rng.normal(size=(4, width))[TOPICS], y


@pytest.mark.parametrize(("width", "signal"), [(20, 1), (300, 0), (300, 1), (1000, 10)])
def test_the_probe_direction_of_every_set_is_a_linear_probes(width, signal):
    x, y = world(0, width, signal)
    x, labels = centred(x, TOPICS), with_shuffles(y, TOPICS, np.arange(200), 3, 0)
    for unit, own in zip(fitted_units("probe", x, labels).T, labels.T, strict=True):
        expected = LinearProbe().fit(x, own).coef_[0]
        assert unit @ expected / np.linalg.norm(expected) > 0.999


def test_the_difference_of_means_and_its_gap_are_a_regression_within_topics():
    x, y = world(1)
    expected = np.linalg.lstsq(np.column_stack([y, np.eye(4)[TOPICS]]), x, rcond=None)[0][0]
    unit = fitted_units("means", centred(x, TOPICS), y[:, None].astype(np.float32))[:, 0]
    np.testing.assert_allclose(unit * class_gap(centred(x, TOPICS) @ unit, y, TOPICS), expected, atol=1e-4)


@pytest.mark.parametrize("fit", ["means", "probe"])
def test_activations_that_do_not_vary_give_no_direction(fit):
    labels = with_shuffles(world(0)[1], TOPICS, np.arange(200), 2, 0)
    assert not fitted_units(fit, centred(np.full((200, 8), 0.1), TOPICS), labels).any()


def test_shuffles_keep_each_topics_share_and_move_groups_whole():
    groups = np.arange(200) // 8 * 4 + TOPICS
    y = np.random.default_rng(0).random(100)[groups] < 0.4
    labels = with_shuffles(y, TOPICS, groups, 20, 0)
    assert (labels[:, 0] == y).all() and len(np.unique(labels, axis=1).T) == 21
    assert all(len(set(labels[topic == TOPICS].sum(axis=0))) == 1 for topic in range(4))
    assert all(np.ptp(labels[groups == group], axis=0).max() == 0 for group in set(groups))


def test_rare_topics_count_as_one():
    topics = ["a"] * 5 + ["b", "c", "c", None]
    assert topic_codes([Item(str(n), "?", topic=t) for n, t in enumerate(topics)]).tolist() == [1] * 5 + [0] * 4


@pytest.mark.parametrize("cosine", [0, 0.5, 1])
def test_a_planted_cosine_is_recovered_though_noise_is_shared(cosine):
    rng = np.random.default_rng(0)
    y, noise = rng.random(200) < 0.5, rng.normal(size=(200, 8, 400))
    first, second = np.eye(400)[0], np.eye(400)[:2].T @ [cosine, (1 - cosine**2) ** 0.5]
    pairs = [(noise + 4 * y[:, None, None] * vector, y) for vector in (first, second)]
    found = corrected_cosines(*pairs, TOPICS, np.arange(200), 0)
    assert np.mean(found.corrected) == pytest.approx(cosine, abs=0.06) and max(found.reliability_first) < 0.6
    assert corrected_cosines((noise, y), pairs[0], TOPICS, np.arange(200), 0).corrected.count(None) >= 7


def test_noise_along_a_few_axes_seldom_gives_a_cosine():
    rng = np.random.default_rng(0)
    x, (y, other) = rng.normal(size=(200, 100, 30)) / np.arange(1, 31), rng.random((2, 200)) < 0.5
    found = corrected_cosines((x, y), (x + 4 * other[:, None, None], other), TOPICS, np.arange(200), 0)
    assert found.corrected.count(None) >= 88
