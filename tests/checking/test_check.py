import json

import families
import h5py
import pytest
import tiny
import torch

from foreknow import ForeknowError, Item, Model
from foreknow.activations import Reply
from foreknow.checking import check, costs
from foreknow.checking.machine import _SHORT_QUESTIONS, rounding_noise
from foreknow.checking.trial import Asked, Trial
from foreknow.forecasts.settings import ForecastSettings

ITEMS = [Item(id=str(n), question=f"Share {n}?", answers=("half",)) for n in range(4)]
EXAMPLE = {"question": "All?", "reply": "90%"}
PROMPTS = {name: {"instruction": "Go.", "examples": [EXAMPLE]} for name in ("short", "confidence", "contract")}


def checked(template, *texts):
    tokenizer = families.tokenizer(template)
    chains = [tokenizer.encode(text, add_special_tokens=False) for text in texts]
    return check(families.reciting(tokenizer, *chains), tokenizer=tokenizer, task=ITEMS, prompts=PROMPTS)


def test_a_check_reports_each_planted_habit():
    found = checked("phi4_mini_reasoning", "\n90%</s>", "<|assistant|><think>h</think>Y</s>")
    assert found["prompts"].figures["prompt"].endswith("<|assistant|><think>\n\n</think>\n\n")
    assert found["answers"].figures == {"items": 4, "empty": 0, "cut_off": 0, "copied": 4}
    assert found["thoughts"].quoted[1:] == ["thought: 'h'", "answer: 'Y'"]
    assert found["reply words"].figures["probability"] < 0.01
    assert found["confidence scale"].figures["probability"] > 0.99 and "always writes 90%" in str(found)
    assert all(found["fast paths"].figures["agree"].values()) and found["gradients"].status == "ok"
    assert found["disk"].figures["bytes"] == 4 * 2 * 32 * 4
    assert found["time"].figures["seconds"] > 0 and found["memory"].figures["weights"] > 0
    warned = [finding.name for finding in found.findings if finding.status != "ok"]
    assert warned == ["answers", "reply words", "confidence scale"] and found.verdict == "warning"
    assert json.loads(json.dumps(found.to_json()))["verdict"] == "warning"


def test_a_model_that_writes_nothing_is_a_problem_and_a_base_model_is_pointed_out():
    tokenizer = families.tokenizer("qwen2_5_base")
    module = families.reciting(tokenizer, tokenizer.encode("\n</s>", add_special_tokens=False))
    found = check(module, tokenizer=tokenizer, task=ITEMS, prompts=PROMPTS)
    assert found["answers"].status == found.verdict == "problem"
    assert "--no-chat-template" in " ".join(found["prompts"].sentences)


def test_the_noise_estimate_is_near_the_true_error_of_bfloat16():
    module = tiny.module().bfloat16()
    prompts = [[{"role": "user", "content": f"{question} {n}"}] for question in _SHORT_QUESTIONS for n in range(8)]
    rounded = Model(module, tiny.tokenizer())
    estimate, scores = rounding_noise(rounded, ["Y", "N"]), rounded.score(prompts, ["Y", "N"])
    exact = Model(module.to(torch.float32), tiny.tokenizer())
    true_error = ((scores - exact.score(prompts, ["Y", "N"])) @ [1, -1]).std()
    assert true_error / 3 < estimate < true_error * 3
    assert rounding_noise(exact, ["Y", "N"]) == pytest.approx(0, abs=1e-4)


def test_a_wrong_setting_is_refused_and_not_blamed_on_the_model():
    with pytest.raises(ForeknowError, match=r"attempt\.layers has 7"):
        check(tiny.model(), task=ITEMS, attempt={"layers": [7]})


def trial_of(count, **settings):
    items = [Item(id=str(n), question=f"Share {n}?", answers=("half",)) for n in range(count)]
    return Trial(tiny.model(), ForecastSettings(prompts=PROMPTS, **settings), items)


def test_the_time_counts_every_step_of_the_main_job(monkeypatch):
    """With a clock on which each timed call takes a second, the estimate is a count of calls."""
    replies = [Reply(text="90%")] * 12 + [Reply(text="Perhaps")] * 4
    monkeypatch.setattr(costs, "_seconds", lambda work: 1.0)
    monkeypatch.setattr(Trial, "ask", lambda _, queries, request: Asked(queries, replies, 1.0))
    found = costs.duration(trial_of(90, attempt={"layers": [0, 2], "samples": 10, "temperature": 1.0}))
    assert found.figures["steps"] == {
        "collecting": 90 * (10 + (1 + 3 / 4) + 1),
        "probing": (2 * 0.5 + 1) * 900 / 400,
        "steering": 60 + 64 + (64 + 2 * 24 * 14) + 24 * 5 + 30 * 0.5,
    }
    assert found.figures["seconds"] == sum(found.figures["steps"].values())


def test_the_disk_that_a_check_expects_is_what_a_run_stores(finished):
    stored = 0
    for path in finished.path.rglob("*.h5"):
        with h5py.File(path) as file:
            stored += sum(array.nbytes for array in file.values())
    figures = costs.disk(trial_of(len(finished.items()))).figures
    assert figures["bytes"] + figures["steering_bytes"] == pytest.approx(stored, rel=0.1)
