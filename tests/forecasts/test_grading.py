import pytest
import tiny
import torch

import foreknow
from foreknow import Item
from foreknow.config import PRESETS

SMALL = {"prompts": {path.stem: {"instruction": "Go.", "examples": []} for path in PRESETS.glob("prompts/*.yaml")}}
ITEMS = [Item(str(i), f"Item {i} {'az'[i % 2]}", "x") for i in range(30)]


@pytest.mark.parametrize(("letter", "expected"), [("Y", True), ("N", False), ("Q", None)])
def test_a_judge_that_says_neither_word_gives_no_label(tmp_path, letter, expected):
    model = tiny.model()
    favourite = torch.nn.functional.one_hot(torch.tensor(model.chat.continuation(letter)[0]), 262)
    model.module.lm_head.register_forward_hook(lambda _m, _i, out: out + 99 * favourite)
    run = foreknow.collect(SMALL, out=tmp_path, model=model, task=ITEMS[:3], grader="judge", judge=model.name)
    assert [attempt.success for attempt in run.attempts()] == [expected] * 3
