"""A grid on a local Ray cluster. Its cells use a scripted model, so that no worker has to import torch."""

import subprocess
import sys
from pathlib import Path

import pytest

import foreknow
from foreknow import Run
from foreknow.runner import cluster

EXPERIMENT = """
import os, pathlib, signal, sys

sys.path.append({tests!r})
import foreknow, players

log = pathlib.Path({log!r})


def reply(turns):
    with log.open("a") as file:
        file.write(turns[-1][1] + "\\n")
    if len(log.read_text().splitlines()) == 6:
        os.kill(os.getpid(), signal.SIGKILL)
    return turns[-1][1].upper()


class Shouting(foreknow.Experiment):
    class Result(foreknow.Result):
        texts: list[str]

    def measure(self, study):
        assert not (study.run.path / "results.json").exists()
        model = study.using(foreknow.Model(players.Scripted(reply)))
        replies = model.generate([item.question for item in study.items])
        return self.Result(texts=[reply.text for reply in replies])
"""


@pytest.fixture
def ray_on_this_machine_alone(tmp_path, monkeypatch):
    """Ray asks the clouds' metadata addresses where it runs, unless it finds a cluster's config in the home folder."""
    pytest.importorskip("ray")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system, this keeps Ray on the loopback.
    monkeypatch.setenv("RAY_worker_niceness", "0")  # Or its workers starve on a busy machine.


def test_a_ray_grid_survives_a_killed_worker(ray_on_this_machine_alone, tmp_path):
    out, log, task, file = (tmp_path / name for name in ("grid", "log.txt", "task.csv", "shouting.py"))
    file.write_text(EXPERIMENT.format(tests=str(Path(__file__).parents[1]), log=str(log)))
    task.write_text("question\n" + "".join(f"why {number}?\n" for number in range(12)))
    arguments = ["grid", file, "--out", out, "--task", task, tmp_path / "no.csv", "--cpus", "1", "--set", "part_size=4"]
    process = subprocess.run([sys.executable, "-m", "foreknow", *arguments], capture_output=True, text=True)
    assert process.returncode == 2 and "1 of 2 runs failed" in process.stderr and "does not exist" in process.stderr
    # The worker died at the second prompt of the second part, so only those two were asked again.
    assert len(log.read_text().splitlines()) == 12 + 2
    (results,) = out.glob("*/results.json")
    assert Run(results.parent).results()["shouting"]["texts"] == [f"WHY {number}?" for number in range(12)]
    assert Run(results.parent).results() == foreknow.run(file, out=tmp_path / "alone", task=task, part_size=4).results()
    assert len((out / "grid.csv").read_text().splitlines()) == 3


def test_a_cell_of_the_main_job_has_the_results_of_a_plain_run(job_config, finished, copied):
    from foreknow.runner.choosing import choose

    expected = finished.results()
    row = cluster._cell(foreknow.run, choose(job_config, {})[1].to_json(), copied.path, marker=job_config)
    assert copied.results() == expected
    assert [attempt.item_id for attempt in copied.attempts()] == [str(i) for i in range(1, 61)]
    assert (row["n_items"], row["auroc_probe"]) == (60, expected["forecasts"]["probe"]["auroc"])
