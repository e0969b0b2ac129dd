"""Lean blocks, packed weights, batches that join others, and the step that a CUDA graph records."""

from dataclasses import replace
from unittest.mock import MagicMock

import parity
import pytest
import tiny
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from foreknow import Model
from foreknow.activations.engines import graphs, lean, products, tuned, writing
from foreknow.activations.engines.recording import Step
from foreknow.activations.engines.shared_prefix import SharedPrefixSession, SideBySide
from foreknow.activations.engines.shortcuts import choose_shortcut
from foreknow.activations.requests import Decoding, Read, Request

ENDS_UNEVENLY = Decoding(12, 1.0, stop=(r"(?s)(.*)[a-z]",))


@pytest.fixture(autouse=True)
def every_reply_is_long(monkeypatch):
    for name in ("_STEPS_BEFORE_PREPARING", "_STEPS_TO_REPAY", "_ROWS_TO_REPAY"):
        monkeypatch.setattr(writing, name, 1)


@pytest.fixture(autouse=True)
def unset_memory_is_nan(monkeypatch):
    with_room = SharedPrefixSession._with_room

    def poisoned(session, held):
        buffer = with_room(session, held)
        buffer[:, :, held.shape[2] :] = torch.nan
        return buffer

    monkeypatch.setattr(SharedPrefixSession, "_with_room", poisoned)


def calls_of(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or function(*arguments))
    return calls


def trained(architecture="llama", **changes):
    """A new model's norms are all ones and its biases zeros, which would hide their being left out."""
    model = tiny.model(architecture, **changes)
    for weight in model.module.parameters():
        if weight.ndim == 1:
            weight.data += 0.3 * torch.randn_like(weight)
    return model


def assert_like_plain(model, options=None, **changes):
    queries = [replace(query, options=query.options[:2]) for query in parity.queries(model)]
    request = parity.request(model, decoding=ENDS_UNEVENLY, **changes)
    plain = parity.respond(model, queries, request, tuned=False)
    assert len({len(reply.tokens) for reply in plain}) > 2
    parity.assert_same_replies(parity.respond(model, queries, request, **options or {}), plain)


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3", "mistral"])
def test_lean_blocks_and_packed_weights_agree_with_the_plain_path(architecture, monkeypatch):
    monkeypatch.setitem(tiny.SPECIAL, "mistral", ("mistral", tiny.ARCHITECTURES["llama"][1]))
    model = trained(architecture, rms_norm_eps=0.05, attention_bias=True, mlp_bias=True)
    choose_shortcut(model.network, 100)
    passes, products_made = calls_of(monkeypatch, lean.LeanBlock, "_attend"), calls_of(monkeypatch, products, "_onednn")
    assert_like_plain(model, edits=(parity.edits(model, 6, 1, position="reply"),))
    assert passes and not model.network.fallbacks
    assert any(weight.is_mkldnn for _, weight, _ in products_made) or not torch.backends.mkl.is_available()


def test_weights_that_change_between_calls_are_the_ones_used():
    model = trained()
    with model.engine.working():
        assert_like_plain(model)
        for weight in model.module.parameters():
            weight.data *= 1.2
        model.network.prefix = None
        assert_like_plain(model)


@pytest.mark.parametrize("change", ["hook", "forward", "activation", "rotation"])
def test_a_users_change_inside_a_block_still_acts(change, monkeypatch):
    model = trained()
    assert choose_shortcut(model.network, 100) and model.network.verified[lean.LEAN]
    block = model.network.blocks[1]
    if change == "hook":
        block.mlp.up_proj.register_forward_hook(lambda _m, _i, output: -output)
    elif change == "forward":
        block.input_layernorm.forward = torch.tanh
    elif change == "activation":
        block.mlp.act_fn = torch.nn.ReLU()
    else:
        monkeypatch.setattr(f"{type(block).__module__}.apply_rotary_pos_emb", lambda q, k, *_: (q, k))
    assert_like_plain(model)


def test_a_hook_that_changes_a_weight_within_a_call_meets_no_packed_copy(monkeypatch):
    model, products_made = trained(), calls_of(monkeypatch, products, "_onednn")
    model.network.blocks[0].register_forward_hook(lambda *_: None)
    assert_like_plain(model)
    assert not any(weight.is_mkldnn for _, weight, _ in products_made)


def test_a_lean_block_that_gives_wrong_values_is_dropped(monkeypatch):
    monkeypatch.setattr(lean.Rotation, "__call__", lambda _, heads, angles: heads)
    model = trained()
    assert_like_plain(model)
    (sentence,) = model.network.fallbacks
    assert "runs its own, slower blocks" in sentence


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_a_batch_joins_replies_that_are_under_way(architecture, monkeypatch):
    monkeypatch.setattr(writing, "_ENOUGH_ROWS", 3)
    model, steps = trained(architecture), calls_of(monkeypatch, writing.Writer, "_compute")
    lengths = []
    monkeypatch.setattr(writing.Writer, "_is_long", lambda _, rows: lengths.append({len(r.reply.tokens) for r in rows}))
    edits = (parity.edits(model, 6, 1, position="reply"),)
    assert_like_plain(model, {"batch_tokens": 60}, edits=edits, reads=(Read(), Read("mlp")))
    assert any(len(own) > 1 for own in lengths) and max(len(rows) for _, rows in steps) < 6


def test_batches_take_turns_once_memory_has_run_out_side_by_side(monkeypatch):
    def run_out(*_):
        raise torch.OutOfMemoryError("out of memory")

    monkeypatch.setattr(SideBySide, "attend", run_out)
    model = trained()
    assert_like_plain(model, {"batch_tokens": 60})
    assert "each batch now ends before the next" in model.network.fallbacks[0]


def test_a_prompt_that_does_not_fit_beside_other_replies_waits_for_them(monkeypatch):
    model, read, writers = trained(), tuned._read, calls_of(monkeypatch, writing.Writer, "__init__")

    def read_if_nothing_is_held(*arguments):
        if writers[-1][0]._batches:
            raise torch.OutOfMemoryError("out of memory")
        return read(*arguments)

    monkeypatch.setattr(tuned, "_read", read_if_nothing_is_held)
    assert_like_plain(model, {"batch_tokens": 60})


def test_a_call_under_autocast_computes_as_the_plain_path_does():
    model = trained()
    choose_shortcut(model.network, 100)
    with torch.autocast("cpu"):
        ours, plain = (parity.respond(model, parity.queries(model)[:1], Request(), tuned=on)[0] for on in (True, False))
    assert ours.option_logprobs == pytest.approx(plain.option_logprobs, abs=0.1)
    assert not model.network.fallbacks


def traced(compute, _device):
    """Like a CUDA graph, a trace fixes every Python value, refuses to read a tensor, and reuses its outputs."""
    trace = make_fx(lambda: tuple(compute()))()
    outputs = trace()

    def replay():
        for output, value in zip(outputs, trace(), strict=True):
            output.copy_(value)
        return Step(*outputs)

    return replay


@pytest.fixture
def on_a_pretend_graph(monkeypatch):
    monkeypatch.setattr(graphs, "_has_graphs", lambda _: True)
    monkeypatch.setattr(graphs, "_STEPS_PER_GRAPH", 5)
    monkeypatch.setattr("foreknow.activations.engines.hardware.onednn_suits", lambda _: False)
    model = trained(num_hidden_layers=2)
    model.network.verified[lean.LEAN] = False
    return model


def test_the_recorded_step_agrees_with_the_plain_path(on_a_pretend_graph, monkeypatch):
    monkeypatch.setattr(graphs, "_capture", traced)
    recorded, replayed = calls_of(monkeypatch, graphs, "_capture"), calls_of(monkeypatch, graphs._FixedShapes, "load")
    assert_like_plain(on_a_pretend_graph)
    assert len(replayed) > len(recorded) > 1 and not on_a_pretend_graph.network.fallbacks


def deaf_to_its_inputs(compute, _device):
    outputs = compute()
    return lambda: outputs


@pytest.mark.parametrize(("capture", "reason"), [(deaf_to_its_inputs, "differ from"), (lambda *_: 1 / 0, "do not run")])
def test_a_graph_that_is_wrong_or_fails_is_given_up(on_a_pretend_graph, capture, reason, monkeypatch):
    monkeypatch.setattr(graphs, "_capture", capture)
    assert_like_plain(on_a_pretend_graph)
    (sentence,) = on_a_pretend_graph.network.fallbacks
    assert f"without CUDA graphs: they {reason}" in sentence


@pytest.mark.parametrize("steps_that_work", [0, 1])
def test_a_step_that_fails_on_the_recording_stream_is_waited_for(steps_that_work, monkeypatch):
    cuda = MagicMock()
    cuda.get_sync_debug_mode.return_value = mode = 0
    cuda.step.side_effect = [None] * steps_that_work + [RuntimeError("refused")]
    monkeypatch.setattr(graphs, "torch", MagicMock(cuda=cuda))
    monkeypatch.setattr(graphs, "_recording_stream", lambda _: None)
    with pytest.raises(RuntimeError, match="refused"):
        graphs._capture(cuda.step, "card")
    assert [name for name, *_ in cuda.method_calls if name in ("step", "synchronize")][-1] == "synchronize"
    assert [own.args[0] for own in cuda.set_sync_debug_mode.mock_calls] == ["error", mode] * steps_that_work


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gemma", "gpt2"])
def test_cuda_graphs_agree_with_the_plain_path(architecture, monkeypatch):
    model = Model(tiny.module(architecture).cuda(), tiny.tokenizer())
    replayed = calls_of(monkeypatch, graphs._FixedShapes, "load")
    assert_like_plain(model)
    assert len(replayed) > 1 and not model.network.fallbacks
