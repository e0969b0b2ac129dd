"""A direction's score at each token, and the two follow-ups of a run."""

import csv
import json

import numpy as np
import pytest
import tiny
from main_job import HOSTILE
from sklearn.metrics import roc_auc_score

import foreknow
from foreknow import Direction, ForeknowError
from foreknow.circuits import trace_tokens
from foreknow.experiments.tokens import as_written
from foreknow.report import Section
from foreknow.report.coloured import ColouredText, Piece

Y = np.arange(24) % 2 == 0


def chat(question, reply):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]


def test_a_signal_that_is_planted_in_the_thought_appears_there_and_not_before():
    model = tiny.model()
    chats = [chat(f"Why {n // 2}?", f"<think>{'az'[n % 2] * 40}</think>So{'o' * n}") for n in range(24)]
    fitted = model.capture([chat("How?", "<think>" + letter * 20) for letter in "az"], [0])[:, 0]
    direction = Direction.from_means(fitted, [True, False])
    trace = trace_tokens(model, chats, direction, Y, topics=np.arange(24) // 12)
    at = {(row.part, row.progress): row for row in trace.positions}
    assert at["thought", 0.5].auroc.value == at["thought", 0.5].auroc_within.value == 1
    assert at["question", 1].auroc.value == pytest.approx(0.5, abs=0.05)
    assert [place for place, row in at.items() if row.trained_here] == [("template", 1)]
    last = model.capture(chats, [0])[:, 0] @ direction.vector
    assert at["answer", 1].auroc.value == pytest.approx(roc_auc_score(Y, last))

    first = trace.prompts[0]
    texts = dict.fromkeys(first.parts, "")
    for part, token in zip(first.parts, first.tokens, strict=True):
        texts[part] += token
    assert list(texts.values()) == ["Why 0?", "</s>assistant:\n", f"<think>{'a' * 40}</think>", "So"]
    before = model.capture([own[:1] for own in chats], [0])[:, 0] @ direction.vector / direction.spread
    trained = [prompt.scores[prompt.trained_token] for prompt in trace.prompts]
    assert trained == pytest.approx(before - before.mean(), abs=1e-4)
    assert "<think>" not in trace._repr_html_() and "away from where it was trained" in trace._repr_html_()
    assert trace.plot().axes


@pytest.mark.parametrize(("answer", "parts"), [("So", {"thought", "answer"}), ("", {"thought"})])
def test_a_stored_thought_is_put_back_before_its_answer(answer, parts):
    model = tiny.model()
    query = model.encode(chat("Why?", "")[:1], "Why?", thinking=True)
    answered = model.encode(query, start=as_written(model, query, "Hm </s>", answer))
    assert model.tokenizer.eos_token_id not in answered.tokens[len(query.tokens) :]
    (traced,) = trace_tokens(model, [answered], Direction.from_array(np.ones(32), 0)).prompts
    assert set(traced.parts) == {"question", "template", *parts}
    assert "".join(traced.tokens[len(traced.parts) - traced.parts.count("answer") :]).strip() == answer


def test_coloured_text_stays_text_and_survives_storing():
    text = ColouredText(HOSTILE, [Piece(HOSTILE, -3, '"><script>', True)])
    assert "<script>" not in text.html() and "rgba(213,94,0,0.60)" in text.html()
    assert Section.from_json(Section("A", texts=[text]).to_json()).texts[0].html() == text.html()


def test_both_follow_ups_add_their_sections_to_a_run(copied, cli):
    code, out, _ = cli("tokens", copied.path)
    assert code == 0 and "away from where it was trained" in " ".join(out.split())
    found = copied.results()["tokens"]
    assert found["verdict"] == "detected" and found["n_attempts"] + found["fitted_on"] == 60
    with open(copied.path / "tables" / "tokens.csv", encoding="utf-8-sig") as file:
        trained = [row for row in csv.DictReader(file) if row["trained_here"].lower() == "true"]
    direction_scores = {row["item_id"]: float(row["score"]) for row in trained}

    assert cli("components", copied.path, "--set", "components.top=1")[0] == 0
    found = copied.results()["components"]
    parts = found["contributions"]
    assert sum(row["gap"] for row in parts["contributions"]) == pytest.approx(parts["gap"], abs=1e-3)
    assert found["verdict"] == "confirmed" and len(found["writers"]["top"]) == 1

    # The prompts were rebuilt exactly: both commands read what the run itself captured.
    direction, ids = Direction.load(copied.path / "components-direction.json"), [a.item_id for a in copied.attempts()]
    stored = copied.residuals()[[ids.index(name) for name in direction_scores], direction.layer] @ direction.vector
    assert parts["mean"] == pytest.approx(stored.mean(), abs=1e-3)
    assert list(direction_scores.values()) == pytest.approx((stored - stored.mean()) / direction.spread, abs=1e-3)
    page = (copied.path / "report.html").read_text(encoding="utf-8")
    assert "Heads and MLPs" in page and "outline:2px" in page and "<script>" not in page


def test_a_saved_direction_is_not_said_to_be_trained_at_any_token(copied, tmp_path):
    Direction.from_array(np.ones(32), 1).save(tmp_path / "mine.json")
    foreknow.tokens(copied, tokens={"direction": str(tmp_path / "mine.json"), "max_items": 9})
    assert not any(row["trained_here"] for row in copied.results()["tokens"]["trace"]["positions"])
    page = (copied.path / "report.html").read_text(encoding="utf-8")
    assert "is not known" in page and "outline:2px" not in page and "Raise tokens.max_items" in page
    with pytest.raises(ForeknowError, match="all have one outcome"):
        foreknow.tokens(copied, tokens={"direction": str(tmp_path / "mine.json"), "max_items": 1})


def test_a_probe_at_a_named_layer_owes_nothing_to_the_held_out_items(copied):
    results = copied.results()
    results["sweep"]["C"] = -1  # It was chosen on all the items, so it must go unused.
    (copied.path / "results.json").write_text(json.dumps(results), encoding="utf-8")
    foreknow.components(copied, components={"layer": 0, "max_items": 9})
    assert copied.results()["components"]["layer"] == 0
    with pytest.raises(ForeknowError, match=r"holds the layers \[0, 1, 2\]"):
        foreknow.components(copied, components={"layer": 9})
