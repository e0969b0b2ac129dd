import numpy as np
import planted
import pytest
import tiny
import transformers
from by_looks import probed

import foreknow
from foreknow import ForeknowError, Item
from foreknow.experiments.controls import rivals


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_folder):
    return probed(tmp_path_factory.mktemp("run"), tiny_folder)


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    embedder = tmp_path_factory.mktemp("embedder")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    transformers.BertModel(transformers.BertConfig(vocab_size=262, **sizes)).save_pretrained(embedder)
    tiny.tokenizer().save_pretrained(embedder)
    return {
        "embedder": str(embedder),
        "other_model": tiny.save(tmp_path_factory.mktemp("other"), "gpt2"),
        "shuffles": 4,
    }


def test_a_probe_that_reads_only_the_questions_looks_adds_nothing(run, others, tiny_folder):
    found = foreknow.controls(run, controls=others).results()["controls"]
    aurocs = {name: forecast["auroc"] for name, forecast in found["forecasts"].items()}
    assert min(aurocs[name] for name in ("probe", "tf-idf", "embeddings", "other model", "any site")) > 0.95
    assert max(aurocs["length"], aurocs["topic"], np.mean(found["shuffled"])) < 0.62
    assert abs(found["added"][0]["difference"]) < 0.01 and len(found["sites"]) == 27
    assert found["verdict"] != "yes" and found["added"][2]["over"] == "all the controls"
    assert found["privileged"]["verdict"] == "too little data" and "Pass it again" in found["privileged"]["reason"]
    assert "adds nothing detectable" in (run.path / "report.html").read_text(encoding="utf-8")
    assert found["abstention"]["chosen"]["bound"] <= 0.4 and (run.path / "abstention.json").exists()
    with pytest.raises(ForeknowError, match="own model"):
        foreknow.controls(run, controls=others | {"other_model": tiny_folder})


def test_a_probe_that_reads_private_knowledge_adds_to_every_control(tmp_path, others, monkeypatch):
    """Here success follows a feature that is a hash of the question, which nothing but the model can know."""
    monkeypatch.setattr(rivals, "READS", rivals.READS[-3:-2])
    items = [Item(str(i), f"Riddle {i * 7919 % 1000:03}.", "K") for i in range(240)]
    model = planted.model("unused")
    run = foreknow.collect(planted.SETTINGS, out=tmp_path, model=model, task=items, probe={"repeats": 2})
    found = foreknow.controls(run, model=model, controls=others | {"shuffles": 1}).results()["controls"]
    assert found["forecasts"]["best control"]["auroc"] < 0.62 and found["added"][0]["difference_ci"][0] > 0.1
    assert found["verdict"] == "yes" and found["privileged"]["n"] > 0
    headline = run.results()["forecasts"]["probe"]["auroc"]
    assert found["forecasts"]["probe"]["auroc"] == found["sites"][0]["auroc"] == headline
    sizes, values = ([point[key] for point in found["learning"]["points"]] for key in ("n_training", "auroc"))
    assert sizes == [24, 48, 96, 192] and values == sorted(values) and found["learning"]["enough"] is None
    assert values[-1] == pytest.approx(found["forecasts"]["probe"]["auroc"], abs=1e-3)
