from dataclasses import replace

import numpy as np
import planted
import pytest
import tiny
from by_hand import ByHand
from scipy import stats
from scipy.special import softmax

from foreknow import Direction, Divergence, Expectation, ForeknowError, Intervention, LogOdds, dose_response

PROMPTS = [[{"role": "user", "content": f"Is {7**n} a large number?"}] for n in range(5)]
DOSES = [-2, 0, 1]
OURS, THEIRS = (Direction.from_array(np.random.default_rng(n).normal(size=32), 1, spread=2 + n) for n in range(2))


@pytest.fixture(scope="module")
def model():
    return tiny.model()


def next_token(model, interventions):
    by_hand = ByHand(model.module, model.tokenizer)
    return np.array([by_hand.forward(prompt, 0, interventions)[0][-1].double() for prompt in PROMPTS])


def by_hand(readout, model, interventions):
    logprobs, token = next_token(model, interventions), model.tokenizer.convert_tokens_to_ids
    chances = np.exp(logprobs)
    if isinstance(readout, Divergence):
        return stats.entropy(np.exp(next_token(model, [])), chances, axis=1)
    if isinstance(readout, Expectation):
        weights = chances[:, token(list(readout.values))]
        return weights @ list(readout.values.values()) / weights.sum(axis=1)
    if readout.other is None:
        return np.log(chances[:, token("Y")] / (1 - chances[:, token("Y")]))
    return np.log(chances[:, token(["Y", "y", "ĠY"])].sum(axis=1) / chances[:, token(["N", "n", "ĠN"])].sum(axis=1))


@pytest.mark.parametrize("readout", [LogOdds("Yes", "No"), LogOdds("Yes"), Expectation({"1": 1, "2": 5}), Divergence()])
@pytest.mark.parametrize(
    "where",
    [
        {},
        {"positions": "question"},
        {"positions": "all", "layers": [0, 1]},
        {"mode": "clamp", "layers": [1, 2]},
        {"mode": "clamp", "positions": 2},
    ],
)
def test_each_cell_is_what_a_hook_gives(model, readout, where):
    directions = {"ours": OURS, "theirs": THEIRS}
    found = dose_response(model, PROMPTS, directions, readout=readout, doses=DOSES, controls=2, **where)
    assert found.values.shape == (5, 4, 3)
    for row, direction in enumerate([OURS, replace(THEIRS, spread=OURS.spread)]):
        for column, dose in enumerate(DOSES):
            expected = by_hand(readout, model, [Intervention(direction, dose, **where)])
            np.testing.assert_allclose(found.values[:, row, column], expected, atol=1e-3)


@pytest.mark.parametrize("positions", ["last", -2, 4, "question_end", "from_question", "all"])
def test_a_token_that_all_replies_share_is_not_taken_for_the_prompt(model, positions):
    def scored(model, prompts, interventions):
        return softmax(model.score(prompts, ["#1", "#2"], interventions=interventions), axis=1) @ [1, 2]

    given = {"doses": DOSES, "controls": 1, "positions": positions}
    found = dose_response(model, PROMPTS, OURS, readout=Expectation({"#1": 1, "#2": 2}), **given)
    np.testing.assert_allclose(
        found.values, dose_response(model, PROMPTS, OURS, readout=scored, **given).values, atol=1e-4
    )


def test_a_function_is_a_readout_and_the_controls_move_the_activations_as_far(model):
    def distance(model, prompts, interventions):
        moved = model.capture(prompts, [1], interventions=interventions) - model.capture(prompts, [1])
        return np.linalg.norm(moved[:, 0], axis=1)

    found = dose_response(model, PROMPTS, OURS, readout=distance, doses=DOSES, controls=3)
    np.testing.assert_allclose(found.values, np.broadcast_to([4, 0, 2], (5, 4, 3)), atol=1e-3)


def test_controls_of_your_own_are_dosed_as_the_direction_is(model):
    given = {"readout": LogOdds("Yes", "No"), "doses": DOSES}
    named = dose_response(model, PROMPTS, {"ours": OURS, "theirs": THEIRS}, controls=0, **given)
    found = dose_response(model, PROMPTS, OURS, controls=[THEIRS], **given)
    assert found.effect().controls == pytest.approx([named.effect("theirs").effect.value])


def test_the_effect_is_the_mean_slope_with_a_t_interval(model):
    found = dose_response(model, PROMPTS, OURS, readout=LogOdds("Yes", "No"), doses=DOSES, controls=4)
    slopes = [stats.linregress(DOSES, values).slope for values in found.values[:, 0]]
    effect = found.effect()
    assert effect.effect.value == pytest.approx(np.mean(slopes))
    assert effect.effect.interval == pytest.approx(stats.ttest_1samp(slopes, 0).confidence_interval())
    assert effect.controls == pytest.approx([stats.linregress(DOSES, curve).slope for curve in found.control_curves])
    assert found.curve() == pytest.approx(found.values[:, 0].mean(axis=0))


@pytest.mark.parametrize(("wiring", "used"), [("causal", True), ("unused", False)])
def test_a_planted_use_of_a_direction_is_found_and_none_is_invented(wiring, used):
    offers = [[{"role": "user", "content": f"{item.question} gain 1 lose 1"}] for item in planted.ITEMS[:4]]
    direction = Direction.from_array(np.eye(planted.WIDTH)[0], 0)
    found = dose_response(planted.model(wiring), offers, direction, readout=LogOdds("Yes", "No"), doses=[-1, 1])
    assert found.effect().exceeds_controls == used and found.valid.all()
    assert found.effect().effect.value == pytest.approx(1.5 * used, abs=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"doses": [1]}, "two or more different"),
        ({"doses": [1, 1]}, "two or more different"),
        ({"doses": 4}, "two or more different"),
        ({"controls": -1}, "how many"),
        ({"controls": [replace(THEIRS, site="mlp")]}, "share a layer and a site"),
        ({"groups": [0, 1]}, "one group per prompt"),
        ({"mode": "ablate"}, "add or clamp"),
        ({"readout": "Yes"}, "LogOdds"),
        ({"readout": lambda *_: [1.0]}, "each of the 5 prompts"),
        ({"readout": lambda model, prompts, _: model.generate(prompts, 1)}, "each of the 5 prompts"),
        ({"readout": Expectation({"10": 1, "11": 2, "2": 3})}, "one token tells apart"),
        ({"directions": {"a": OURS, "b": replace(THEIRS, layer=0)}}, "share a layer"),
        ({"directions": OURS.vector}, "Give a Direction"),
    ],
)
def test_a_wrong_call_is_refused(model, changes, message):
    with pytest.raises(ForeknowError, match=message):
        dose_response(model, PROMPTS, **{"directions": OURS, "readout": LogOdds("Yes", "No")} | changes)
