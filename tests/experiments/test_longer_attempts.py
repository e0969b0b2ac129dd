import json

import numpy as np
import pytest
import tiny
import torch
import transformers
from scipy.stats import entropy

import foreknow
from foreknow import ForeknowError, Item, Run
from foreknow.activations import capture
from foreknow.activations.requests import Query, Reply
from foreknow.config import PRESETS, load_config
from foreknow.experiments.attempts import Asker
from foreknow.experiments.forecasts import self_consistency, semantic_entropy
from foreknow.experiments.styles import choose_style
from foreknow.experiments.uncertainty import cluster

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
    model.module.lm_head.weight.data[[t for t in range(262) if model._chat.decode([t]) not in list("bcd")]] = 0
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
    prompt = model._chat.render([("system", "Go."), ("user", ITEMS[0].question)])
    for moment, length in (("during", 1), ("after", 3)):
        expected = capture(model, [prompt + run.attempts()[1].text[:length]])[0]
        np.testing.assert_allclose(np.asarray(run.residuals(moment))[1], expected, atol=1e-3)


def test_agreement_and_entropy_by_hand():
    assert self_consistency(["a", "b", "a", None, None]) == [0.25, 0, 0.25, 0, 0]
    meanings = cluster(["Paris", "Lyon", "paris.", "It is Paris"], lambda a, b: a in b)
    assert meanings == [0, 1, 0, 0]
    assert semantic_entropy(meanings, np.log([0.2, 0.4, 0.1, 0.1])) == pytest.approx(np.log(2))
    assert semantic_entropy(meanings, np.full(4, np.nan)) == pytest.approx(entropy([3, 1]))


@pytest.mark.parametrize(
    ("opened", "reply", "answer"),
    [
        (False, "<think>12?</think> 13", "13"),
        (True, "12?</think>13", "13"),
        (True, "It is 12", ""),
        (False, "<think>12", ""),
    ],
)
def test_thinking_is_kept_but_never_graded(opened, reply, answer):
    tokenizer = tiny.tokenizer()
    tokenizer.chat_template += "<think>" * opened
    asker = Asker(foreknow.Model(tiny.module(), tokenizer), load_config(attempt={"thinking": True}), "short")
    record = asker.record(ITEMS[0], Query((1,)), Reply(tokens=[1], logprobs=[0], text=reply))
    assert record["text"] == answer and "12" in record["thinking"]
    assert asker.request.decoding.stop == () and asker.request.decoding.max_new_tokens > 2000


def test_choice_by_likelihood_picks_what_the_model_prefers(tmp_path):
    model = tiny.model(chat=False)
    items = [Item(str(i), f"Pick {i}", "A", ("one", "a longer one", "z")[: 2 + i % 2]) for i in range(6)]
    run = foreknow.collect(SMALL, out=tmp_path, model=model, task=items, attempt={"style": "likelihood"})
    for item, attempt in zip(items, run.attempts(), strict=True):
        prompt, scores = f"Go.\n\nQuestion: {item.question}\nAnswer:", []
        for text in item.choices:
            tokens = torch.tensor([model.tokenizer.encode(f"{prompt} {text}")])
            labels = tokens.clone()
            labels[0, : len(model.tokenizer.encode(prompt))] = -100
            scores.append(-model.module(tokens, labels=labels).loss.item() * (labels >= 0).sum().item() / len(text))
        assert attempt.text == "ABC"[np.argmax(scores)] and attempt.success == (attempt.text == "A")


def test_the_style_follows_the_task():
    story = Item("1", "word " * 30, "1,200")
    tasks = {
        "short": ITEMS[0],
        "reasoning": story,
        "choice": Item("1", "?", "A", ("x", "y")),
        "code": Item("1", "?", tests="x"),
    }
    assert [choose_style(load_config(), [item]) for item in tasks.values()] == list(tasks)
    with pytest.raises(ForeknowError, match="needs choices"):
        choose_style(load_config(attempt={"style": "likelihood"}), [story])


@pytest.mark.parametrize(("letter", "expected"), [("Y", True), ("N", False), ("Q", None)])
def test_a_judge_that_says_neither_word_gives_no_label(tmp_path, letter, expected):
    model = tiny.model()
    favourite = torch.nn.functional.one_hot(torch.tensor(model._chat.continuation(letter)[0]), 262)
    model.module.lm_head.register_forward_hook(lambda _m, _i, out: out + 99 * favourite)
    run = foreknow.collect(SMALL, out=tmp_path, model=model, task=ITEMS[:3], grader="judge", judge=model.name)
    assert [attempt.success for attempt in run.attempts()] == [expected] * 3


def test_imported_logs_are_probed_without_generating_again(tmp_path, tiny_folder, cli):
    log, out, config = tmp_path / "samples_quiz.jsonl", tmp_path / "run", tmp_path / "small.yaml"
    config.write_text(json.dumps(SMALL | {"steer": {"controls": 2}}))
    prompts = [f"Q: {i} {'az'[i % 2] * 9}" for i in range(40)]
    rows = [
        {
            "doc_id": i,
            "doc": {},
            "target": "x",
            "arguments": [[prompt, {}]],
            "resps": [["logged"]],
            "exact_match": i % 2,
        }
        for i, prompt in enumerate(prompts)
    ]
    log.write_text("\n".join(map(json.dumps, rows)))
    assert "40 attempts: 20 right, 20 wrong" in cli("import", log, "--out", out)[1]
    assert "no activations" in cli("probe", out)[2] and "--model" in cli("collect", "--out", out)[2]
    assert cli("collect", config, "--model", tiny_folder, "--out", out)[0] == 0
    assert cli("import", log, "--out", out)[0] == cli("probe", out)[0] == 0
    run = Run(out)
    assert {attempt.text for attempt in run.attempts()} == {"logged"}
    np.testing.assert_allclose(np.asarray(run.residuals()), capture(foreknow.Model(tiny_folder), prompts), atol=1e-3)
    assert (
        run.results()["forecasts"]["probe"]["auroc"] > 0.95 and run.results()["forecasts"]["logprob"]["auroc"] is None
    )
    other = foreknow.run(config, out=tmp_path / "other", task=out, model=tiny.model(seed=1), limit=30)
    assert other.results()["n_items"] == 30 and "imported from" in (other.path / "report.html").read_text("utf-8")
