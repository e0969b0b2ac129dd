import json

import pytest

from foreknow.config import PRESETS
from foreknow.runner.choosing import choose


def test_items_and_grade(cli, tmp_path):
    rows = [
        {"question": "Sum?", "answers": ["4"], "response": text, "cost": 1.5} for text in ("It is 4.", "14", "\x1b[2J")
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    code, out, _ = cli("grade", tmp_path / "a.jsonl", "--grader", "numeric")
    assert code == 0 and "\x1b" not in out
    assert list(map(json.loads, out.splitlines())) == [row | {"success": i == 0} for i, row in enumerate(rows)]
    first = json.loads(cli("items", tmp_path / "a.jsonl")[1].splitlines()[0])
    item = {"id": "1", "question": "Sum?", "answers": ["4"], "group": "item 1"}
    assert first == item | {"style": "short", "grader": "lenient"}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("modle: x", "unknown key 'modle'. Did you mean 'model'?"),
        ("steer: {dose: [1]}", "steer: unknown key 'dose'. Did you mean 'doses'?"),
        ("prompts: {confidense: {}}", "Did you mean 'confidence'?"),
        ("limit: many", "limit: Input should be a valid integer"),
        ("seed: 1\nseed: 2", "appears twice"),
        ("attempt: {samples: 3}", "temperature above 0"),
        ("a: [", "not valid YAML"),
        ("task: nowhere.csv", "does not exist"),
        ("grader: exatc", "Did you mean 'exact'?"),
    ],
)
def test_a_bad_config_gets_a_cause_and_a_fix(cli, tmp_path, config, message):
    (tmp_path / "c.yaml").write_text(config)
    code, out, error = cli("run", tmp_path / "c.yaml", "--out", tmp_path / "run")
    assert (code, out) == (2, "") and message in error


def test_presets_load_and_the_default_one_states_the_defaults(cli, tmp_path):
    configs = {path.stem: choose(path.stem, {})[1].to_json() for path in PRESETS.glob("*.yaml")}
    _, defaults = choose(None, {})
    assert configs["default"] == defaults.to_json() != configs["quick"]
    assert "Did you mean 'quick'" in cli("run", "quik", "--out", tmp_path)[2]


@pytest.mark.parametrize("command", ["probe", "steer", "report", "status", "merge"])
def test_a_folder_that_is_no_run(cli, tmp_path, command):
    code, _, error = cli(command, tmp_path / "nothing")
    assert code == 2 and "is not a run" in error and not (tmp_path / "nothing").exists()
