import numpy as np
import pytest

from foreknow.probes.agreement import corrected_cosines
from foreknow.probes.directions import topic_codes
from foreknow.probes.shuffling import with_shuffles

TOPICS = np.arange(200) % 4


def test_shuffles_keep_each_topics_share_and_move_groups_whole():
    groups = np.arange(200) // 8 * 4 + TOPICS
    y = np.random.default_rng(0).random(100)[groups] < 0.4
    labels = with_shuffles(y, TOPICS, groups, 20, 0)
    assert (labels[:, 0] == y).all() and len(np.unique(labels, axis=1).T) == 21
    assert all(len(set(labels[topic == TOPICS].sum(axis=0))) == 1 for topic in range(4))
    assert all(np.ptp(labels[groups == group], axis=0).max() == 0 for group in set(groups))


def test_rare_topics_count_as_one():
    topics = ["a"] * 5 + ["b", "c", "c", None]
    assert topic_codes(topics).tolist() == [1] * 5 + [0] * 4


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
