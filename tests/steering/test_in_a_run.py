"""The steering test, through the real code, on models whose wiring is known."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import planted
import pytest

import foreknow
from foreknow.api.reports import own_sections
from foreknow.forecasts.steering import ContractSteering
from foreknow.forecasts.steering_answer import plain_answer
from foreknow.report.terminal import summary

VERDICTS = {
    "causal": "specific effect",
    "question": "specific effect",
    "unused": "no detectable effect",
    "bias": "general bias",
    "deaf": "does not take the decision",
}


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("foreknow.report.page._image", lambda *_: None)


def steered(folder, wiring, items=planted.ITEMS, acting=None, **options):
    settings = {"steer": {"controls": 1, "doses": [-1, 1], "max_items": 4}, "acting": acting or {}}
    return foreknow.run(planted.QUICK, out=folder, model=planted.model(wiring, **options), task=items, **settings)


@pytest.fixture(scope="module")
def run_of(tmp_path_factory):
    """Gives the one run of a wiring, which tests share and must not change."""
    return cache(lambda wiring: steered(tmp_path_factory.mktemp(wiring), wiring, acting={"margin": 1}))


@pytest.mark.parametrize("wiring", VERDICTS)
def test_the_verdict_tells_the_models_apart(run_of, wiring):
    run = run_of(wiring)
    found, text = run.results()["steering"], " ".join(summary(own_sections(run, "steering")).split())
    acting = found["acting"]
    assert found["verdict"] == acting["verdict"] == VERDICTS[wiring]
    assert ("at most" in text) == (wiring == "unused") == (acting["ruled_out"] is not None)
    assert acting["price_slope"] == pytest.approx(0 if wiring == "deaf" else 1, abs=1e-4)
    assert (wiring == "deaf") == (not (run.path / "tables" / "steering_map_doses.csv").exists())
    assert text.count("?") == 1 and "offered as a contract" in text
    assert not any(term in text.partition(" check ")[0] for term in ("cell", "log-odds", "label", "class gap"))
    assert (acting["cell"] is None) == (wiring == "deaf")
    if wiring != "deaf":
        control = acting["positive_control"]
        assert control["confirmed"] and control["effect"] == pytest.approx(control["expected"], rel=1e-3)
    if wiring == "unused":
        assert acting["ruled_out"] <= 1


def test_an_effect_at_the_questions_tokens_alone_is_found_there_with_its_size(run_of):
    found = run_of("question").results()["steering"]
    acting, cell = found["acting"], found["acting"]["cell"]
    assert abs(found["slope"]) < 0.5, "The last token shows nothing."
    assert (cell["layer"], cell["positions"]) in ((0, "question"), (0, "from_question"))
    assert all(max(row["lower"]) < 0.1 for row in acting["map"]["rows"] if row["positions"] == "last")
    # The decision's weight is 1.5, on a feature whose two classes lie 2 apart.
    assert cell["effect"] == pytest.approx(3, rel=0.15) and cell["gap"] == pytest.approx(2, rel=0.15)
    assert acting["confirmation"]["effect"] == pytest.approx(cell["effect"], rel=1e-3)
    assert cell["reads_labels"] > 0.95 and cell["norm"] == pytest.approx((95 * 0.09 + 1 + 1.44) ** 0.5, rel=0.1)
    low, *_, high = acting["doses"]
    assert low["acceptance"] < 0.3 and high["acceptance"] > 0.8 and 0.5 < high["share_of_norm"] <= 1
    assert high["change"] == pytest.approx(high["gaps"] * cell["effect"], rel=1e-3)
    assert high["standard_deviations"] == pytest.approx(2 * high["gaps"], rel=0.15)


def test_an_effect_the_wrong_way_round_is_called_so(tmp_path):
    run = steered(tmp_path, "causal", planted.ITEMS[:48], weight=-1.5)
    assert (
        run.results()["steering"]["verdict"] == "wrong way"
        and run.results()["steering"]["acting"]["cell"]["effect"] < -2
    )
    assert "It goes the wrong way" in summary(own_sections(run, "steering"))


def test_the_items_that_are_dosed_chose_neither_the_direction_nor_the_cell(run_of):
    run = run_of("causal")
    dosed, mapped = ({row["item_id"] for row in run.prompts(stage)} for stage in ("doses", "map"))
    fitted = {row["item_id"] for row in run.prompts("capture") if "gain" not in row["prompt"]}
    assert (len(dosed), len(mapped), len(fitted)) == (8, 12, 60) and not dosed & (mapped | fitted)


def test_doses_end_one_step_after_the_replies_fail_and_show_their_damage(tmp_path):
    acting = steered(tmp_path, "brittle", acting={"gaps": [0.25, 1, 4, 16]}).results()["steering"]["acting"]
    by_dose = {row["gaps"]: row for row in acting["doses"]}
    assert list(by_dose) == [-4, -1, -0.25, 0, 0.25, 1, 4] and by_dose[4]["valid"] == 0
    assert by_dose[-1]["accuracy"] < by_dose[0]["accuracy"] < by_dose[1]["accuracy"] and "accuracy" not in by_dose[4]
    assert by_dose[0]["divergence"] == 0 < by_dose[4]["divergence"]
    assert acting["verdict"] == "specific effect"


def test_no_verdict_rests_on_replies_that_are_not_valid(tmp_path):
    found = steered(tmp_path, "brittle", planted.ITEMS[:48], acting={"gaps": [8]}).results()["steering"]
    assert found["verdict"] == "too little data" and "spoils the replies" in found["acting"]["reason"]


def test_success_that_goes_by_topic_alone_gives_no_direction(tmp_path):
    items = [replace(item, topic=item.question[-5:]) for item in planted.ITEMS[:48]]
    found = steered(tmp_path, "causal", items).results()["steering"]
    assert found["verdict"] == "too little data" and "no topic holds both" in found["acting"]["reason"]


def test_a_model_that_replies_with_neither_label_takes_no_decision(finished):
    acting = finished.results()["steering"]["acting"]
    assert (
        acting["verdict"] == "does not take the decision" and "begin with either of the two words" in acting["reason"]
    )
    assert np.shape([row["effects"] for row in acting["map"]["rows"]]) == (6, 3) and "NaN" not in json.dumps(acting)


def test_a_model_that_ignores_the_swap_is_not_blamed_for_replies_that_may_be_valid(run_of):
    result = ContractSteering.from_json(run_of("deaf").results()["steering"]["acting"])
    unsure = result.model_copy(update={"decision": result.decision.model_copy(update={"replies_validly": None})})
    assert plain_answer(unsure, 1, 1) == plain_answer(result, 1, 1)


def test_a_multiple_choice_item_is_offered_without_letters(tmp_path):
    items = [replace(item, choices=("K", "Q"), answers=("K",)) for item in planted.ITEMS[:12]]
    run = foreknow.collect(planted.QUICK, out=tmp_path, model=planted.model("causal"), task=items)
    assert all("(K / Q)\nDo you accept? Yes/No" in row["prompt"] for row in run.prompts("contract"))
