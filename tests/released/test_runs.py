"""Runs, probes, directions and adapters that each release wrote, in a project that has since been moved.

cf72bf2.tar.xz holds tiny models, their tasks and that release's runs. 22f518a.tar.xz holds that release's runs on
the same models. In each, commands.json has the commands that made the runs, and references.json what they gave then.
"""

import html
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import foreknow
from foreknow import Direction, Model, Run
from foreknow.api.reports import sections_of
from foreknow.runner import registry
from foreknow.runner.models import check_identity

HERE = Path(__file__).parent
RELEASES = ("cf72bf2", "22f518a")
IN_BOTH = "main confidence contracts self-awareness knowrl metacognition familiarity neurofeedback frontier replay"
RUNS = {
    "cf72bf2": f"{IN_BOTH} uncertainty judged agent hosted-confidence hosted-contracts imported".split(),
    "22f518a": f"{IN_BOTH} own planted".split(),
}
HEADING = ("format_version", "experiment", "model", "task")
QUESTIONS = ["0 aaa", "919 zzz", "838 aaa", "757 zzz"]

for_each_release = pytest.mark.parametrize("release", RELEASES)


def unpack(name, folder):
    with tarfile.open(HERE / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    first, second = (tmp_path_factory.mktemp("moved") / release for release in RELEASES)
    unpack("cf72bf2", first)
    shutil.copytree(first, second, ignore=shutil.ignore_patterns("runs"))
    unpack("22f518a", second)
    return first.parent, second.parent


@pytest.fixture
def stored(projects, release, tmp_path, monkeypatch):
    """Moves into a copy of the release's project, and gives a function that copies one of its runs there."""
    project = projects[RELEASES.index(release)] / release
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "project", ignore=shutil.ignore_patterns("runs")))
    return lambda name: Run(shutil.copytree(project / "runs" / name, Path("runs", name)))


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("foreknow.report.page._image", lambda *_: None)


def read(name):
    return json.loads(Path(name).read_text())


def leaves(value, path=()):
    """Every single value in some JSON, by its path. The settings that made it are left out."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if key != "made_with":
                yield from leaves(inner, (*path, key))
    else:
        yield path, value


def assert_shown_whole(run, experiment):
    """Today's Result holds every stored value, or else the page lists each."""
    results = run.results()
    own = {key: value for key, value in experiment.own_part(results).items() if key != "made_with"}
    try:
        typed = experiment.to_results(experiment.from_results(results))
    except (ValueError, KeyError):
        page = html.unescape((run.path / "report.html").read_text(encoding="utf-8"))
        for path, value in leaves(own):
            if value is not None and path[0] not in ("format_version", *registry.built_in()):
                assert (f"{value:.4g}" if isinstance(value, float) else str(value)) in page, path
    else:
        kept = dict(leaves(experiment.own_part(typed)))
        for path, value in leaves(own):
            if path[0] in experiment.own_part(typed) or path[0] not in (*HEADING, *registry.built_in()):
                assert kept[path] == value, path


@pytest.mark.parametrize(("release", "name"), [(release, name) for release in RELEASES for name in RUNS[release]])
def test_a_stored_run_opens_whole_and_reports(stored, cli, name):
    run = stored(name)
    results = run.results()
    assert len(run.items()) == run.manifest["n_items"]
    if "attempt" in run.manifest["stages"]:
        assert len(run.attempts()) >= len(run.items())
    for moment in run.manifest["moments"]:
        assert np.asarray(run.residuals(moment)).shape[:2] == (len(run.attempts()), run.manifest["model"]["layers"])

    code, _, error = cli("report", run.path)
    assert code == 0 and run.results() == results, error
    for kind in registry.built_in().values():
        if kind.name == run.experiment or (kind.follows and kind.name in results):
            assert_shown_whole(run, kind())
    assert "Next: complete" in cli("status", run.path)[1]


@pytest.mark.parametrize("release", ["22f518a"])
def test_a_section_that_no_longer_fits_is_listed_whole(stored, cli):
    run = stored("planted")
    results = run.results()
    results["steering"]["retired"] = {"rows": [{"size": 0.12345, "curve": list(range(100, 130))}]}
    (run.path / "results.json").write_text(json.dumps(results))
    code, printed, _ = cli("report", run.path)
    assert code == 0 and "shown as it was stored" in " ".join(printed.split()) and "Specific effect." in printed
    assert_shown_whole(run, registry.built_in()["steering"]())


@pytest.mark.parametrize("release", ["22f518a"])
def test_a_users_stored_run_keeps_its_section_figure_and_directions(stored, cli):
    run = stored("own")
    Path("own.py").unlink()
    assert "How often?" in cli("report", run.path)[1] and (run.path / "figures" / "blank.png").exists()
    assert [plot.name for plot in sections_of(run)[0].plots] == ["blank"]
    assert Direction.load(run.path / "other.json").vector.tolist() == Direction.load(run.path).vector.tolist()


@for_each_release
def test_a_stored_run_is_analysed_again_and_followed_up(stored, cli):
    run = stored("main")
    before = run.results()
    for command in (["probe", run.path, "--grader", "graders.py:planted"], ["profit", run.path, "--model", "model"]):
        code, _, error = cli(*command)
        assert code == 0, error
    assert run.results()["accuracy"] == before["accuracy"]
    kept = [run.results(), *map(read, run.path.glob("earlier/*/results.json"))]
    assert any(results.get("causal") == before["causal"] for results in kept)


@for_each_release
def test_the_command_that_made_a_stored_run_still_runs_in_its_folder(stored, cli):
    run = stored("confidence")
    attempts, accuracy = run.attempts(), run.results()["accuracy"]
    code, _, error = cli(*read("commands.json")["confidence"][0])
    assert code == 0, error
    assert [attempt.success for attempt in run.attempts()] == [attempt.success for attempt in attempts]
    assert run.results()["accuracy"] == accuracy and "Next: complete" in cli("status", run.path)[1]


@for_each_release
def test_stored_runs_are_compared_and_routed(stored):
    runs = [stored("confidence"), stored("main")]
    assert len(foreknow.compare(*runs)["runs"]) == 2
    inner = stored("frontier").path
    assert foreknow.frontier(inner / "small", inner / "large")["n_items"] == 48


@pytest.mark.parametrize(
    ("release", "name", "lost"),
    [
        ("cf72bf2", "main", "probe.json"),
        ("cf72bf2", "main", "direction.json"),
        ("cf72bf2", "frontier", "small/items.jsonl"),
        ("22f518a", "frontier", "large"),
        ("22f518a", "self-awareness", "adapters"),
    ],
)
def test_status_misses_what_is_lost(stored, cli, name, lost):
    path = stored(name).path / lost
    (shutil.rmtree if path.is_dir() else Path.unlink)(path)
    assert f"Damaged: {path}" in cli("status", f"runs/{name}")[1]


@for_each_release
def test_a_frontier_run_that_has_lost_its_manifest_takes_its_own_model(stored):
    run = stored("frontier")
    model = run.manifest["identity"]["model"]
    (run.path / "manifest.json").unlink()
    check_identity(run, {"experiment": "frontier", "model": model})
    with pytest.raises(foreknow.ForeknowError, match="holds another run"):
        check_identity(run, {"experiment": "main", "model": model})


@for_each_release
def test_a_stored_probe_and_direction_give_what_they_gave(stored):
    run, references = stored("main"), read("references.json")
    assert [attempt.text for attempt in run.attempts()] == references["texts"]
    assert run.residuals()[:, 1, 0].tolist() == references["residuals"]
    assert foreknow.predict(run, QUESTIONS, model="model") == pytest.approx(references["chances"], abs=1e-4)
    assert foreknow.predict(run.path / "abstention.json", QUESTIONS, model="model").shape == (4,)
    direction, model = Direction.load(run.path), Model("model")
    assert direction.offset(2).tolist() == references["offset"]
    pushed = model.capture(QUESTIONS, [direction.layer], interventions=[foreknow.Intervention(direction, 2)])
    moved = pushed - model.capture(QUESTIONS, [direction.layer])
    np.testing.assert_allclose(moved[:, 0], [references["offset"]] * 4, atol=1e-3)


@for_each_release
def test_a_stored_adapter_gives_what_it_gave(stored):
    pytest.importorskip("peft")
    file = stored("self-awareness").path / "adapters" / "risky-1" / "adapter_config.json"
    file.write_text(file.read_text().replace("/tmp/project/model", "model"))
    found = Model(file.parent).capture(QUESTIONS[:1], [2]).ravel()
    np.testing.assert_allclose(found, read("references.json")["adapter"], atol=1e-3)
    assert not np.allclose(found, Model("model").capture(QUESTIONS[:1], [2]).ravel(), atol=1e-2)


def test_stored_captures_replay_as_they_did(tmp_path, monkeypatch):
    pytest.importorskip("inspect_ai")
    unpack("cf72bf2-captures", tmp_path)
    monkeypatch.chdir(tmp_path)
    before = Run("run").records("episodes")
    for out in ("run", "fresh"):
        episodes = foreknow.replay(["logs"], out=out, captures="seen").records("episodes")
        assert all(now.items() >= then.items() for now, then in zip(episodes, before, strict=True))
