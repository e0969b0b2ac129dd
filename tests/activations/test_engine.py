from dataclasses import replace

import numpy as np
import parity
import pytest
import tiny
import torch

from foreknow import ForeknowError
from foreknow.activations import capture
from foreknow.activations.requests import KINDS, Decoding, Query, Read, Request
from foreknow.activations.engines.shared_prefix import SharedPrefixSession
from foreknow.activations.engines.shortcuts import SHORTCUTS, choose_shortcut


@pytest.fixture(scope="module", params=tiny.ARCHITECTURES)
def model(request):
    return tiny.model(request.param)


@pytest.mark.parametrize("temperature", [0.0, 1.0])
def test_tuned_path_agrees_with_plain_whatever_the_batch_size_and_order(model, temperature):
    queries, request = parity.queries(model), parity.request(model, temperature)
    plain = parity.respond(model, queries, request, tuned=False)
    if temperature:
        assert len({len(reply.tokens) for reply in plain}) > 1
    for budget in (1, 90, None):
        parity.assert_same_replies(parity.respond(model, queries, request, batch_tokens=budget), plain)
    parity.assert_same_replies(parity.respond(model, queries[::-1], request)[::-1], plain)


@pytest.mark.parametrize("position", ["last", "from_question"])
@pytest.mark.parametrize("replacing", [False, True])
def test_grid_agrees_with_one_hooked_pass_per_cell(model, position, replacing):
    queries = parity.queries(model)[:3]
    edits = parity.edits(model, 3, cells=3, position=position, replace=replacing)
    plain = parity.grid(model, queries, edits, tuned=False)
    assert plain.divergence.max() > 1e-3
    parity.assert_same_grid(parity.grid(model, queries, edits), plain)


@pytest.mark.parametrize("shortcut", SHORTCUTS, ids=lambda s: s.name)
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_each_shortcut_reads_every_site_and_position_under_an_edit(architecture, shortcut):
    model = tiny.model(architecture)
    model._verified = {other: False for other in SHORTCUTS if other != shortcut}
    assert choose_shortcut(model, 100) == shortcut
    queries = parity.queries(model)
    reads = tuple(Read(k, p) for k in KINDS for p in ("last", "question_end", "question_mean"))
    for position in ("last", "from_question"):
        request = parity.request(model, reads=reads, edit=parity.edits(model, 6, 1, position=position))
        plain = parity.respond(model, queries, request, tuned=False)
        parity.assert_same_replies(parity.respond(model, queries, request), plain)
        edits = parity.edits(model, 6, position=position)
        parity.assert_same_grid(parity.grid(model, queries, edits), parity.grid(model, queries, edits, tuned=False))


@pytest.mark.parametrize(
    ("architecture", "length", "expected"),
    [
        *[(name, 100, "shared-prefix attention") for name in ("llama", "qwen2", "qwen3", "gemma", "gpt2", "neox")],
        ("gemma3", 12, "shared-prefix attention"),
        ("gemma3", 100, "padded batches"),
        ("gemma2", 12, "copied prefix cache"),
        ("gptj", 100, "copied prefix cache"),
        ("mamba", 100, None),
    ],
)
def test_each_architecture_takes_the_expected_path(architecture, length, expected):
    shortcut = choose_shortcut(tiny.model(architecture), length)
    assert (shortcut and shortcut.name) == expected


def test_a_shortcut_that_gives_wrong_values_is_dropped(monkeypatch):
    attend = SharedPrefixSession.attend
    monkeypatch.setattr(SharedPrefixSession, "attend", lambda *args: attend(*args) * 1.02)
    assert choose_shortcut(tiny.model(), 100).name == "copied prefix cache"


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gemma", "gpt2", "neox"])
def test_replies_match_transformers_and_ignore_the_checkpoints_sampling_settings(architecture):
    model = tiny.model(architecture)
    queries = parity.queries(model)
    options = {"return_dict_in_generate": True, "output_logits": True, "output_hidden_states": True}
    expected = [model.module.generate(torch.tensor([q.tokens]), max_new_tokens=5, **options) for q in queries]
    model.module.generation_config.update(do_sample=True, top_k=3, repetition_penalty=3.0)
    replies = parity.respond(model, queries, Request((0, 1, 2), decoding=Decoding(5)))
    final_norm = list(model.module.get_decoder().children())
    final_norm = next(m for m in final_norm if "Norm" in type(m).__name__)
    for query, reply, output in zip(queries, replies, expected, strict=True):
        assert reply.tokens == output.sequences[0, len(query.tokens) :].tolist()
        logprobs = [step[0].log_softmax(-1)[t] for step, t in zip(output.logits, reply.tokens, strict=True)]
        np.testing.assert_allclose(reply.logprobs, logprobs, atol=1e-3)
        hidden = torch.stack(output.hidden_states[0][1:])[:, 0, -1]
        residuals = torch.from_numpy(reply.activations["before"])
        np.testing.assert_allclose(residuals[:-1], hidden[:-1], atol=1e-3)
        np.testing.assert_allclose(final_norm(residuals[-1]).detach(), hidden[-1], atol=1e-3)
        assert not np.allclose(residuals[-1], hidden[-1], atol=0.1)


def test_dose_zero_equals_no_hook(model):
    queries = [replace(q, options=((5,), (40,), (99,))) for q in parity.queries(model)]
    edits = parity.edits(model, 6, amounts=np.zeros((6, 5)))
    unhooked = [reply.option_logprobs for reply in parity.respond(model, queries, Request(), tuned=False)]
    for tuned, tolerance in ((False, 0), (True, 1e-3)):
        grid = parity.grid(model, queries, edits, tuned=tuned)
        np.testing.assert_allclose(grid.logprobs, np.stack([unhooked] * 5, 1), atol=tolerance)


def test_adding_and_clamping_move_the_projection_as_asked():
    model = tiny.model()
    queries, edit = parity.queries(model), parity.edits(model, 6, 1)

    def projection(edit):
        replies = parity.respond(model, queries, Request((1,), edit=edit))
        return np.stack([reply.activations["before"][0] for reply in replies]) @ edit_unit

    edit_unit = edit.units[0]
    np.testing.assert_allclose(projection(edit) - projection(None), edit.amounts[:, 0], atol=1e-3)
    np.testing.assert_allclose(projection(replace(edit, replace=True)), edit.amounts[:, 0], atol=1e-3)


def test_samples_follow_the_models_distribution():
    model = tiny.model()
    tokens = parity.queries(model)[0].tokens[:8]
    with torch.no_grad():
        expected = (model.module(torch.tensor([tokens])).logits[0, -1] / 0.5).softmax(-1).numpy()
    replies = parity.respond(model, [Query(tokens, seed=i) for i in range(3000)], Request(decoding=Decoding(1, 0.5)))
    observed = np.bincount([reply.tokens[0] for reply in replies], minlength=len(expected)) / 3000
    assert np.abs(observed - expected).max() < 0.025 < expected.max()


def test_capture_stops_at_the_last_layer_needed_and_takes_identical_prompts():
    model = tiny.model()
    prompts = ["same start, one", "same start, one", "same start, one more"]
    everything = capture(model, prompts)
    calls = []
    model.module.model.layers[2].register_forward_hook(lambda _m, _i, output: calls.append(len(output)))
    np.testing.assert_allclose(capture(model, ["a", "bc"], [1, 0]), capture(model, ["a", "bc"], [0, 1])[:, ::-1])
    calls.clear()
    np.testing.assert_allclose(capture(model, prompts, [1]), everything[:, 1:2], atol=1e-4)
    assert calls == [1]  # The shared prefix alone goes all the way.
    with pytest.raises(ForeknowError, match="layers 0 to 2"):
        capture(model, prompts, [3])


def test_the_users_model_is_left_as_it_was_found():
    model = tiny.model("gpt2")
    model.module.train()
    first, second = capture(model, ["dropout is off", "b"]), capture(model, ["dropout is off", "b"])
    np.testing.assert_array_equal(first, second)
    assert model.module.config._attn_implementation == "sdpa"
    assert all(m.training and not m._forward_hooks and "forward" not in vars(m) for m in model.module.modules())


def test_changed_weights_never_meet_a_stale_prefix():
    model = tiny.model()
    prompts = ["one shared start, a", "one shared start, b"]
    capture(model, prompts)
    model.module.load_state_dict(tiny.module(seed=1).state_dict())
    np.testing.assert_array_equal(capture(model, prompts), capture(tiny.model(seed=1), prompts))


def test_overflow_is_an_error_not_a_number():
    model = tiny.model()
    model.module.model.layers[1].mlp.down_proj.weight.data[0, 0] = torch.inf
    with pytest.raises(ForeknowError, match="NaN or infinite"):
        capture(model, ["a", "b"])


def test_short_rows_skip_the_long_rows_first_tokens():
    model, shapes = tiny.model(), []
    queries, request = parity.queries(model) * 2, parity.request(model)
    plain = parity.respond(model, queries, request, tuned=False)
    choose_shortcut(model, 100)
    model.module.model.layers[0].register_forward_hook(lambda _m, _i, output: shapes.append(len(output)))
    parity.assert_same_replies(parity.respond(model, queries, request), plain)
    assert shapes[0] == 1 and shapes[1] < shapes[2] == len(queries)
