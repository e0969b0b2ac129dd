import numpy as np
import pytest
import scipy
from sklearn.metrics import roc_auc_score

from foreknow.metrics.discrimination import delong_variance, weighted_auroc
from foreknow.metrics.over_seeds import mean_over_seeds, seed_auroc

RNG = np.random.default_rng(0)
Y = RNG.random(400) < 0.4
SCORES, RIVAL = (np.round(Y + RNG.normal(size=400), 1) for _ in range(2))
ROWS = np.arange(400)


def width(figures):
    low, high = mean_over_seeds(figures).interval
    return high - low


@pytest.mark.parametrize("minus", [None, RIVAL])
def test_one_seed_gives_delongs_interval(minus):
    figure = seed_auroc(Y, SCORES, ROWS, minus=minus)
    assert figure.value == pytest.approx(roc_auc_score(Y, SCORES) - (0 if minus is None else roc_auc_score(Y, minus)))
    assert width([figure]) == pytest.approx(2 * 1.96 * delong_variance(Y, SCORES, minus) ** 0.5, rel=0.02)


def test_within_topics_only_attempts_of_one_topic_are_compared():
    topics = ROWS % 5
    expected = weighted_auroc(np.ones((1, 400)), Y, SCORES, topics)[0]
    assert seed_auroc(Y, SCORES + 10 * topics, ROWS, topics=topics).value == pytest.approx(expected)


def test_repeated_items_add_nothing_and_new_items_do():
    one = seed_auroc(Y, SCORES, ROWS)
    assert width([one] * 4) == pytest.approx(width([one]))
    apart = [seed_auroc(Y, SCORES, ROWS + 400 * seed) for seed in range(4)]
    assert width(apart) == pytest.approx(width([one]) / 2, rel=0.02)
    assert width([seed_auroc(Y, SCORES, ROWS, inflation=4)]) == pytest.approx(2 * width([one]))


def test_a_seed_whose_scores_have_another_scale_changes_nothing():
    one, shifted = seed_auroc(Y, SCORES, ROWS), seed_auroc(Y, 9 * SCORES + 100, ROWS)
    assert mean_over_seeds([one, shifted]) == mean_over_seeds([one, one])


@pytest.mark.parametrize(("task_size", "spread"), [(100, 0), (200, 0), (10_000, 0), (100, 0.3)])
def test_the_interval_covers_the_truth(task_size, spread):
    """With a `spread`, each seed's probe is better or worse by chance."""
    rng, covered = np.random.default_rng(1), []
    truth = float(scipy.stats.norm.cdf(1 / (2 + spread**2) ** 0.5))
    for _ in range(200):
        y, noise, figures = rng.random(task_size) < 0.4, rng.normal(size=task_size), []
        for _ in range(3):
            rows = rng.choice(task_size, 100, replace=False)
            figures.append(seed_auroc(y[rows], rng.normal(1, spread) * y[rows] + noise[rows], rows))
        covered.append(mean_over_seeds(figures).sign(truth) == 0)
    assert 0.91 <= np.mean(covered) <= 0.99
