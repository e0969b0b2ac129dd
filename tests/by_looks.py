"""A task with three topics, in which success follows how the question looks."""

import planted

import foreknow
from foreknow import Item

SMALL = {
    "prompts": {name: {"instruction": "Go.", "examples": []} for name in planted.SETTINGS["prompts"]},
    "attempt": {"max_new_tokens": 2},
    "probe": {"folds": 3, "repeats": 2, "c_values": [0.01, 1]},
}
ITEMS = [Item(str(i), f"{i * 7919 % 1000:03} {'az'[i % 2] * 6}", "x", topic="ABC"[i % 3]) for i in range(90)]


def looks_easy(item, _):
    return item.question[-1] == "a"


def probed(out, model):
    return foreknow.probe(foreknow.collect(SMALL, out=out, model=model, task=ITEMS, grader=looks_easy))
