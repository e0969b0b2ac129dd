from dataclasses import replace

import numpy as np
import parity
import pytest
import tiny
import torch

from foreknow.activations.engines.shortcuts import choose_shortcut
from foreknow.activations.requests import Decoding, Query, Request


@pytest.fixture(scope="module", params=tiny.ARCHITECTURES)
def model(request):
    return tiny.model(request.param)


@pytest.mark.parametrize("temperature", [0.0, 1.0])
def test_tuned_path_agrees_with_plain_whatever_the_batch_size_and_order(model, temperature):
    queries, request = parity.queries(model), parity.request(model, temperature)
    plain = parity.respond(model, queries, request, tuned=False)
    if temperature:
        assert len({len(reply.tokens) for reply in plain}) > 1
    has_batches = choose_shortcut(model.network, 100) is not None  # Without them, no budget is read.
    for budget in (1, 90, None) if has_batches else ():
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

    def projection(*edits):
        replies = parity.respond(model, queries, Request((1,), edits=edits))
        return np.stack([reply.activations["before"][0] for reply in replies]) @ edit.units[0]

    np.testing.assert_allclose(projection(edit) - projection(), edit.amounts[:, 0], atol=1e-3)
    np.testing.assert_allclose(projection(replace(edit, replace=True)), edit.amounts[:, 0], atol=1e-3)


def test_samples_follow_the_models_distribution():
    model = tiny.model()
    tokens = parity.queries(model)[0].tokens[:8]
    with torch.no_grad():
        expected = (model.module(torch.tensor([tokens])).logits[0, -1] / 0.5).softmax(-1).numpy()
    replies = parity.respond(model, [Query(tokens, seed=i) for i in range(3000)], Request(decoding=Decoding(1, 0.5)))
    observed = np.bincount([reply.tokens[0] for reply in replies], minlength=len(expected)) / 3000
    assert np.abs(observed - expected).max() < 0.025 < expected.max()
