"""Every call under every kind of intervention, against forward hooks written by hand."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import tiny
from by_hand import ByHand

from foreknow import Activations, Direction, ForeknowError, Intervention, Model

REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LIBRARIES = {"hooks": "torch", "nnsight": "nnsight", "transformer-lens": "transformer_lens"}
QUESTIONS = ["Why is that?", "What is 12 + 30?", "Name the longest river of Peru."]
SYSTEM = {"role": "system", "content": "Reply briefly, and say so when you do not know."}
CHATS = [[SYSTEM, {"role": "user", "content": question}] for question in QUESTIONS]
STRINGS = [f"A list of questions and answers.\n{question}\n" for question in QUESTIONS]
OPTIONS = ["Yes", "Not at all"]
MODES = ["add", "ablate", "clamp", "patch"]
POSITIONS = ["last", "question", "question_end", "from_question", "all", 3, -2]


def intervention(mode, positions="last", layers=(1,), site="residual", width=32, spread=4.0, seed=0):
    rng = np.random.default_rng(seed)
    direction = Direction.from_array(rng.normal(size=width), layers[0], spread=spread, site=site)
    dose = [2.0, -3.0, 1.0] if mode in ("add", "clamp") else None
    source = 2 * spread * rng.normal(size=(3, len(layers), width)) if mode == "patch" else None
    return Intervention(direction, dose, mode, positions, layers, source)


def assert_as_by_hand(model, by_hand, prompts, interventions, new_tokens=4):
    layers = [model.n_layers - 1, 1]
    expected = by_hand.capture(prompts, layers, interventions=interventions)
    found = model.capture(prompts, layers, interventions=interventions)
    np.testing.assert_allclose(found, expected, atol=2e-4 * np.abs(expected).max())

    scores = model.score(prompts, OPTIONS, interventions=interventions)
    np.testing.assert_allclose(scores, by_hand.score(prompts, OPTIONS, interventions), atol=2e-3)
    assert not interventions or np.abs(scores - model.score(prompts, OPTIONS)).max() > 6e-3

    replies = model.generate(prompts, new_tokens, interventions=interventions)
    assert [reply.tokens for reply in replies] == by_hand.generate(prompts, new_tokens, interventions)


@pytest.fixture(scope="module")
def model():
    return tiny.model()


@pytest.fixture(scope="module")
def by_hand():
    return ByHand(tiny.module(), tiny.tokenizer())


@pytest.mark.parametrize(("mode", "positions"), list(itertools.product(MODES, POSITIONS)))
def test_each_mode_at_each_position_over_a_band(model, by_hand, mode, positions):
    assert_as_by_hand(model, by_hand, CHATS, [intervention(mode, positions, layers=(0, 1))])


@pytest.mark.parametrize("site", ["attention", "mlp"])
@pytest.mark.parametrize("mode", MODES)
def test_each_mode_inside_a_block(model, by_hand, mode, site):
    assert_as_by_hand(model, by_hand, CHATS, [intervention(mode, "all", site=site)])


@pytest.mark.parametrize("positions", ["last", "question", "all"])
def test_strings_and_messages_in_one_call(model, by_hand, positions):
    assert_as_by_hand(model, by_hand, [STRINGS[0], CHATS[1], STRINGS[2]], [intervention("add", positions)])


@pytest.mark.parametrize("site", ["residual", "attention", "mlp"])
@pytest.mark.parametrize("positions", POSITIONS)
def test_capture_at_each_site_and_position(model, by_hand, site, positions):
    push = [intervention("add", "question", layers=(0,))]
    for interventions in ([], push):
        found = model.capture(CHATS, [2, 0], site=site, positions=positions, interventions=interventions)
        np.testing.assert_allclose(found, by_hand.capture(CHATS, [2, 0], site, positions, interventions), atol=1e-3)


@pytest.mark.parametrize("engine", ["tuned", "plain"])
@pytest.mark.parametrize("seed", range(8))
def test_interventions_compose_in_their_order(by_hand, seed, engine):
    rng = np.random.default_rng(seed)
    drawn = []
    for number in range(3):
        mode, positions = rng.choice(MODES), POSITIONS[rng.integers(len(POSITIONS))]
        site = rng.choice(["residual", "residual", "attention", "mlp"])
        drawn.append(intervention(str(mode), positions, (int(rng.integers(2)),), str(site), seed=number % 2))
    model = Model(tiny.module(), tiny.tokenizer(), engine=engine, batch_tokens=200)
    assert_as_by_hand(model, by_hand, CHATS, drawn)


def test_an_ablation_undoes_an_earlier_addition_and_not_a_later_one(model):
    add, ablate = intervention("add"), intervention("ablate")
    unit = add.direction.vector
    assert model.capture(CHATS, [1], interventions=[add, ablate])[:, 0] @ unit == pytest.approx([0] * 3, abs=1e-4)
    assert model.capture(CHATS, [1], interventions=[ablate, add])[:, 0] @ unit == pytest.approx([8, -12, 4], abs=1e-4)


@pytest.mark.parametrize("positions", ["all", 3])
def test_steered_and_unsteered_calls_never_share_a_prefix_that_steering_reaches(model, by_hand, positions):
    push = [replace(intervention("add", positions, layers=(0,)), dose=5)]
    with model.engine.working():
        for interventions in ([], push, [], [replace(push[0], dose=-5)]):
            found = model.score(CHATS, OPTIONS, interventions=interventions)
            np.testing.assert_allclose(found, by_hand.score(CHATS, OPTIONS, interventions), atol=2e-3)


@pytest.mark.parametrize("architecture", ["qwen3", "gemma"])
def test_other_families(architecture):
    by_hand = ByHand(tiny.module(architecture), tiny.tokenizer())
    both = [intervention("clamp", "all", (0, 1)), intervention("add", "question", seed=1)]
    assert_as_by_hand(tiny.model(architecture), by_hand, CHATS, both)


@pytest.mark.parametrize("backend", ["nnsight", "transformer-lens"])
def test_back_ends_offer_the_same_calls(tiny_folder, by_hand, backend):
    pytest.importorskip(LIBRARIES[backend])
    model = Model(tiny_folder, backend=backend)
    sites = ["residual", "mlp", "attention", "residual"]
    for mode, positions, site in zip(MODES, ["all", "question", "all", "last"], sites, strict=True):
        assert_as_by_hand(model, by_hand, CHATS, [intervention(mode, positions, (0, 1), site)])


@pytest.fixture(scope="module")
def real_by_hand():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    return ByHand(AutoModelForCausalLM.from_pretrained(REAL, dtype="float32"), AutoTokenizer.from_pretrained(REAL))


@pytest.mark.real_model
@pytest.mark.parametrize("backend", LIBRARIES)
def test_every_mode_on_a_real_model(real_by_hand, backend):
    pytest.importorskip(LIBRARIES[backend])
    sized = {"width": 576, "spread": 40.0}
    together = [
        intervention("add", "all", (10, 11, 12), seed=0, **sized),
        intervention("ablate", "all", (14,), "mlp", seed=1, **sized),
        intervention("clamp", "question", (6,), seed=2, **sized),
        intervention("patch", "last", (18, 19), seed=3, **sized),
    ]
    model = Model(REAL, device="cpu", backend=backend)
    assert_as_by_hand(model, real_by_hand, CHATS, together, new_tokens=3)
    if backend == "hooks":
        assert_as_by_hand(model, real_by_hand, CHATS, together[2:], new_tokens=3)


DIRECTION = Direction.from_array(np.ones(32), 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [Intervention(np.ones(32), 1)], "Direction.from_array"),
        (lambda: [Intervention(Direction(np.ones(32), 1, 1.0, ""), 1)], "length of 1"),
        (lambda: [Intervention(DIRECTION)], "needs a dose"),
        (lambda: [Intervention(DIRECTION, 1, "ablate")], "takes no dose"),
        (lambda: [Intervention(DIRECTION, 1, "clamb")], "clamp"),
        (lambda: [Intervention(DIRECTION, mode="patch")], "source"),
        (lambda: [Intervention(DIRECTION, mode="patch", source=np.ones((2, 32)))], r"not \(2, 32\)"),
        (lambda: [Intervention(DIRECTION, 1, positions="every")], "Unknown position"),
        (lambda: [Intervention(DIRECTION, 1, positions=500)], "no position 500"),
        (lambda: [Intervention(DIRECTION, 1, layers=[1, 1])], "twice"),
        (lambda: [Intervention(DIRECTION, 1, layers=range(4))], "layers 0 to 2"),
        (lambda: [Intervention(DIRECTION, [1, 2])], "each of the 3 prompts"),
        (lambda: [Intervention(DIRECTION, np.nan)], "finite"),
        (lambda: [Intervention(DIRECTION, "four")], "number"),
        (lambda: [Intervention(Direction.from_array(np.ones(8), 1), 1)], "width of 32"),
        (lambda: [Intervention(replace(DIRECTION, fingerprint="other"), 1)], "other weights"),
        (lambda: Intervention(DIRECTION, 1), "takes a list"),
    ],
)
def test_a_wrong_intervention_is_refused(model, make, message):
    with pytest.raises(ForeknowError, match=message):
        model.score(CHATS, OPTIONS, interventions=make())


def test_a_patch_takes_each_layer_of_a_capture_by_its_number():
    source = Activations(np.arange(6.0).reshape(1, 3, 2), layers=[7, 2, 4])
    patch = Intervention(Direction.from_array([1, 0], 2), mode="patch", layers=[2, 7], source=source)
    assert [(edit.layer, edit.amounts.item()) for edit in patch.edits(1)] == [(2, 2.0), (7, 0.0)]
