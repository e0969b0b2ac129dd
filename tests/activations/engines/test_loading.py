from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch

from foreknow import ForeknowError, Model


def test_unusable_models_get_a_cause_and_a_fix(tmp_path):
    with pytest.raises(ForeknowError, match="does not exist"):
        Model(str(tmp_path / "nowhere"))
    with pytest.raises(ForeknowError, match=r"Cannot load the model.*causal language model"):
        Model(tmp_path)
    with pytest.raises(ForeknowError, match="needs its tokenizer"):
        Model(tiny.module())
    tiny.module().model.save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    with pytest.raises(ForeknowError, match="would be random"):
        Model(tmp_path)


@pytest.mark.parametrize("family", tiny.MULTIMODAL)
def test_a_checkpoint_that_also_reads_images_runs_as_a_language_model(family, tmp_path):
    module = tiny.multimodal(family)
    module.save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    model = Model(tmp_path)
    with torch.no_grad():
        expected = module(torch.tensor([model.encode("Hello").tokens])).logits[0, -1].log_softmax(-1)
    found = model.score(["Hello", "Hello there"], ["x"])[0, 0]
    assert found == pytest.approx(float(expected[model.tokenizer.convert_tokens_to_ids("x")]), abs=1e-3)


def test_the_hubs_commit_is_recorded(tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--lab--tiny", "ab" * 20
    tiny.save(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert Model("lab/tiny").engine.describe()["model"]["revision"] == commit


def test_a_model_loads_in_4_bits_and_stays_the_same_model(tmp_path, monkeypatch):
    modules = pytest.importorskip("bitsandbytes.nn.modules")
    monkeypatch.setattr(modules, "has_avx512bf16", lambda: True)  # Where it would repack its weights.
    folder, prompts = tiny.save(tmp_path, hidden_size=64, intermediate_size=64, head_dim=16), ["Hi there", "Hi you"]
    model, whole = Model(folder, dtype="4bit"), Model(folder)
    before, described = model.engine.identity(), model.engine.describe()
    ours, theirs = model.capture(prompts, [0]), whole.capture(prompts, [0])
    assert 0.01 < np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) < 0.5
    assert model.sensitivity(prompts, ["Y", "N"]).any() and not model.network.fallbacks
    assert model.engine.identity() == before and before.fingerprint == Model(folder, dtype="4bit").fingerprint
    assert described["dtype"] == "4bit" and described["model"] == whole.engine.describe()["model"]
    model.module.model.layers[0].mlp.up_proj.weight.quant_state.absmax *= 2
    assert model.fingerprint != before.fingerprint


def test_the_packed_experts_of_mxfp4_are_hashed():
    def fingerprint(weight, scale):
        def packed(value):
            return SimpleNamespace(storage=SimpleNamespace(data=torch.full((4,), value, dtype=torch.uint8)))

        model = tiny.model("gpt_oss")
        experts = model.module.model.layers[0].mlp.experts
        del experts.down_proj
        experts.down_proj = packed(weight)
        experts.down_proj_precision_config = SimpleNamespace(weight_scale=packed(scale))
        return model.fingerprint

    assert len({fingerprint(1, 7), fingerprint(2, 7), fingerprint(1, 8)}) == 3
