"""A small main job, whose outcome is planted in the question's last letter, which any model can read."""

import json

import numpy as np

SHORT = {
    name: {"instruction": "Go {penalty}.", "examples": []}
    for name in ("short", "confidence", "contract", "p_true", "choice")
}
SMALL = {
    "prompts": SHORT,
    "attempt": {"max_new_tokens": 3},
    "part_size": 16,
    "probe": {"repeats": 2},
    "steer": {"controls": 3, "doses": [-2, 2]},
}
HOSTILE = '=HYPERLINK("x") <script>alert(1)</script> {{ 7*7 }} $\\bad$'


def write_config(folder, model):
    """Writes the task, its grader and a config that names them, and gives the config's path."""
    rng = np.random.default_rng(0)
    rows = [
        {"question": f"{HOSTILE * (i == 0)}{rng.integers(10 ** (1 + i % 4))} {i} {'az'[i % 2] * 9}", "answer": "x"}
        for i in range(60)
    ]
    (folder / "task.jsonl").write_text(
        "".join(json.dumps(row | {"topic": HOSTILE * (i % 3 > 0)}) + "\n" for i, row in enumerate(rows))
    )
    (folder / "mine.py").write_text("def planted(item, attempt): return item.question[-1] == 'a'")
    settings = SMALL | {"model": model, "task": "task.jsonl", "grader": f"{folder}/mine.py:planted"}
    (folder / "config.yaml").write_text(json.dumps(settings))
    return folder / "config.yaml"
