import numpy as np
import pytest
import tiny
import torch

import foreknow
from foreknow import ForeknowError, Item
from foreknow.activations.engines.decoding import advance
from foreknow.activations.requests import Reply
from foreknow.config import PRESETS, Settings
from foreknow.forecasts.attempts import TaskPrompt
from foreknow.forecasts.styles import choose_style
from foreknow.runner.choosing import choose

SMALL = {"prompts": {path.stem: {"instruction": "Go.", "examples": []} for path in PRESETS.glob("prompts/*.yaml")}}
ITEMS = [Item(str(i), f"Item {i} {'az'[i % 2]}", "x") for i in range(30)]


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
    model = foreknow.Model(tiny.module(), tokenizer)
    prompt = TaskPrompt(model, Settings(attempt={"thinking": True}), "short")
    query = prompt.query(ITEMS[0])
    finished = Reply()
    for token in [*tokenizer.encode(reply, add_special_tokens=False), tokenizer.eos_token_id]:
        advance(model.network, query, finished, token, 0.0, prompt.request.decoding)
    record = prompt.record(ITEMS[0], query, finished)
    assert record["text"] == answer and "12" in record["thinking"]
    assert prompt.request.decoding.stop == () and prompt.request.decoding.max_new_tokens > 2000


def test_thinking_leaves_out_the_packaged_examples_and_keeps_a_users_own():
    example = {"question": "All?", "reply": "A"}
    prompts = {"short": {"instruction": "Go."}, "choice": {"examples": [example]}}
    _, thinking = choose(None, {"attempt.thinking": True, "prompts": prompts})
    stored = Settings(prompts=thinking.to_json()["prompts"])
    for settings in (thinking, stored):
        assert settings.prompt("short").turns(question="Why?") == [("system", "Go."), ("user", "Why?")]
        assert settings.prompt("choice").examples == (example,) and settings.prompt("confidence").examples
        assert settings.prompt("code") == Settings().prompt("code").with_examples([])
    assert choose(None, {"prompts": prompts})[1].prompt("short").examples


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
    assert [choose_style(Settings(), [item]) for item in tasks.values()] == list(tasks)
    with pytest.raises(ForeknowError, match="needs choices"):
        choose_style(Settings(attempt={"style": "likelihood"}), [story])
