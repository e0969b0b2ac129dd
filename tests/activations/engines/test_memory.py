"""Running out of memory, and keeping clear of it."""

import contextlib
import weakref
from types import SimpleNamespace

import numpy as np
import parity
import pytest
import tiny
import torch
import transformers

from foreknow import ForeknowError, Model
from foreknow.activations.engines import backward, gradients, hardware, shared_prefix
from foreknow.activations.engines.batching import in_batches
from foreknow.activations.engines.memory import out_of_memory
from foreknow.activations.engines.shortcuts import choose_shortcut

PROMPTS = [f"The same start, then number {n}" for n in range(6)]


def batch_sizes(network, rows, fits, **options):
    def work(batch):
        if not fits(len(batch)):
            raise torch.OutOfMemoryError("CUDA out of memory")

    return [len(batch) for batch, _ in in_batches(network, [8] * rows, work, 8192, **options)]


def test_a_decoding_batch_halves_with_its_cached_tokens_counted():
    network = tiny.model().network
    assert batch_sizes(network, 124, lambda rows: rows < 62, cached=520, kind="decoding") == [31] * 4
    assert batch_sizes(network, 124, lambda rows: True) == [124]
    assert network.fallbacks == ["Out of memory while writing replies, so batches are cut to 4092 tokens."]


def test_batches_grow_again_once_the_shortage_has_passed():
    network = tiny.model().network
    assert set(batch_sizes(network, 64, lambda rows: rows <= 8)) == {8}
    assert batch_sizes(network, 2000, lambda rows: True)[-2] >= 64


@pytest.mark.parametrize("library", ["CUBLAS", "CUDNN"])
def test_a_library_that_gets_no_memory_is_out_of_memory(library):
    assert out_of_memory(RuntimeError(f"CUDA error: {library}_STATUS_ALLOC_FAILED when calling it"))
    assert not out_of_memory(RuntimeError(f"CUDA error: {library}_STATUS_NOT_SUPPORTED when calling it"))


def fail_when(part, too_much):
    def hook(_module, _inputs, output):
        if too_much(output):
            raise torch.OutOfMemoryError("CUDA out of memory")

    return part.register_forward_hook(hook)


def test_the_plain_path_leaves_out_unread_logits_and_then_gives_a_message():
    model = tiny.model()
    queries, request, edits = parity.queries(model)[:3], parity.request(model), parity.edits(model, 3, 1)
    expected = parity.respond(model, queries, request, tuned=False), parity.grid(model, queries, edits, tuned=False)
    with fail_when(model.module.lm_head, lambda logits: logits.shape[1] > 8):
        parity.assert_same_replies(parity.respond(model, queries, request, tuned=False), expected[0])
        parity.assert_same_grid(parity.grid(model, queries, edits, tuned=False), expected[1])
    assert "only the logits that are read" in model.network.fallbacks[0]
    with fail_when(model.module.lm_head, lambda _: True), pytest.raises(ForeknowError, match="single prompt"):
        parity.respond(model, queries, request, tuned=False)


def test_the_default_batch_of_gradients_keeps_no_more_than_its_bound():
    sizes = {"num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 14336}
    config, card = transformers.LlamaConfig(**sizes), torch.device("cuda")
    eight_billion = SimpleNamespace(config=config, n_layers=32, dtype=torch.bfloat16, device=card)
    assert 1000 < gradients.token_budget(eight_billion, None) < 1500
    # The estimate behind that budget, against what autograd really keeps.
    model, kept = tiny.model(), {}
    weights = {weight.data_ptr() for weight in model.module.parameters()}

    def note(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model.sensitivity(["a" * 499], ["Y", "N"], positions="all")
    measured = sum(size for pointer, size in kept.items() if pointer not in weights) / 500
    assert 0.3 < measured / backward.kept_per_token(model.network) < 1.1


@pytest.mark.parametrize("engine", ["tuned", "plain"])
def test_a_prompt_that_fits_only_when_recomputed_is_not_refused(engine):
    model, kept = Model(tiny.module(), tiny.tokenizer(), engine=engine), []
    expected = model.sensitivity(PROMPTS[:1], ["Y", "N"])

    def keep(tensor):
        if tensor.shape[-1:] == (48,):  # The inside of an MLP.
            kept.append(tensor.shape)
            raise torch.OutOfMemoryError("CUDA out of memory")
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        np.testing.assert_allclose(model.sensitivity(PROMPTS[:1], ["Y", "N"]), expected, atol=1e-5)
    assert kept and "twice" in model.network.fallbacks[0]


def test_gradients_that_ran_out_of_memory_leave_other_calls_alone():
    model, rows = tiny.model(), []
    expected = model.sensitivity(PROMPTS, ["Y", "N"])
    with fail_when(model.module.model.layers[1], lambda hidden: len(hidden) > 3):
        np.testing.assert_allclose(model.sensitivity(PROMPTS, ["Y", "N"]), expected, atol=1e-4)
    model.module.model.layers[1].register_forward_hook(lambda _, __, hidden: rows.append(len(hidden)))
    model.sensitivity(PROMPTS, ["Y", "N"])
    model.capture(PROMPTS)
    assert rows == [1, 3, 3, 1, 6]  # Each call reads the prefix first.


def test_autograd_keeps_no_float32_copy_of_a_16_bit_head():
    weight, kept = torch.randn(5000, 8).bfloat16(), []
    x, upstream = torch.randn(2, 3, 8, requires_grad=True), torch.randn(2, 3, 5000)
    head = torch.nn.Linear(8, 5000, bias=False)
    head.weight = torch.nn.Parameter(weight, requires_grad=False)
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor.numel()) or tensor, lambda t: t):
        logits = hardware._float32_linear(head, x)
    torch.testing.assert_close(
        torch.autograd.grad(logits, x, upstream)[0], upstream @ weight.float(), atol=1e-3, rtol=0
    )
    assert sum(kept) <= x.numel()


def test_attention_needs_no_mask_without_padding_and_otherwise_a_bounded_one(monkeypatch):
    model, masks = tiny.model(), []
    queries, request = parity.queries(model), parity.request(model)
    expected = parity.respond(model, queries, request, tuned=False)
    choose_shortcut(model.network, 100)

    def attention(query, key, value, mask=None, **options):
        masks.append(mask)
        return torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, **options)

    monkeypatch.setattr(shared_prefix, "scaled_dot_product_attention", attention)
    model.capture(["long " * 100])
    assert masks == [None] * 3
    monkeypatch.setattr(shared_prefix, "_MASK_VALUES", 1)
    parity.assert_same_replies(parity.respond(model, queries, request), expected)
    assert max(mask.shape[2] for mask in masks if mask is not None) == 16


def test_a_capture_holds_at_most_two_batches_in_pinned_memory(monkeypatch):
    """Streams are stood in for, so this checks how long the buffers live, and not the copies' timing."""
    model, pinned, most = Model(tiny.module(), tiny.tokenizer(), batch_tokens=1), [], []
    expected, empty = model.capture(PROMPTS), torch.empty

    def allocate(*shape, pin_memory=False, **options):
        buffer = empty(*shape, **options)
        if pin_memory:
            pinned.append(weakref.ref(buffer.untyped_storage()))
            most.append(sum(reference() is not None for reference in pinned))
        return buffer

    event = SimpleNamespace(synchronize=lambda: None)
    stream = SimpleNamespace(wait_stream=lambda _: None, record_event=lambda: event)
    monkeypatch.setattr(torch, "empty", allocate)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True, raising=False)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda *_: None, raising=False)
    monkeypatch.setattr(hardware, "_copy_stream", lambda _: stream)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: stream)
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    np.testing.assert_array_equal(model.capture(PROMPTS), expected)
    assert len(most) == 6 and max(most) == 2
