"""Loading an adapter's folder, and folding an adapter into its model."""

import json

import numpy as np
import pytest
import tiny
import torch

from foreknow import ForeknowError, Model
from foreknow.activations.engines.adapters import fold

peft = pytest.importorskip("peft")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
OFFLOADED = {"model.embed_tokens": "cpu", "model.layers": "disk", "model.norm": "cpu", "model.rotary_emb": "cpu"}


def with_adapter(module, targets=("q_proj", "down_proj"), size=0.1, **options):
    wrapped = peft.get_peft_model(module, peft.LoraConfig(r=2, lora_alpha=4, target_modules=list(targets), **options))
    torch.manual_seed(1)
    for name, weight in wrapped.named_parameters():
        if "lora_B" in name or "lora_embedding_A" in name:
            weight.data.normal_(std=size)
    return wrapped.eval()


def save(wrapped, base, folder):
    wrapped.peft_config["default"].base_model_name_or_path = str(base)
    wrapped.save_pretrained(folder, save_embedding_layers=False)
    return folder


def plain(source, **options):
    return Model(source, None if isinstance(source, str) else tiny.tokenizer(), engine="plain", **options)


def residuals(source, **options):
    return plain(source, **options).capture(["Hello there"])


def test_an_adapter_is_prompted_with_its_own_tokenizer_and_template(tiny_folder, tmp_path):
    chat, folder = [{"role": "user", "content": "Hi"}], save(with_adapter(tiny.module()), tiny_folder, tmp_path)
    (folder / "chat_template.jinja").write_text("Tuned. " + tiny.TEMPLATE)
    assert Model(folder).render(chat).startswith("Tuned. ")
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens(["<tool>"])
    tokenizer.save_pretrained(folder)
    with pytest.raises(ForeknowError, match="no embeddings for them"):
        Model(folder)
    module = tiny.module()
    module.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    wrapped = with_adapter(module, modules_to_save=["embed_tokens", "lm_head"])
    model = Model(save(wrapped, tiny_folder, folder))
    assert model.encode("<tool>").tokens[-1] == 262
    np.testing.assert_allclose(model.capture(["<tool>"]), Model(wrapped, tokenizer).capture(["<tool>"]), atol=1e-4)


@pytest.mark.parametrize("family", tiny.MULTIMODAL)
def test_an_adapter_that_was_trained_on_a_multimodal_wrapper_loads(family, tmp_path):
    module = tiny.multimodal(family)
    module.save_pretrained(tmp_path / "base")
    tiny.tokenizer().save_pretrained(tmp_path / "base")
    before, wrapped = residuals(module), with_adapter(module, ["down_proj"], size=1.0)
    found = residuals(str(save(wrapped, tmp_path / "base", tmp_path / "adapter")))
    np.testing.assert_allclose(found, residuals(wrapped), atol=1e-4)
    assert np.abs(found - before).max() > 0.01


@pytest.mark.parametrize(
    ("targets", "problem"), [(["q_proj"], "weights outside"), (["q_proj", "down_proj", "up_proj"], "lacks weights")]
)
def test_an_adapter_whose_file_and_targets_differ_is_refused(targets, problem, tiny_folder, tmp_path):
    file = save(with_adapter(tiny.module()), tiny_folder, tmp_path) / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"target_modules": targets}))
    with pytest.raises(ForeknowError, match=problem):
        Model(tmp_path)


def test_an_adapter_loads_on_offloaded_layers_and_folds_there(tiny_folder, tmp_path):
    wrapped = with_adapter(tiny.module())
    model = plain(str(save(wrapped, tiny_folder, tmp_path)), device_map=OFFLOADED | {"lm_head": "cpu"})
    assert any(weight.is_meta for weight in model.module.parameters())
    np.testing.assert_allclose(model.capture(["Hello there"]), residuals(wrapped), atol=1e-4)
    np.testing.assert_allclose(residuals(fold(model.module)), residuals(wrapped), atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("target", ["lm_head", "embed_tokens"])
def test_folding_an_adapter_on_one_of_two_tied_layers_leaves_the_other(target, dtype):
    wrapped = with_adapter(tiny.module(tie_word_embeddings=True).to(dtype), [target])
    expected = residuals(wrapped), plain(wrapped).score(["Hello"], ["x", "y"])
    module, tolerance = fold(wrapped), 1e-4 if dtype == torch.float32 else 0.1
    assert np.linalg.norm(residuals(module) - expected[0]) < tolerance * np.linalg.norm(expected[0])
    np.testing.assert_allclose(plain(module).score(["Hello"], ["x", "y"]), expected[1], atol=tolerance)


def test_folding_in_bfloat16_keeps_a_small_update():
    wrapped = with_adapter(tiny.module().bfloat16(), ["down_proj"], size=3e-4)
    before, expected = plain(tiny.module().bfloat16()), residuals(wrapped)
    folded = plain(fold(wrapped))
    np.testing.assert_array_equal(folded.capture(["Hello there"]), expected)
    assert (before.capture(["Hello there"]) != expected).any()
    assert folded.fingerprint != before.fingerprint and not folded.engine.identity().hooks


def test_an_adapter_that_could_only_be_merged_in_16_bits_is_refused():
    with pytest.raises(ForeknowError, match="--dtype float32"):
        fold(with_adapter(tiny.module().bfloat16(), use_dora=True))
