import numpy as np
import parity
import pytest
import tiny
import torch

from foreknow import ForeknowError, Model
from foreknow.activations.engines.devices import choose_device, choose_dtype
from foreknow.activations.engines.shortcuts import choose_shortcut

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def limit_memory(model, rows):
    """Fail in the middle of any pass over more than `rows` rows, as a full card would."""
    failures = []

    def hook(_module, _inputs, output):
        if len(output) > rows:
            failures.append(len(output))
            raise torch.OutOfMemoryError("CUDA out of memory")

    choose_shortcut(model.network, 100)
    model.module.model.layers[1].register_forward_hook(hook)
    return failures


def test_batches_back_off_and_lose_nothing():
    model = tiny.model()
    queries, request, edits = parity.queries(model), parity.request(model, 1.0), parity.edits(model, 6)
    replies, grid = parity.respond(model, queries, request), parity.grid(model, queries, edits)
    failures = limit_memory(model, 2)
    parity.assert_same_replies(parity.respond(model, queries, request), replies)
    assert failures[:2] == [6, 3]
    model.network.memory_limits.clear()
    parity.assert_same_grid(parity.grid(model, queries, edits), grid)


def test_one_row_that_does_not_fit_gets_a_message():
    model = tiny.model()
    limit_memory(model, 0)
    with pytest.raises(ForeknowError, match=r"single prompt.*--device-map"):
        parity.respond(model, parity.queries(model), parity.request(model))


def test_a_model_spread_by_device_map_gives_the_same_results(tiny_folder):
    whole = Model(tiny_folder, device="cpu")
    places = dict.fromkeys(("model.embed_tokens", "model.layers.1", "lm_head"), "disk")
    places |= dict.fromkeys(("model.layers.0", "model.layers.2", "model.norm", "model.rotary_emb"), "cpu")
    spread = Model(tiny_folder, device="cpu", device_map=places)
    assert spread.module.model.layers[1].mlp.up_proj.weight.is_meta
    assert spread.fingerprint == whole.fingerprint
    assert choose_shortcut(spread.network, 100).name == "shared-prefix attention"
    queries, request = parity.queries(whole), parity.request(whole)
    parity.assert_same_replies(parity.respond(spread, queries, request), parity.respond(whole, queries, request))


def test_dtype_follows_the_device_not_the_checkpoint(tmp_path, monkeypatch):
    tiny.module().bfloat16().save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    full, half = Model(tmp_path, device="cpu"), Model(tmp_path, device="cpu", dtype="bfloat16")
    assert (full.dtype, half.dtype) == (torch.float32, torch.bfloat16)
    assert full.fingerprint == half.fingerprint != tiny.model(seed=1).fingerprint
    assert_close_in_half_precision(half, full)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    assert choose_dtype("auto", torch.device("cuda")) == torch.bfloat16
    with pytest.raises(ForeknowError, match="--device auto"):
        choose_device("cuda:99")


def assert_close_in_half_precision(half, full):
    assert choose_shortcut(half.network, 100).name == "shared-prefix attention"
    ours, theirs = (
        np.stack([r.activations["before"] for r in parity.respond(m, parity.queries(m), parity.request(m))])
        for m in (half, full)
    )
    assert ours.dtype == np.float32
    assert np.linalg.norm(ours - theirs) < 0.1 * np.linalg.norm(theirs)


@cuda
@pytest.mark.parametrize("device_map", [None, "auto"])
def test_cuda_agrees_with_the_cpu(tiny_folder, device_map):
    cpu = Model(tiny_folder, device="cpu")
    gpu = Model(tiny_folder, device="cuda", dtype="float32", device_map=device_map)
    queries, request, edits = parity.queries(cpu), parity.request(cpu), parity.edits(cpu, 6)
    replies = parity.respond(gpu, queries, request, batch_tokens=90)
    parity.assert_same_replies(replies, parity.respond(cpu, queries, request))
    parity.assert_same_grid(parity.grid(gpu, queries, edits), parity.grid(cpu, queries, edits))
    assert_close_in_half_precision(Model(tiny_folder, device="cuda", dtype="bfloat16"), cpu)
