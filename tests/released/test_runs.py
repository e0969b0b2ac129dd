"""Runs, probes, directions and adapters that the first release wrote, in a project that has since been moved."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import foreknow
from foreknow import Direction, Model, Run
from foreknow.activations.engines.torch_engine import TorchEngine
from foreknow.runner import registry
from foreknow.runner.models import check_identity

ARCHIVE = Path(__file__).parent / "format-1.tar.xz"
with tarfile.open(ARCHIVE) as archive:
    COMMANDS = json.load(archive.extractfile("./commands.json"))
    REFERENCES = json.load(archive.extractfile("./references.json"))
SUMMARIES = ("compare", "routed")
RUNS = [name for name in COMMANDS if name not in SUMMARIES]
QUESTIONS = ["0 aaa", "919 zzz", "838 aaa", "757 zzz"]
EXTRAS = {"self-awareness": "peft", "knowrl": "peft", "hosted-confidence": "openai", "hosted-contracts": "openai"}

# These parts are named by a fitted direction, whose last bits differ between processors.
FITTED = ("steer", "grids", "reattempt")
LATER = ("map", "prices", "capture", "doses", "neutral", "chain")
"""Stages to which the steering test adds parts of its own."""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moved")
    with tarfile.open(ARCHIVE) as opened:
        opened.extractall(folder, filter="data")
    return folder


@pytest.fixture
def here(project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "project"))


def assert_holds(now, stored, where="results", tolerance=2e-3):
    """Every key that was stored is still there, with its value. Folders are known by their names."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert key in now, f"{where} has lost {key}"
            assert_holds(now[key], value, f"{where}.{key}", tolerance)
    elif isinstance(stored, list):
        assert len(now) == len(stored), where
        for index, (ours, theirs) in enumerate(zip(now, stored, strict=True)):
            assert_holds(ours, theirs, f"{where}[{index}]", tolerance)
    elif isinstance(stored, float):
        assert now == pytest.approx(stored, rel=tolerance, abs=tolerance / 10), where
    elif isinstance(stored, str):
        assert now.replace(str(Path.cwd()), "/tmp/project") == stored, where
    else:
        assert now == stored, where


def parts(folder):
    files = (file for file in folder.glob("**/parts/*/*") if not file.parent.name.startswith(FITTED))
    return {file: file.stat().st_mtime_ns for file in files}


def header(file):
    return set(file.read_text(encoding="utf-8").splitlines()[0].split(","))


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_opens_whole_and_reports(here, cli, name):
    run = Run(f"runs/{name}")
    results = run.results()
    assert len(run.items()) == run.manifest["n_items"]
    if "attempt" in run.manifest["stages"]:
        assert len(run.attempts()) >= len(run.items())
    for moment in run.manifest["moments"]:
        assert np.asarray(run.residuals(moment)).shape == (len(run.attempts()), 3, 32)

    kinds = [registry.built_in()[run.experiment], *registry.follow_ups(run.experiment)]
    typed = {key: results[key] for key in ("format_version", "experiment", "model", "task") if key in results}
    for experiment in (kind() for kind in kinds if not kind.follows or kind.name in results):
        typed |= experiment.to_results(experiment.from_results(results))
    assert_holds(typed, results, tolerance=0)

    assert cli("report", run.path)[0] == 0 and run.results() == results
    assert sorted(file.name for file in run.path.glob("figures/*")) == REFERENCES["figures"][name]
    assert "Next: complete" in cli("status", run.path)[1]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_stored_run_resumes_with_nothing_to_compute(here, cli, name, monkeypatch):
    pytest.importorskip(EXTRAS.get(name, "torch"))
    if name == "agent" and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    # The endpoint's server is gone, and nothing may be sent to its address.
    monkeypatch.setattr("foreknow.activations.engines.endpoint.EndpointEngine._complete", None)
    folder = Path("runs", name)
    stored, before = json.loads((folder / "results.json").read_text()), parts(folder)
    columns = {file: header(file) for file in folder.glob("tables/*.csv")}
    shutil.rmtree(folder / "tables", ignore_errors=True)
    for arguments in COMMANDS[name]:
        code, _, error = cli(*arguments)
        assert code == 0, error
    added = {file.parent.name for file in parts(folder).keys() - before.keys()}
    assert parts(folder).items() >= before.items() and added <= set(LATER if "steering" in stored else ())
    if "causal" in stored:
        stored["causal"]["verdict_at_layer"] = stored["causal"].pop("verdict")
    assert_holds(json.loads((folder / "results.json").read_text()), stored)
    assert all(header(file) >= names for file, names in columns.items())


def test_the_stored_settings_alone_resume_a_run_and_keep_its_follow_ups(here, monkeypatch):
    run = Run("runs/main")
    stored, config = run.results(), json.dumps(run.manifest["config"]).replace("/tmp/project", str(Path.cwd()))
    before = parts(run.path)
    foreknow.run(json.loads(config), out=run.path)
    assert {file.parent.name for file in parts(run.path).keys() - before.keys()} <= set(LATER)
    assert all(run.results()[name] == stored[name] for name in ("controls", "transfer", "causal", "profit"))
    assert run.results()["made_with"]["dtype"] == "float32"


@pytest.mark.parametrize(
    ("name", "lost"),
    [("main", "probe.json"), ("frontier", "large"), ("frontier", "small/items.jsonl"), ("self-awareness", "adapters")],
)
def test_status_misses_what_is_lost_and_the_same_command_brings_it_back(here, cli, name, lost):
    pytest.importorskip(EXTRAS.get(name, "torch"))
    path = Path("runs", name, lost)
    if path.is_dir():
        cli(*COMMANDS[name][0])
    (shutil.rmtree if path.is_dir() else Path.unlink)(path)
    assert f"Damaged: {path}" in cli("status", f"runs/{name}")[1]
    assert cli(*COMMANDS[name][0])[0] == 0 and "Next: complete" in cli("status", f"runs/{name}")[1]


def test_a_frontier_run_that_has_lost_its_manifest_takes_its_own_model(here):
    Path("runs/frontier/manifest.json").unlink()
    check_identity(Run("runs/frontier"), {"experiment": "frontier", "model": "lab/small"})
    with pytest.raises(foreknow.ForeknowError, match="holds another run"):
        check_identity(Run("runs/frontier"), {"model": "lab/small"})


def test_steered_parts_are_found_again_when_the_fit_gives_the_stored_direction(here, cli, monkeypatch):
    stored = Direction.load("runs/main")
    monkeypatch.setattr(Direction, "from_probe", lambda *_, **__: stored)
    monkeypatch.setattr(TorchEngine, "grid", lambda *_: pytest.fail("The model was run again."))
    assert cli("steer", "runs/main", "--model", "model")[0] == 0


def test_a_stored_probe_and_direction_give_what_they_gave(here):
    run = Run("runs/main")
    assert [attempt.text for attempt in run.attempts()] == REFERENCES["texts"]
    assert run.residuals()[:, 1, 0].tolist() == REFERENCES["residuals"]
    assert foreknow.predict(run, QUESTIONS, model="model") == pytest.approx(REFERENCES["chances"], abs=1e-4)
    assert foreknow.predict(run.path / "abstention.json", QUESTIONS, model="model").shape == (4,)
    direction, model = Direction.load(run.path), Model("model")
    assert direction.offset(2).tolist() == REFERENCES["offset"]
    pushed = model.capture(QUESTIONS, [direction.layer], interventions=[foreknow.Intervention(direction, 2)])
    moved = pushed - model.capture(QUESTIONS, [direction.layer])
    np.testing.assert_allclose(moved[:, 0], [REFERENCES["offset"]] * 4, atol=1e-3)


def test_a_stored_adapter_gives_what_it_gave(here):
    pytest.importorskip("peft")
    file = Path("runs/self-awareness/adapters/risky-1/adapter_config.json")
    file.write_text(file.read_text().replace("/tmp/project/model", "model"))
    found = Model(file.parent).capture(QUESTIONS[:1], [2]).ravel()
    np.testing.assert_allclose(found, REFERENCES["adapter"], atol=1e-3)
    assert not np.allclose(found, Model("model").capture(QUESTIONS[:1], [2]).ravel(), atol=1e-2)


def test_stored_captures_replay_as_they_did(tmp_path, monkeypatch):
    pytest.importorskip("inspect_ai")
    with tarfile.open(ARCHIVE.with_name("captures-1.tar.xz")) as opened:
        opened.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    stored = Run("run").results()
    for out in ("run", "fresh"):
        assert_holds(foreknow.replay(["logs"], out=out, captures="seen").results(), stored)
    assert not Path("run/earlier").exists()
