"""What a run does with a model in 4 bits, with a slower path and with an adapter to train on."""

from types import SimpleNamespace

import numpy as np
import pytest
import tiny

from foreknow import Model, Run
from foreknow.config import Settings
from foreknow.runner.trainee import open_trainee


def test_the_flag_loads_4_bits_and_the_manifest_records_the_slower_path(cli, tmp_path):
    pytest.importorskip("bitsandbytes")
    folder, task = tiny.save(tmp_path / "model", "gemma3"), tmp_path / "task.csv"
    task.write_text("question,answer\nWhy?,So\nWho?,Me\n")
    flags = ["--model", folder, "--task", task, "--dtype", "4bit", "--set", "attempt.max_new_tokens=1"]
    code, _, errors = cli("collect", *flags, "--out", tmp_path / "run")
    assert code == 0, errors
    manifest = Run(tmp_path / "run").manifest
    assert manifest["dtype"] == "4bit" and "padded batches" in manifest["fallbacks"][0]


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
def test_an_adapter_that_is_trained_on_computes_and_is_prompted_as_before(tmp_path):
    peft = pytest.importorskip("peft")
    base, folder = tiny.save(tmp_path / "base", tie_word_embeddings=True), str(tmp_path / "adapter")
    config = peft.LoraConfig(r=2, target_modules=["lm_head"], init_lora_weights=False)
    peft.get_peft_model(Model(base).module, config).save_pretrained(folder, save_embedding_layers=False)
    settings = Settings(model=folder, chat_template=False, engine="plain")
    trainee = open_trainee(SimpleNamespace(job=SimpleNamespace(model=None), settings=settings, using=lambda own: own))
    unmerged, chat = Model(folder, chat_template=False, engine="plain"), [[{"role": "user", "content": "Hi"}]]
    assert not hasattr(trainee.module, "peft_config")
    np.testing.assert_allclose(trainee.capture(chat), unmerged.capture(chat), atol=1e-5)
    np.testing.assert_allclose(trainee.score(chat, ["A", "B"]), unmerged.score(chat, ["A", "B"]), atol=1e-3)
