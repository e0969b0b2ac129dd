import numpy as np
import pytest

import foreknow
from foreknow import Estimate
from foreknow.metrics.frontier import curves
from foreknow.metrics.frontier.routing import Choice, Policy, routing, routing_finding
from foreknow.metrics.frontier.summary import frontier


def test_the_quick_reading_of_a_curve_is_that_of_its_envelope():
    x, y = np.random.default_rng(0).random((2, 20, 9))
    limits = x[:, 0] + 0.01
    expected = [curves.quality_at(curves.envelope(np.c_[a, b]), at) for a, b, at in zip(x, y, limits, strict=True)]
    assert curves.highest_within(x, y, limits) == pytest.approx(expected)


def test_the_intervals_are_those_of_a_plain_bootstrap():
    rng = np.random.default_rng(0)
    x, n = 1 * (rng.random((300, 2)) < [0.4, 0.7]), np.ones((300, 2), int)
    cost = np.tile([1.0, 4.0], (300, 1))
    found = frontier(x, n, cost, ["small", "large"])
    assert found["oracle"]["naive_ci"] == pytest.approx(Estimate.mean(x.max(axis=1)).interval, abs=0.005)
    reductions, savings = [], []
    for rows in rng.integers(300, size=(2000, 300)):
        small, large = x[rows].mean(axis=0)
        reductions.append(1 - (1 - x[rows].max(axis=1).mean()) / (1 - large))
        savings.append(1 - (1 + 3 * (large - small)) / 4)  # Just enough items go to the large model.
    for figure, draws in (("error_reduction", reductions), ("cost_saved_at_equal_quality", savings)):
        assert found[figure]["naive_ci"] == pytest.approx(np.percentile(draws, [2.5, 97.5]), abs=0.015)


def test_each_benchmark_counts_once_in_the_average(tmp_path):
    rows = ["task,id,a,b"]
    rows += [f"long,{i},{int(i < 40)},{int(30 <= i < 60)}" for i in range(80)]
    rows += [f"short,{i},{int(i < 4)},{int(2 <= i < 18)}" for i in range(20)]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    found = foreknow.frontier(tmp_path / "t.csv")
    assert [row["best_model"] for row in found["benchmarks"]] == ["a", "b"]
    average = found["average"]
    assert (average["best_single"], average["oracle"], average["error_reduction"]) == pytest.approx((0.65, 0.825, 0.5))
    halves = [np.diff(row["oracle_ci"])[0] for row in found["benchmarks"]]
    assert np.diff(average["oracle_ci"])[0] == pytest.approx(np.hypot(*halves) / 2, rel=0.2)


def test_a_router_must_beat_one_that_knows_only_the_costs():
    rng, free, groups = np.random.default_rng(0), np.zeros(400), np.arange(400)
    length = rng.lognormal(0, 0.8, 400)
    small, large = Choice(1.0 * (rng.random(400) < 0.5), length), Choice(free + 1, 5 * length)
    by_length, knowing = Policy(length, free, free), Policy(small.quality, free, free)
    assert routing(small, large, {"length": by_length}, groups, 0)["policies"][1]["share_ci"][0] > 0
    assert routing_finding(small, large, by_length, length, groups, 0).verdict == "no"
    assert routing_finding(small, large, knowing, length, groups, 0).verdict == "yes"
    assert routing_finding(small, large, knowing, length, groups % 5, 0).verdict == "too little data"
