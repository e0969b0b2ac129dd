import json

import families
import pytest
import tiny
import torch

from foreknow import Item, Model
from foreknow.checking import check
from foreknow.checking.machine import _SHORT_QUESTIONS, rounding_noise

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
