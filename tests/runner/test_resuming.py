import errno
import json
import os

import pytest
import tiny
from killing import frozen_after_a_part_of

import foreknow
from foreknow import ForeknowError, Run
from foreknow.api import reports


def parts(run):
    return {str(file.relative_to(run.path / "parts")): file.stat().st_mtime_ns for file in run.path.glob("parts/*/*")}


def test_a_killed_run_resumes_to_the_same_results(job_config, finished, tmp_path, cli):
    out = tmp_path / "run"
    for stage in ("attempt", "confidence"):
        with frozen_after_a_part_of(stage, "run", job_config, "--out", out):
            refused = cli("run", job_config, "--out", out)
        assert refused[0] == 2 and "Another foreknow process" in refused[2]
    assert "unfinished" in cli("status", out)[1] and "resumes" in cli("probe", out)[2]
    before = {name: time for name, time in parts(Run(out)).items() if name.endswith("jsonl")}
    assert cli("run", job_config, "--out", out)[0] == 0
    assert before.items() <= parts(Run(out)).items()
    assert Run(out).results() == finished.results()


@pytest.mark.parametrize("writes", [0, 1, 4, 20, 30, 34])
def test_a_full_disk_at_any_write_gets_a_message_and_loses_nothing(
    job_config, finished, tmp_path, cli, monkeypatch, writes
):
    rename, left = os.replace, iter(range(writes))

    def failing(*paths):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        rename(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", failing)
        code, _, error = cli("run", job_config, "--out", tmp_path)
    assert code == 2 and "disk is full" in error and "resume" in error
    monkeypatch.setattr(reports, "write_report", lambda *_: None)
    assert foreknow.run(job_config, out=tmp_path).results() == finished.results()


def changed_stages(run, config, **settings):
    before = parts(run)
    foreknow.collect(config, out=run.path, **settings)
    return {name.split(os.sep)[0] for name in parts(run).keys() - before.keys()}


def test_only_what_depends_on_a_change_is_recomputed(job_config, copied, finished, tmp_path):
    assert changed_stages(copied, job_config) == set() and copied.results() == finished.results()
    assert changed_stages(copied, job_config, contract={"penalty": 3}) == {"contract"}
    assert json.loads((copied.path / "earlier" / "1" / "results.json").read_text()) == finished.results()
    assert not (copied.path / "results.json").exists()
    assert changed_stages(copied, job_config, prompts={"short": {"instruction": "Run."}}) == {"attempt"}
    assert changed_stages(copied, job_config, attempt={"max_new_tokens": 2}) == {"attempt"}
    assert changed_stages(copied, job_config, dtype="bfloat16") == {"attempt", "confidence", "contract"}
    edited = tmp_path / "task.jsonl"
    edited.write_text((job_config.parent / "task.jsonl").read_text().replace('"x"', '"y"'))
    assert changed_stages(copied, job_config, task=edited) == set()
    edited.write_text(edited.read_text().replace(" 59 ", " 61 "))
    assert changed_stages(copied, job_config, task=edited) == {"attempt", "confidence", "contract"}


def test_changed_weights_under_one_name_are_never_reused_or_steered(job_config, copied, tiny_folder):
    model = foreknow.Model(tiny_folder)
    model.module.model.norm.weight.data[0] += 1e-6
    assert changed_stages(copied, job_config, model=model) == {"attempt", "confidence", "contract"}
    with pytest.raises(ForeknowError, match="are not those"):
        foreknow.steer(copied, model=tiny.model(seed=5))


def test_other_folders_are_left_alone(job_config, copied, tmp_path, cli):
    before = parts(copied), copied.manifest
    for change in (["--seed", 1], ["--limit", 30], ["--model", "other/name"], ["--task", "mixed"]):
        code, _, error = cli("run", job_config, "--out", copied.path, *change)
        assert code == 2 and "holds another run" in error
    assert (parts(copied), copied.manifest) == before
    assert "is not a foreknow run" in cli("run", job_config, "--out", tmp_path)[2]
    assert os.listdir(tmp_path) == ["copy"]
