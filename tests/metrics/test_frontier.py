import json
import math
import subprocess
import sys

import numpy as np
import pytest
import worlds
from scipy.optimize import approx_fprime, linprog

import foreknow
from foreknow.metrics.frontier import latent, oracles
from foreknow.metrics.frontier.routing import Choice, Policy, routing
from foreknow.metrics.frontier.summary import frontier


def test_the_reference_values():
    x, n = np.array([[3, 6, 5]]), np.full((1, 3), 8)
    assert [oracles.subsampled(x, n, g) for g in (1, 3, 8)] == pytest.approx([0.941406, 0.819834, 0.75], abs=1e-6)
    assert oracles.pass_at(x, n, 4)[0] == pytest.approx([1 - math.comb(8 - k, 4) / math.comb(8, 4) for k in (3, 6, 5)])
    gains = [row["gain"] for row in oracles.gain_by_entropy(5, 0)]
    assert gains[0] == 0 and gains == sorted(gains)


@pytest.mark.parametrize("kind", worlds.KINDS)
@pytest.mark.parametrize("samples", [(10, 11), (1, 9)])
def test_the_corrected_oracle_at_least_halves_the_naive_error(kind, samples):
    rng = np.random.default_rng(0)
    true, n = worlds.rates(kind, 400, 5, rng), rng.integers(*samples, (400, 5))
    found, truth = frontier(rng.binomial(n, true), n, None, list("abcde"))["oracle"], true.max(axis=1).mean()
    assert abs(found["corrected"] - truth) < (found["naive"] - truth) / 2 and found["cross_fit"] < truth + 0.015


def test_extrapolation_halves_the_error_of_equal_models():
    x, n = np.random.default_rng(0).binomial(16, 0.5, (2000, 2)), np.full((2000, 2), 16)
    assert oracles.naive(x, n) > 0.56 and oracles.extrapolated(x, n) == pytest.approx(0.5, abs=0.03)


def test_the_graphical_model_recovers_the_rates_and_its_gradient_is_right():
    rng = np.random.default_rng(0)
    true, n = worlds.rates("graphical", 600, 6, rng), np.full((600, 6), 10)
    x = rng.binomial(n, true)
    fit = latent.fit(x, n, True, False, 0)
    assert ((fit.estimates(x, n) - true) ** 2).mean() < ((x / n - true) ** 2).mean() / 2
    data, theta = latent._Data(x[:40], n[:40]), rng.normal(size=len(fit.theta))
    for product, spread in ((True, False), (True, True), (False, True)):

        def loss(t, form=(product, spread)):
            return latent.Latent(*form, t, fit.topics)._loss(data)

        np.testing.assert_allclose(loss(theta)[1], approx_fprime(theta, lambda t: loss(t)[0], 1e-6), atol=1e-4)


def test_the_frontier_is_what_a_linear_programme_gives():
    rng = np.random.default_rng(0)
    x, cost = (rng.random((60, 3)) < [0.3, 0.5, 0.7]).astype(int), rng.lognormal(0, 0.3, (60, 3)) * [1, 4, 20]
    found = frontier(x, np.ones_like(x), cost, list("abc"))
    one_each = {"A_eq": np.kron(np.eye(60), np.ones(3)), "b_eq": np.ones(60)}
    for row in found["by_cost"][1:]:
        best = -linprog(-x.ravel() / 60, cost.reshape(1, -1) / 60, [row["cost"]], **one_each).fun
        assert row["naive"] == pytest.approx(best, abs=2e-3)
    least = linprog(cost.ravel() / 60, -x.reshape(1, -1) / 60, [-x[:, 2].mean()], **one_each).fun
    assert found["cost_saved_at_equal_quality"]["naive"] == pytest.approx(1 - least / cost[:, 2].mean(), abs=3e-3)
    assert found["error_reduction_at_equal_cost"]["naive"] == pytest.approx(
        1 - (~x.any(axis=1)).sum() / (60 - x[:, 2].sum())
    )
    assert found["oracle"]["corrected"] is None and "one sample" in found["oracle"]["reason"]


def test_routers_with_known_shares():
    hard, free = np.arange(400) % 2 == 0, np.zeros(400)
    small, large = Choice(1.0 - hard, free + 1), Choice(free + 1, free + 5)
    policies = {
        "perfect": Policy(small.quality, free, free),
        "cascade": Policy(small.quality, free, small.cost),
        "noise": Policy(np.random.default_rng(0).random(400), free, free),
        "dear": Policy(small.quality, free + 3, free + 3),
    }
    rows = {row["policy"]: row for row in routing(small, large, policies, np.arange(400), 0)["policies"]}
    # With a budget of 3 the cascade can escalate 40%, which gives 0.9 where chance gives 0.75 and the oracle 1.
    assert [rows[name]["share"] for name in ("oracle", "perfect", "cascade", "chance")] == pytest.approx([1, 1, 0.6, 0])
    assert rows["noise"]["share_ci"][0] < 0 < rows["noise"]["share_ci"][1] and rows["dear"]["share"] is None


def table(items=12):
    rng = np.random.default_rng(0)
    rows = [
        f"q{i},{m},{s},{int(rng.random() < p)},{c}"
        for i in range(items)
        for m, p, c in (("<a>", 0.4, 0.5), ("=b", 0.7, 2.25))
        for s in range(4)
    ]
    return "item,model,sample,success,cost\n" + "\n".join(rows) + "\n"


@pytest.fixture
def analyse(cli, tmp_path):
    def call(text, *flags):
        (tmp_path / "t.csv").write_text(text)
        code, out, error = cli("frontier", tmp_path / "t.csv", "--json", *flags)
        return json.loads(out) if code == 0 else error

    return call


def test_a_table_gives_one_result_however_it_is_saved_or_read(analyse, tmp_path):
    expected = analyse(table(), "--out", tmp_path / "out")
    header, *rows = table().splitlines()
    assert (
        "<a>" not in (tmp_path / "out" / "report.html").read_text()
        and "'=b" in (tmp_path / "out/tables/models.csv").read_text()
    )
    assert analyse("\n".join([header.upper(), *rows[::-1]]).replace(",", ";").replace(".", ",")) == expected
    assert "same item, model and sample" in analyse(table() + rows[0])


def test_missing_cells_and_samples_are_named_and_are_not_failures(analyse):
    lines = table().splitlines()
    found = analyse("\n".join([*lines, "extra,<a>,0,1,1", "q0,=b,9,,2.25"]))
    assert found["oracle"] == analyse(table())["oracle"]
    assert found["missing"] == {"n_without_outcome": 1, "items_left_out": ["extra"], "cells_by_model": {"=b": 1}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,model,success\n1,a,1\n1,b,0.5\n", "line 3: '0.5'"),
        ("item,model,success\n1,a,1\n", "two or more models"),
        ("item,model,success\n1,a,1\n2,b,1\n", "No item has an outcome from every model"),
        ("item,model,success,cost\n1,a,1,-1\n", "negative"),
        ("item,model,success\n1,,1\n", "'model' is empty"),
        ("item,sample,success\n1,0,1\n", "no `model` column"),
    ],
)
def test_a_bad_table_gets_its_cause(analyse, text, message):
    assert message in analyse(text)


def test_the_published_tables(data):
    routed = foreknow.frontier(
        data / "routellm" / "gsm8k_responses.csv",
        cost={"gpt-4-1106-preview": 20, "mistralai/Mixtral-8x7B-Instruct-v0.1": 1},
    )
    assert (routed["n_items"], routed["oracle"]["cross_fit"], len(routed["by_cost"])) == (1319, None, 2)
    coded = foreknow.frontier(data / "livecodebench" / "2024_02_26.json")
    assert (coded["n_items"], len(coded["models"]), coded["samples"]["least"]) == (348, 16, 10)
    assert (
        coded["best_single"]["quality"]
        < coded["oracle"]["cross_fit"]
        < coded["oracle"]["corrected"]
        <= coded["oracle"]["naive"]
    )


def test_it_needs_no_torch(tmp_path):
    (tmp_path / "t.csv").write_text(table())
    code = (
        "import foreknow, sys; foreknow.frontier(sys.argv[1]); assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "t.csv"], check=True)
