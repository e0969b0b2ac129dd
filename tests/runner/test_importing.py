import json

import numpy as np
import tiny

import foreknow
from foreknow import Run
from foreknow.activations import capture
from foreknow.config import PRESETS

SMALL = {"prompts": {path.stem: {"instruction": "Go.", "examples": []} for path in PRESETS.glob("prompts/*.yaml")}}


def test_imported_logs_are_probed_without_generating_again(tmp_path, tiny_folder, cli):
    log, out, config = tmp_path / "samples_quiz.jsonl", tmp_path / "run", tmp_path / "small.yaml"
    config.write_text(json.dumps(SMALL | {"steer": {"controls": 2, "doses": [-2, 2]}, "probe": {"repeats": 1}}))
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
    other = foreknow.collect(config, out=tmp_path / "other", task=out, model=tiny.model(seed=1), limit=30)
    foreknow.probe(other)
    assert other.results()["n_items"] == 30 and "imported from" in (other.path / "report.html").read_text("utf-8")
