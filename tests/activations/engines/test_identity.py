"""One identity covers all that changes a model's output."""

import functools
import json
from pathlib import Path

import pytest
import tiny
import torch
import xxhash

from foreknow import Model
from foreknow.records.fingerprints import model_difference, same_model


def with_buffer(values):
    model = tiny.model()
    model.module.model.layers[0].mlp.register_buffer("qweight", torch.tensor(values))
    return model


def swap_blocks(model):
    blocks = model.module.model.layers
    first, second = ({name: w.clone() for name, w in block.state_dict().items()} for block in blocks[:2])
    blocks[0].load_state_dict(second)
    blocks[1].load_state_dict(first)


CHANGES = {
    "load_state_dict": ("weights", lambda m: m.module.load_state_dict(tiny.module(seed=1).state_dict())),
    "one value through .data": ("weights", lambda m: m.module.lm_head.weight.data[3, 4].zero_()),
    "swapped blocks": ("weights or buffers", swap_blocks),
    "config": ("configuration", lambda m: setattr(m.module.config, "rms_norm_eps", 0.1)),
    "added token": ("tokenizer", lambda m: m.tokenizer.add_tokens(["river"])),
    "start token": ("tokenizer", lambda m: setattr(m.tokenizer, "bos_token", "</s>")),
    "template": ("chat template", lambda m: setattr(m.tokenizer, "chat_template", "Hi. " + tiny.TEMPLATE)),
    "rotary frequencies": (None, lambda m: m.module.model.rotary_emb.inv_freq.mul_(2)),
    "attention scale": (None, lambda m: setattr(m.module.model.layers[0].self_attn, "scaling", 1.0)),
    "activation": (None, lambda m: setattr(m.module.model.layers[0].mlp, "act_fn", torch.nn.ReLU())),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_a_loaded_model_changes_its_identity(change):
    model, (part, apply) = tiny.model(), CHANGES[change]
    before = model.engine.identity()
    apply(model)
    after = model.engine.identity()
    assert after.key != before.key and model_difference(before.fingerprint, after.fingerprint) == part


def test_every_bit_of_a_packed_buffer_counts():
    first, second = (with_buffer([2**30 + low]).fingerprint for low in (0, 1))
    assert model_difference(first, second) == "weights or buffers"


def test_a_checkpoint_whose_merges_changed_has_another_tokenizer(tmp_path):
    before = Model(tiny.save(tmp_path)).fingerprint
    file = Path(tmp_path, "tokenizer.json")
    saved = json.loads(file.read_text())
    del saved["model"]["merges"][0]
    file.write_text(json.dumps(saved))
    assert model_difference(before, Model(tmp_path).fingerprint) == "tokenizer"


@pytest.mark.parametrize("architecture", ["llama", "gemma3", "gpt2", "neox"])
def test_saving_using_and_rounding_a_model_keep_its_fingerprint(architecture, tmp_path):
    model, folder = tiny.model(architecture), tiny.save(tmp_path, architecture)
    before = model.engine.identity()
    model.generate(["Hello", "Hello there"], 2)
    model.module(**model.tokenizer(["a", "bc"], padding=True, return_tensors="pt"), output_hidden_states=True)
    model.tokenizer.pad_token = "<s>"
    model.module.config.base_model_tp_plan = {"embed_tokens": "embedding_rowwise"}
    assert model.engine.identity() == before and not before.hooks
    assert Model(folder).fingerprint == Model(folder, dtype="bfloat16").fingerprint == before.fingerprint


def test_a_fingerprint_of_the_weights_alone_still_fits():
    model = tiny.model()
    rounded = [weight.detach().bfloat16().view(torch.uint8).numpy().tobytes() for weight in model.module.parameters()]
    stored = xxhash.xxh3_128_hexdigest(b"".join(sorted(set(map(xxhash.xxh3_128_digest, rounded)))))
    assert same_model(stored, model.fingerprint) and same_model("", model.fingerprint)
    assert not same_model(stored, tiny.model(seed=1).fingerprint)


def test_a_users_hooks_are_listed_while_they_are_attached(monkeypatch):
    model = tiny.model()
    mlp = model.module.model.layers[1].mlp
    for attach in (mlp.register_forward_hook, mlp.register_forward_pre_hook, mlp.register_full_backward_hook):
        with attach(lambda *_: None):
            assert model.engine.identity().hooks == ("a hook on model.layers.1.mlp",)
    with torch.nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert model.engine.identity().hooks == ("a hook on every torch module",)
    for owner in (mlp, type(mlp)):
        with monkeypatch.context() as patch:
            patch.setattr(owner, "forward", functools.wraps(owner.forward)(lambda *_: None))
            assert "a replaced forward on model.layers.1.mlp" in model.engine.identity().hooks
        vars(mlp).pop("forward", None)
    assert model.engine.identity().hooks == ()
    model.module.model.layers[2] = torch.nn.Sequential(model.module.model.layers[2])
    assert model.engine.identity().hooks == ("a Sequential in place of block 2",)


@pytest.mark.parametrize(("backend", "library"), [("nnsight", "nnsight"), ("transformer-lens", "transformer_lens")])
def test_a_back_ends_own_wiring_is_no_hook_and_no_other_model(tiny_folder, backend, library):
    pytest.importorskip(library)
    model = Model(tiny_folder, backend=backend)
    before = model.engine.identity()
    model.capture(["Hello"])
    assert model.engine.identity() == before and not before.hooks
    assert model_difference(before.fingerprint, Model(tiny_folder).fingerprint) is None
    if backend == "transformer-lens":
        model.network.backend.bridge.add_hook("blocks.1.hook_resid_post", lambda value, hook: 2 * value)
        assert model.engine.identity().hooks


def test_a_routers_top_k_and_a_patched_function_are_noticed(monkeypatch):
    model = tiny.model("mixtral")
    before = model.engine.identity()
    model.generate(["Hi"], 2)
    assert model.engine.identity() == before and not before.hooks
    model.module.model.layers[0].mlp.gate.top_k = 1
    assert model.engine.identity().key != before.key
    monkeypatch.setattr(f"{type(model.module).__module__}.rotate_half", lambda x: x)
    assert model.engine.identity().hooks == ("a replaced rotate_half",)
