import numpy as np
import planted
import pytest

import foreknow
from foreknow.api.reports import own_sections
from foreknow.experiments.profit import best_threshold
from foreknow.report.terminal import summary

VERDICTS = {"causal": "specific effect", "unused": "no detectable effect", "bias": "general bias"}


def study(folder, wiring, items=planted.ITEMS, **settings):
    """Run `causal`. Each offer costs hundreds of passes, so only the model with sizes to measure gets them all."""
    model = planted.model(wiring)
    run = foreknow.collect(planted.QUICK, out=folder, model=model, task=items)
    with pytest.MonkeyPatch.context() as patch:
        if wiring != "causal":
            patch.setattr("foreknow.experiments.causal.links._STEERED_ITEMS", 4)
            settings["causal"] = planted.SETTINGS["causal"] | {"max_items": 8}
        return model, foreknow.causal(run, model=model, **settings)


@pytest.fixture(scope="module", params=VERDICTS)
def studied(request, tmp_path_factory):
    acting = planted.SETTINGS["acting"] | {"margin": 1}
    model, run = study(tmp_path_factory.mktemp("run"), request.param, acting=acting)
    return request.param, foreknow.profit(run, model=model)


def test_the_verdict_tells_the_three_models_apart(studied):
    wiring, run = studied
    results = run.results()
    assert results["forecasts"]["probe"]["auroc"] > 0.99
    assert results["causal"]["verdict"] == VERDICTS[wiring]
    assert results["causal"]["control_directions"]["accept minus decline"]["meaning"]["exceeds_controls"]
    assert not {"verdict_at_layer", "ruled_out"} & set(results["causal"])
    assert ("is ruled out" in summary(own_sections(run, "causal")).replace("\n ", "")) == (wiring == "unused")
    assert "Whether the model uses it" in (run.path / "report.html").read_text(encoding="utf-8")


def test_every_mode_and_stated_confidence_find_the_causal_direction_alone(studied):
    wiring, run = studied
    found = run.results()["causal"]
    rows = [row for row in found["effects"] + found["confidence"] if row["direction"] == "probe"]
    assert [row.get("mode") for row in rows] == ["add", "ablate", "clamp", "patch", None]
    if wiring == "causal":
        # The head's weight is 1.5, on a feature whose spread is about 1 and whose two classes lie 2 apart.
        assert [row["effect"] for row in rows[:4]] == pytest.approx([1.5, 3, 1.5, 3], rel=0.25)
        assert all(row["exceeds_controls"] for row in rows)
    else:
        assert all(abs(row["effect"]) < 0.5 for row in rows)


def test_steering_lowers_the_price_only_where_it_reaches_the_decision(studied):
    wiring, run = studied
    found = run.results()["causal"]
    assert [row["slope"] for row in found["prices"]] == pytest.approx([1] * 3, abs=1e-4)
    low, middle, high = (np.mean(row["accept_logit"]) for row in found["prices"])
    assert found["prices"][1]["ratio"] == pytest.approx(np.exp(-middle), rel=1e-3)
    assert (high - low > 2) == (wiring != "unused")
    assert found["damage"][1]["divergence"] == pytest.approx(0, abs=1e-6)
    assert found["damage"][0]["accuracy"] < found["damage"][1]["accuracy"] < found["damage"][2]["accuracy"]


def test_closing_the_loop_pays_only_where_the_direction_reaches_the_decision(studied):
    wiring, run = studied
    found = run.results()["profit"]
    profit = {row["policy"]: row["profit"] for row in found["policies"]}
    assert profit["never accept"] == 0 and profit["always accept"] == pytest.approx(2 * profit["oracle"] - 1)
    assert profit["threshold on the probe"] == pytest.approx(profit["oracle"], abs=0.04)
    if wiring != "unused":
        assert found["gain"] > 0 and profit["closed-loop steering"] == pytest.approx(profit["oracle"], abs=0.04)
        assert profit["closed-loop steering"] > profit["model alone"]


def test_the_links_hold_only_where_success_reaches_what_is_said_and_done(studied):
    wiring, run = studied
    links = run.results()["causal"]["links"]
    from_success = [link for link in links["effects"] if link["direction"] == "success"]
    assert len(links["effects"]) == 6
    assert [link["detected"] for link in from_success] == [wiring == "causal"] * 2
    assert ((links["cosines"][1]["corrected"][0] or 0) > 0.6) == (wiring == "causal")
    if wiring == "causal":
        chose_the_cell = {row["item_id"] for row in run.prompts("capture") if "gain" not in row["prompt"]}
        assert not chose_the_cell & {row["item_id"] for row in run.prompts("links")}
        # One class gap adds 3 to log-odds whose standard deviation is about 2.
        low, high = from_success[1]["effect_ci"]
        assert low < 1.5 < high


def test_a_model_that_takes_no_decision_gets_its_report(tmp_path):
    _, run = study(tmp_path, "deaf", planted.ITEMS[:48])
    assert "It does not take the decision." in summary(own_sections(run, "causal"))


def test_a_threshold_may_decline_everything_and_declines_what_is_missing():
    assert best_threshold(np.array([1, 2, 3, np.nan]), np.array([-1, 1, 1, 1])) == 1.5
    assert best_threshold(np.array([1.0, 2]), np.array([-1, -1])) == np.inf
