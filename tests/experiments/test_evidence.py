import json

import numpy as np
import planted
import pytest
import tiny
import transformers
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import foreknow
from foreknow import ForeknowError, Item
from foreknow.config import ProbeConfig
from foreknow.experiments import controls
from foreknow.metrics import auroc
from foreknow.metrics.abstention import certify
from foreknow.probes.kinds import KINDS, fit_kind, ridge
from foreknow.probes.splits import make_folds, stack

SMALL = {
    "prompts": {name: {"instruction": "Go.", "examples": []} for name in planted.SETTINGS["prompts"]},
    "attempt": {"max_new_tokens": 2},
    "probe": {"folds": 3, "c_values": [0.01, 1]},
}
ITEMS = [Item(str(i), f"{i * 7919 % 1000:03} {'az'[i % 2] * 6}", "x", topic="ABC"[i % 3]) for i in range(90)]


def looks_easy(item, _):
    return item.question[-1] == "a"


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_folder):
    return foreknow.probe(
        foreknow.collect(SMALL, out=tmp_path_factory.mktemp("run"), model=tiny_folder, task=ITEMS, grader=looks_easy)
    )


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
    assert "adds nothing detectable" in (run.path / "report.html").read_text(encoding="utf-8")
    assert found["abstention"]["chosen"]["bound"] <= 0.4 and (run.path / "abstention.json").exists()
    with pytest.raises(ForeknowError, match="own model"):
        foreknow.controls(run, controls=others | {"other_model": tiny_folder})


def test_a_probe_that_reads_private_knowledge_adds_to_every_control(tmp_path, others, monkeypatch):
    """Here success follows a feature that is a hash of the question, which nothing but the model can know."""
    monkeypatch.setattr(controls, "READS", controls.READS[-3:-2])
    items = [Item(str(i), f"Riddle {i * 7919 % 1000:03}.", "K") for i in range(240)]
    model = planted.model("unused")
    run = foreknow.collect(planted.SETTINGS, out=tmp_path, model=model, task=items)
    found = foreknow.controls(run, model=model, controls=others | {"shuffles": 1}).results()["controls"]
    assert found["forecasts"]["best control"]["auroc"] < 0.62 and found["added"][0]["difference_ci"][0] > 0.1
    sizes, values = ([point[key] for point in found["learning"]["points"]] for key in ("n_training", "auroc"))
    assert sizes == [24, 48, 96, 192] and values == sorted(values) and found["learning"]["enough"] is None
    assert values[-1] == pytest.approx(found["forecasts"]["probe"]["auroc"], abs=1e-3)


def test_transfer_finds_a_shared_rule_and_a_reversed_one(run, tiny_folder, tmp_path, cli):
    cells = foreknow.transfer(run).results()["transfer"]["cells"]
    assert len(cells) == 12 and min(cell["auroc"] for cell in cells) > 0.9
    items = [*ITEMS[:10], *(Item(f"n{item.id}", f"1{item.question}", "x") for item in ITEMS[:40])]
    other = foreknow.collect(SMALL, out=tmp_path, model=tiny_folder, task=items, grader=lambda *a: not looks_easy(*a))
    assert cli("transfer", run.path, other.path)[0] == 0
    found = run.results()["transfer"]
    assert [round(cell["auroc"]) for cell in found["cells"]] == [1, 0, 0, 1]
    assert [cell["n"] for cell in found["cells"]] == [90, 40, 80, 50]
    assert found["cosines"][1]["cosine"] < -0.5


def test_a_saved_probe_predicts_new_questions_and_refuses_another_model(run, tiny_folder, tmp_path, cli):
    (tmp_path / "new.csv").write_text("question\n555 aaaaaa\n555 zzzzzz\n")
    code, out, _ = cli("predict", run.path, tmp_path / "new.csv")
    easy, hard = (json.loads(line)["chance"] for line in out.splitlines())
    assert code == 0 and hard < 0.2 and easy > 0.8
    saved = json.loads((run.path / "probe.json").read_text())
    expected = 1 / (1 + np.exp(-(run.residuals()[:, saved["layer"]] @ saved["weights"] + saved["intercept"])))
    np.testing.assert_allclose(foreknow.predict(run, ITEMS), expected, atol=1e-3)
    model, passes = foreknow.Model(tiny_folder), []
    foreknow.predict(run, ["warm up"], model=model)
    model.module.lm_head.register_forward_hook(lambda *_: passes.append(1))
    assert foreknow.predict(run, ["555 aaaaaa"], model=model) == pytest.approx([easy], abs=1e-3) and not passes
    with pytest.raises(ForeknowError, match="not those that this probe was made for"):
        foreknow.predict(run, ["Why?"], model=tiny.model(seed=3))


@pytest.mark.parametrize("width", [6, 90])
def test_ridge_matches_scikit_learn_and_every_kind_is_calibrated(width):
    rng = np.random.default_rng(0)
    y, train = rng.random(80) < 0.4, np.arange(80) < 60
    x = rng.normal(size=(80, width)) + y[:, None] * (np.arange(width) < 6)
    z = StandardScaler().fit(x[train]).transform(x)
    np.testing.assert_allclose(ridge(x, y, train, [5])[0], Ridge(5).fit(z[train], y[train]).predict(z), atol=1e-8)
    folds = make_folds(y, None, 4, 0)
    for kind in KINDS:
        fit = fit_kind(x, folds, kind, ProbeConfig())
        assert auroc(y, fit.out_of_fold) > 0.8 and fit.outer_loss < 0.55
        assert auroc(y, stack([fit, fit]).out_of_fold) == pytest.approx(auroc(y, fit.out_of_fold), abs=0.03)


def test_the_abstention_bound_holds_where_the_observed_error_would_not():
    rng, broken, naive = np.random.default_rng(0), 0, 0
    for _ in range(300):
        scores = rng.random(100)
        rows = certify(rng.random(100) < scores, scores, [0.2, 0.5, 0.8], 0.3)["thresholds"]
        broken += any((1 - row["threshold"]) / 2 > row["bound"] for row in rows)
        naive += any((1 - row["threshold"]) / 2 > row["error"] for row in rows)
    assert broken <= 15 and naive > 150
