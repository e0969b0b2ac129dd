"""Gradients against finite differences of `score`, and log-odds from a 16-bit model."""

import numpy as np
import pytest
import tiny
import torch

from foreknow import Direction, Divergence, ForeknowError, Intervention, LogOdds, Model, dose_response
from foreknow.activations.engines.skipping import can_skip

REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["Why is that?", "What is 12 + 30?", "Name the longest river of Peru."]
SYSTEM = {"role": "system", "content": "Reply briefly, and say so when you do not know."}
CHATS = [[SYSTEM, {"role": "user", "content": question}] for question in QUESTIONS]
POSITIONS = ["last", "question", "question_end", "from_question", "all", 3, -2]


def log_odds(model, options, interventions=()):
    return np.subtract(*model.score(CHATS, options, interventions=interventions).T)


def assert_matches_differences(model, options, positions, layers, step=2e-2):
    gradients = model.sensitivity(CHATS, options, positions=positions, layers=layers)
    for layer, gradient in zip(layers, gradients.transpose(1, 0, 2), strict=True):
        noise = np.random.default_rng(layer).normal(size=gradient.shape[1])
        # Partly along the gradient, so that the difference stands clear of rounding.
        vector = gradient[0] / np.linalg.norm(gradient[0]) + noise / np.linalg.norm(noise)
        direction = Direction.from_array(vector, layer, spread=step)
        up, down = (log_odds(model, options, [Intervention(direction, dose, positions=positions)]) for dose in (1, -1))
        expected = (up - down) / (2 * step)
        np.testing.assert_allclose(gradient @ direction.vector, expected, atol=0.02 * np.abs(expected).max())


@pytest.mark.parametrize("options", [["Y", "N"], ["Yes", "Not at all"], ["11", "12"]])
@pytest.mark.parametrize("positions", POSITIONS)
def test_it_matches_finite_differences(options, positions):
    assert_matches_differences(tiny.model(), options, positions, [1, 0])


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_every_path_gives_the_plain_gradient(architecture):
    module, options = tiny.module(architecture), [["Y", "N"], ["Yes", "N"], ["1", "2"]]
    plain = Model(module, tiny.tokenizer(), engine="plain").sensitivity(CHATS, options, positions="from_question")
    # With few tokens to a batch, each prompt goes alone and its blocks are computed twice.
    for batch_tokens in (None, 400, 8):
        model = Model(module, tiny.tokenizer(), batch_tokens=batch_tokens)
        found = model.sensitivity(CHATS, options, positions="from_question")
        np.testing.assert_allclose(found, plain, atol=1e-3 * np.abs(plain).max())
    assert all(weight.requires_grad and weight.grad is None for weight in module.parameters())


@pytest.mark.parametrize(("backend", "library"), [("nnsight", "nnsight"), ("transformer-lens", "transformer_lens")])
def test_back_ends_give_it_too_and_a_float32_head(tiny_folder, backend, library):
    pytest.importorskip(library)
    assert_matches_differences(Model(tiny_folder, backend=backend), ["Yes", "No"], "question", [0, 1])
    assert not_rounded(Model(tiny_folder, backend=backend, dtype="bfloat16"))


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_it_works_where_the_caller_has_switched_gradients_off(context):
    model = tiny.model()
    expected = model.sensitivity(CHATS, ["Y", "N"])
    with context():
        np.testing.assert_allclose(model.sensitivity(CHATS, ["Y", "N"]), expected, atol=1e-5)


def test_a_long_prompt_keeps_far_less_for_the_backward_pass():
    def bytes_kept(batch_tokens):
        model, sizes = Model(tiny.module(), tiny.tokenizer(), batch_tokens=batch_tokens), []
        with torch.autograd.graph.saved_tensors_hooks(lambda kept: sizes.append(kept.nbytes) or kept, lambda x: x):
            model.sensitivity(["ab " * 100], ["Y", "N"], positions="all")
        return sum(sizes)

    assert 0 < bytes_kept(100) < bytes_kept(10_000) / 5


@pytest.mark.parametrize("options", [["Yes"], ["Yes", "Yes"], ["A", "B", "C"]])
def test_it_needs_two_different_options(options):
    with pytest.raises(ForeknowError, match="two different options"):
        tiny.model().sensitivity(CHATS, options)


def not_rounded(model):
    """Log-odds that came through a bfloat16 head would be multiples of a small power of two."""
    values = log_odds(model, ["Y", "N"]) * 2**9
    return np.abs(values - values.round()).max() > 0.05


@pytest.mark.parametrize("engine", ["tuned", "plain"])
def test_log_odds_come_from_a_float32_head(engine):
    module, seen = tiny.module().bfloat16(), []
    model = Model(module, tiny.tokenizer(), engine=engine)
    first, second = model.tokenizer.convert_tokens_to_ids(["Y", "N"])
    weights = module.lm_head.weight.detach().float()
    for chat in CHATS:
        with module.model.norm.register_forward_hook(lambda _, __, output: seen.append(output[0, -1].float())):
            found = np.subtract(*model.score([chat], ["Y", "N"])[0])
        assert found == pytest.approx(float(seen[-1] @ (weights[first] - weights[second])), abs=1e-5)
    direction = Direction.from_array(np.ones(32), 2)
    grid = dose_response(model, CHATS, direction, readout=LogOdds("1", "2"), controls=0).values * 2**9
    assert np.abs(grid - grid.round()).max() > 0.05 and "forward" not in vars(module.lm_head)


def test_an_offloaded_head_is_in_float32_too(tiny_folder):
    places = {"model": "cpu", "lm_head": "disk"}
    spread, whole = (Model(tiny_folder, dtype="bfloat16", device_map=own) for own in (places, None))
    np.testing.assert_allclose(log_odds(spread, ["Y", "N"]), log_odds(whole, ["Y", "N"]), atol=1e-5)
    assert spread.module.lm_head.weight.is_meta and not_rounded(spread)


def test_doses_over_several_tokens_run_the_lower_blocks_once():
    model, calls = tiny.model(), []
    direction = Direction.from_array(np.ones(32), 1)

    def lower_passes(doses):
        calls.clear()
        dose_response(model, CHATS, direction, readout=Divergence(), doses=doses, controls=0, positions="question")
        return len(calls)

    lower_passes([0, 1])
    with model.module.model.layers[0].mlp.register_forward_hook(lambda *_: calls.append(1)):
        assert lower_passes([0, 1]) == lower_passes(list(range(9)))


def test_blocks_that_pass_on_more_than_the_residual_are_not_skipped():
    model, passed = tiny.model(), {}
    blocks = model.module.model.layers
    blocks[0].mlp.register_forward_hook(lambda _, __, output: passed.update(value=output))
    blocks[2].mlp.register_forward_hook(lambda _, __, output: output + passed.pop("value", 0))
    assert not can_skip(model.network) and can_skip(tiny.model().network)


@pytest.mark.real_model
def test_on_a_real_model():
    model = Model(REAL, dtype="float32")
    for positions, layers in (("all", [5, 25]), ("question", [15]), ("last", [29])):
        assert_matches_differences(model, ["Yes", "No"], positions, layers, step=0.1)
