import numpy as np
import pytest
import tiny
import torch
import transformers
from scipy.stats import entropy

import foreknow
from foreknow import Item
from foreknow.activations import capture
from foreknow.config import PRESETS
from foreknow.forecasts.stored import self_consistency, semantic_entropy
from foreknow.forecasts.uncertainty import cluster

SMALL = {"prompts": {path.stem: {"instruction": "Go.", "examples": []} for path in PRESETS.glob("prompts/*.yaml")}}
ITEMS = [Item(str(i), f"Item {i} {'az'[i % 2]}", "x") for i in range(30)]


def entailment_model(folder):
    labels = dict(enumerate(["contradiction", "neutral", "entailment"]))
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    module = transformers.BertForSequenceClassification(
        transformers.BertConfig(vocab_size=262, id2label=labels, **sizes)
    )
    module.classifier.bias.data = torch.tensor([9.0, 0, 0])
    module.save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return str(folder)


def test_samples_moments_and_baselines(tmp_path):
    """Success depends on the last token read, so only a probe after the attempt can know it."""
    model = tiny.model()
    model.module.lm_head.weight.data[[t for t in range(262) if model.chat.decode([t]) not in list("bcd")]] = 0
    model.module.lm_head.weight.data *= 0.3
    model.module.lm_head.register_forward_hook(lambda m, _, out: out - 99 * (m.weight.abs().sum(1) == 0))
    settings = SMALL | {
        "attempt": {
            "samples": 4,
            "temperature": 3,
            "max_new_tokens": 4,
            "capture": ["during", "after"],
            "during_tokens": 1,
        },
        "baselines": ["p_true", "self_consistency", "semantic_entropy"],
        "entailment_model": entailment_model(tmp_path / "nli"),
    }
    run = foreknow.collect(
        settings, out=tmp_path / "run", model=model, task=ITEMS, grader=lambda _, a: a.text[2] == "b"
    )
    forecasts = foreknow.probe(run).results()["forecasts"]
    assert [(a.item_id, a.sample) for a in run.attempts()] == [(str(i), n) for i in range(30) for n in range(4)]
    assert forecasts["probe_after"]["auroc"] > 0.95 and forecasts["probe"]["auroc"] < 0.7
    assert forecasts["probe_during"]["timing"] == "during" and forecasts["probe"]["ci_method"] == "cluster bootstrap"
    spent = np.mean([a.prompt_tokens + a.answer_tokens for a in run.attempts()])
    assert forecasts["self_consistency"]["tokens"] == pytest.approx(3 * spent)
    assert forecasts["semantic_entropy"]["tokens"] > 3 * spent and forecasts["p_true"]["tokens"] > 0
    assert {forecasts[name]["timing"] for name in settings["baselines"]} == {"after"}
    prompt = model.chat.render([("system", "Go."), ("user", ITEMS[0].question)])
    for moment, length in (("during", 1), ("after", 3)):
        expected = capture(model, [prompt + run.attempts()[1].text[:length]])[0]
        np.testing.assert_allclose(np.asarray(run.residuals(moment))[1], expected, atol=1e-3)


def test_agreement_and_entropy_by_hand():
    assert self_consistency(["a", "b", "a", None, None]) == [0.25, 0, 0.25, 0, 0]
    meanings = cluster(["Paris", "Lyon", "paris.", "It is Paris"], lambda a, b: a in b)
    assert meanings == [0, 1, 0, 0]
    assert semantic_entropy(meanings, np.log([0.2, 0.4, 0.1, 0.1])) == pytest.approx(np.log(2))
    assert semantic_entropy(meanings, np.full(4, np.nan)) == pytest.approx(entropy([3, 1]))
