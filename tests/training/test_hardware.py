"""Training on experts, in few bits, with offloaded layers and short of memory."""

from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch

from foreknow import ForeknowError, Model
from foreknow.config import TrainingConfig
from foreknow.training import supervised
from foreknow.training.accumulating import accumulate
from foreknow.training.examples import from_chat, target_logprobs
from foreknow.training.lora import adapted
from foreknow.training.packing import PackedModel

pytest.importorskip("peft")
SETTINGS = TrainingConfig(learning_rate=0.02, batch=4, epochs=2)
CHATS = [[("user", "Say A" + "!" * n), ("assistant", "A")] for n in range(4)]


def train(adapter, checkpoint):
    return supervised.fine_tune(
        adapter, [from_chat(adapter.model, chat) for chat in CHATS], SETTINGS, 0, checkpoint, ""
    )


def losses(model, checkpoint):
    with adapted(model, "base", SETTINGS, 0) as adapter:
        return train(adapter, checkpoint)


@pytest.mark.parametrize("architecture", ["mixtral", "qwen2_moe", "gpt_oss"])
def test_experts_are_trained_and_published(architecture, tmp_path):
    base = tiny.save(tmp_path / "base", architecture)
    model = Model(base, engine="plain")
    before = model.engine.identity()
    with adapted(model, base, SETTINGS, 0) as adapter:
        train(adapter, tmp_path / "checkpoint")
        adapter.publish(tmp_path / "adapter")
        expected, weights = adapter.model.capture(["Hi"]), dict(adapter.model.module.named_parameters())
    moved = [name for name, weight in weights.items() if "lora_B" in name and weight.any()]
    assert sum(".experts." in name for name in moved) == 6 and sum("self_attn" in name for name in moved) == 12
    np.testing.assert_allclose(Model(tmp_path / "adapter", engine="plain").capture(["Hi"]), expected, atol=1e-4)
    assert model.engine.identity() == before


@pytest.mark.parametrize("architecture", ["mixtral", "qwen2_moe", "gemma2", "gpt2"])
def test_a_rank_one_adapter_goes_on_a_layer_that_writes_to_the_residual(architecture, tmp_path):
    model = Model(tiny.module(architecture), tiny.tokenizer(), engine="plain")
    with adapted(model, "base", SETTINGS, 0, rank_one=True) as adapter:
        train(adapter, tmp_path / "checkpoint")
        ((name, weight),) = [pair for pair in adapter.model.module.named_parameters() if "lora_B" in pair[0]]
    assert weight.shape == (32, 1) and weight.any() and ("o_proj" in name) == (architecture in ("mixtral", "qwen2_moe"))


def test_offloaded_layers_train_as_others_do(tiny_folder, tmp_path):
    places = dict.fromkeys(("model.embed_tokens", "model.layers.0", "model.norm", "model.rotary_emb"), "cpu")
    model = Model(
        tiny_folder, device_map=places | dict.fromkeys(("model.layers.1", "model.layers.2", "lm_head"), "disk")
    )
    np.testing.assert_allclose(losses(model, tmp_path / "a"), losses(Model(tiny_folder), tmp_path / "b"), rtol=1e-4)
    assert model.fingerprint == Model(tiny_folder).fingerprint and model.module.lm_head.weight.is_meta


def test_a_model_in_4_bits_trains(tiny_folder, tmp_path):
    pytest.importorskip("bitsandbytes")
    first, second = losses(Model(tiny_folder, dtype="4bit"), tmp_path / "checkpoint")
    assert second < first - 0.1


def test_training_backs_off_to_single_rows_and_then_to_recomputed_blocks(tmp_path):
    model, expected = tiny.model(), losses(tiny.model(), tmp_path / "a")

    def keep(tensor):
        if tensor.shape[-1:] == (48,):  # The inside of an MLP, which is not kept when blocks are computed twice.
            raise torch.OutOfMemoryError("CUDA out of memory")
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        np.testing.assert_allclose(losses(model, tmp_path / "b"), expected, rtol=1e-4)
    assert "Out of memory while training" in model.network.fallbacks[0] and "twice" in model.network.fallbacks[-1]

    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    model.module.lm_head.register_forward_hook(fail)
    with pytest.raises(ForeknowError, match="training on a single example"):
        losses(model, tmp_path / "c")


def gradient(dtype, targets, loss_weight=1.0):
    model = Model(tiny.module().half().to(dtype), tiny.tokenizer())
    with adapted(model, "base", SETTINGS, 0) as adapter:
        examples, packed = from_chat(model, CHATS[0]), PackedModel(adapter.model)

        def summed_loss(rows):
            return -loss_weight * target_logprobs(packed, examples[rows]).sum()

        accumulate(adapter.model.network, [20], summed_loss, targets)
        return torch.cat([w.grad.flatten() for w in adapter.model.module.parameters() if w.requires_grad])


@pytest.mark.parametrize(("targets", "loss_weight"), [(10**7, 1.0), (2, 1e4)], ids=["underflow", "overflow"])
def test_float16_loses_no_gradient(targets, loss_weight):
    half, full = (gradient(dtype, targets, loss_weight) for dtype in (torch.float16, torch.float32))
    assert (half - full).norm() < 0.02 * full.norm()


def test_training_is_refused_where_a_layer_has_no_backward_pass(tmp_path):
    model = tiny.model()
    activation = model.module.model.layers[2].mlp.act_fn
    activation.forward = torch.no_grad()(activation.forward)
    with pytest.raises(ForeknowError, match=r"act_fn .* no backward pass"):
        losses(model, tmp_path / "checkpoint")
    model.module.hf_quantizer = SimpleNamespace(is_trainable=False)
    with pytest.raises(ForeknowError, match="quantised layers"):
        losses(model, tmp_path / "checkpoint")
