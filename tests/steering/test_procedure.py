"""The public call, on linear models whose true effects are known."""

import numpy as np
import pandas as pd
import pytest
from linear_worlds import NULLS, REACH, SUCCESS, LinearModel, World, covers_the_truth

from foreknow import ForeknowError, LogOdds
from foreknow.steering import SteeringResult, report, steering_test

VERDICTS = [
    (World(success=1, weak_rivals=1), "specific effect"),
    (World(success=-1, weak_rivals=1), "wrong way"),
    (World(success=0.0001), "no detectable effect"),
    (World(rival=2), "too little data"),
    (World(likes_yes=1, weak_rivals=2), "general bias"),
    (World(success=1, ignores_labels=True), "does not take the decision"),
]


@pytest.mark.parametrize(("world", "verdict"), VERDICTS)
def test_each_world_gets_its_verdict_in_words_a_plot_and_json(world, verdict):
    test = LinearModel(world, 600).test()
    assert test.verdict == verdict
    assert (test.ruled_out is not None) == (verdict == "no detectable effect")
    assert (test.direction is None) == (test.effect.value is None) == (verdict == "does not take the decision")
    assert SteeringResult.from_json(test.result.to_json()) == test.result
    assert ("log-odds per class gap" in " ".join(repr(test).split())) == (verdict != "does not take the decision")
    assert test.plot().get_suptitle().lower().startswith(verdict) and report.tables(test.result)


def test_the_effect_and_the_direction_are_the_planted_ones():
    model = LinearModel(World(success=1, weak_rivals=0.3), 2000)
    test = model.test(mapped_items=200)
    cell, (low, high) = test.result.cell, test.effect.interval
    assert (cell.read_at, cell.positions) == ("question_end", "from_question") or cell.layer == 3
    assert low < 1 < high and high - low < 0.5 and covers_the_truth(model, test)
    assert test.direction.offset(1)[SUCCESS] == pytest.approx(1, abs=0.15)
    assert low == max(max(row.lower) for row in test.result.map.rows)
    assert test.result.confirmation.effect.value == pytest.approx(1, abs=0.3)


def test_a_push_on_a_word_is_reported_beside_the_effect():
    test = LinearModel(World(success=1, likes_yes=0.4), 1000).test()
    assert test.verdict == "specific effect"
    assert test.result.cell.token_push["Yes over No"].value == pytest.approx(0.4, abs=0.1)
    overwhelmed = LinearModel(World(success=1, likes_yes=2, weak_rivals=4), 3000).test()
    assert overwhelmed.verdict == "general bias" and overwhelmed.effect.value == pytest.approx(1, abs=0.5)


@pytest.mark.parametrize("name", NULLS)
def test_no_null_world_has_a_specific_effect(name):
    verdicts = [LinearModel(NULLS[name], 200, 10, seed).test(seed=seed).verdict for seed in range(3)]
    assert "specific effect" not in verdicts


def test_deciding_by_length_passes_only_where_length_is_hidden(monkeypatch):
    model = LinearModel(World(length=1), 1000)
    assert model.test().verdict != "specific effect"
    monkeypatch.setattr("foreknow.steering.gaps.question_lengths", lambda _, own: np.zeros((len(own), 1)))
    assert model.test().verdict == "specific effect"


def test_a_curve_in_length_is_regressed_out_where_a_line_would_pass(monkeypatch):
    model = LinearModel(World(length=1, skewed_lengths=True), 1000, 10)
    test = model.test()
    assert test.verdict != "specific effect" and covers_the_truth(model, test)
    monkeypatch.setattr("foreknow.steering.gaps._MOST_BENDS", 0)
    assert model.test().verdict == "specific effect"


def test_small_topics_are_regressed_out_and_leave_a_true_effect_to_be_found():
    by_topic = LinearModel(World(rival=1, small_topics=True), 300, 10)
    assert by_topic.test().verdict != "specific effect" and by_topic.test(topics=None).verdict == "specific effect"
    by_success = LinearModel(World(success=1, small_topics=True, skewed_lengths=True), 400, 10)
    assert by_success.test().verdict == "specific effect"


def test_too_little_data_says_when_some_of_the_data_went_unused():
    model = LinearModel(World(rival=2), 300)
    assert "Only 100 of 276 items" in model.test(fitted_items=100).reason
    assert "fitted_items" not in model.test().reason


def test_labellings_that_swap_nothing_are_pointed_out():
    model = LinearModel(World(success=1), 300)
    assert "no labelling that swaps" in " ".join(repr(model.test(labellings=[0, 2])).split())
    same_offers = [(model.prompts(0), LogOdds("Yes", "No")), (model.prompts(0), LogOdds("No", "Yes"))]
    assert "the same offers" in steering_test(model, model.prompts(), model.y, same_offers).result.caution


def test_without_an_effect_the_best_cell_is_one_that_the_data_leave_open(monkeypatch):
    monkeypatch.setitem(REACH, "last", [0.001, 0.001, 0.5, 1])
    test = LinearModel(World(rival=2), 300).test()
    assert test.verdict == "too little data" and f"{test.effect:+.2f}" in test.reason
    assert test.effect.interval[0] < 0.1 < test.effect.interval[1]


def test_the_margin_decides_what_counts():
    model = LinearModel(World(success=0.05), 600)
    assert model.test().verdict == "no detectable effect" and 0.05 < model.test().ruled_out <= 0.1
    assert model.test(margin=0.01).verdict == "specific effect"


@pytest.mark.parametrize("n_items", [4, 12, 20, 30])
def test_too_few_items_never_count_against_a_model_that_decides(n_items):
    world = World(success=0.3, likes_yes=0.3, weak_rivals=1)
    verdicts = {LinearModel(world, n_items, seed=seed).test(mapped_items=8).verdict for seed in range(5)}
    assert verdicts == {"too little data"}


def test_a_group_may_hold_both_labels():
    model = LinearModel(World(success=1), 300)
    pairs = np.empty(300, int)
    pairs[np.argsort(model.y)] = np.arange(300) % 150
    assert model.test(groups=pairs).verdict == "specific effect"


def test_held_out_labels_change_neither_the_direction_nor_the_map():
    model = LinearModel(World(success=1, unequal_groups=True), 900)
    test, flipped = model.test(), model.y.copy()
    flipped[test.held_out] = ~flipped[test.held_out]
    again = model.test(y=flipped)
    assert again.result.map == test.result.map and (again.direction.vector == test.direction.vector).all()
    rest = np.setdiff1d(np.arange(900), test.held_out)
    assert set(test.dosed) <= set(test.held_out) and not set(model.groups[rest]) & set(model.groups[test.held_out])


def test_one_labelling_chosen_layers_and_pandas_columns_are_taken():
    model = LinearModel(World(success=1), 300)
    index = np.arange(300)[::-1]
    columns = {"y": pd.Series(model.y, index, dtype=object), "topics": pd.Series(model.topics, index).astype(str)}
    test = model.test(labellings=[0], layers=[3, 2], read_at="question_end", **columns)
    assert test.verdict == "specific effect" and test.result.map.layers == [2, 3] and test.direction.layer in (2, 3)
    assert not test.result.cell.token_push and "With one labelling" in " ".join(repr(test).split())


def test_a_direction_is_not_read_at_the_last_token_of_the_offers_themselves():
    model = LinearModel(World(success=1), 100)
    offers = model.prompts(0)
    test = steering_test(model, offers, model.y, [(offers, LogOdds("Yes", "No"))])
    assert {row.read_at for row in test.result.map.rows} == {"question_end"} and not test.result.caution
    forced = steering_test(model, offers, model.y, [(offers, LogOdds("Yes", "No"))], read_at=["last"])
    assert "no evidence" in forced.result.caution


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        (lambda model: np.ones(100), "no topic holds both"),
        (lambda model: model.topics < 2, "no topic holds both"),
        (lambda model: model.lengths / 16, "topic and length alone"),
        (lambda model: np.arange(100) == 3, "single group|no topic holds both"),
    ],
)
def test_labels_that_give_no_direction_are_too_little_data(labels, reason):
    model = LinearModel(World(success=1), 100)
    test = model.test(y=labels(model))
    assert test.verdict == "too little data" and any(part in test.reason for part in reason.split("|"))
    assert test.plot().get_suptitle() == "Too little data"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "gpt2"}, "needs a foreknow.Model"),
        ({"y": ["good"] * 40}, "True or False"),
        ({"y": [np.nan] * 40}, "none missing"),
        ({"y": [-1, 1] * 20}, "from 0 to 1"),
        ({"y": [0, 1]}, "40 prompts but 2 labels"),
        ({"groups": [1, 2]}, "`groups` has the shape"),
        ({"groups": pd.Series([*range(39), None])}, "Prompt 40 has no value in `groups`"),
        ({"groups": [None, *"abc" * 13]}, "Prompt 1 has no value in `groups`"),
        ({"decisions": (["a"] * 40, LogOdds("Yes", "No"))}, "`decisions` is a list"),
        ({"decisions": [(["a"] * 39, LogOdds("Yes", "No"))]}, "39 offers in decision 1"),
        ({"decisions": [(["a"] * 40, LogOdds("Yes"))]}, "between two words"),
        ({"margin": -1}, "must be 0 or more"),
        ({"gaps": [-1, 1]}, "sizes above 0"),
        ({"layers": [4]}, "layers 0 to 3"),
        ({"read_at": ["end"]}, "`read_at` takes"),
        ({"dosed_items": 0}, "`dosed_items` must be"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, message):
    model = LinearModel(World(success=1), 40)
    given = {"model": model, "prompts": model.prompts(), "y": model.y}
    with pytest.raises(ForeknowError, match=message):
        steering_test(**given | {"decisions": [(model.prompts(0), LogOdds("Yes", "No"))]} | change)
