import subprocess
import sys
import time

import psutil
import pytest

from foreknow import Run


def test_a_ray_grid_survives_a_killed_worker(job_config, finished, tiny_folder, tmp_path, monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.setenv("RAY_worker_niceness", "0")  # Or its workers starve on a busy machine.
    out = tmp_path / "grid"
    arguments = ["grid", job_config, "--out", out, "--model", tiny_folder, tmp_path / "no-model", "--cpus", "1"]
    process = subprocess.Popen([sys.executable, "-m", "foreknow", *arguments], stderr=subprocess.PIPE, text=True)
    try:
        while not (started := list(out.glob("*/parts/attempt/*.jsonl"))):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        run = Run(started[0].parents[2])
        ours = [p for p in psutil.Process(process.pid).children(recursive=True) if p.is_running()]
        workers = [p for p in ours if any(f.path == str(run.path / ".lock") for f in open_files(p))]
        assert len(workers) == 1
        workers[0].kill()
        assert not (run.path / "results.json").exists()
        error = process.communicate(timeout=400)[1]
    finally:
        process.kill()
    assert process.returncode == 2 and "1 of 2 runs failed" in error and "does not exist" in error
    assert [attempt.item_id for attempt in run.attempts()] == [str(i) for i in range(1, 61)]
    assert run.results() == finished.results()
    assert len((out / "grid.csv").read_text().splitlines()) == 3


def open_files(process):
    try:
        return process.open_files()
    except psutil.Error:
        return []
