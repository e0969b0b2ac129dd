"""A run's outputs are replaced as a set, the earlier set is kept whole, and no file is lost."""

import contextlib
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import foreknow
from foreknow import Direction, ForeknowError, Run
from foreknow.store.outputs import Outputs


def direction(size):
    return Direction.from_array([1.0, size], 0)


class Saving(foreknow.Experiment):
    """Writes outputs of each kind, each from a setting of its own. It needs no model."""

    class Settings(foreknow.Settings):
        figure: int = 1
        other: int | None = 1
        kept: int | None = 1
        cell: int | None = 1
        fails: bool = False

    class Result(foreknow.Result):
        figure: int

    def items(self, settings):
        return [{"question": "?"}]

    def measure(self, study):
        settings = study.settings
        if settings.other:
            (study.run.path / "other.json").write_text(json.dumps([settings.other]))
        if settings.fails:
            raise ForeknowError("It failed.")
        if settings.kept:
            study.keep(direction(settings.kept))
        study.table("cells", [{"cell": settings.cell}] if settings.cell else [])
        return self.Result(figure=settings.figure)

    def section(self, result):
        plots = [foreknow.Plot(f"plot{result.figure}", "", Figure)]
        return foreknow.Section("Saving", plots=plots)


@pytest.fixture(autouse=True)
def quick_writes(monkeypatch):
    def image(plot, folder):
        folder.mkdir(exist_ok=True)
        for suffix in ("png", "pdf") if plot.draw else ():
            (folder / f"{plot.name}.{suffix}").write_text(plot.name)

    monkeypatch.setattr("foreknow.report.page._image", image)
    monkeypatch.setattr(os, "fsync", lambda _: None)


def outputs(folder):
    """The content of each file that is not stored work."""
    work = ("parts", "fits", "earlier", "manifest.json", "items.jsonl", ".lock")
    names = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    wanted = (name for name in names if name.parts[0] not in work and not name.name.endswith(".partial"))
    return {name.as_posix(): (folder / name).read_bytes() for name in wanted}


@pytest.fixture
def first(tmp_path):
    foreknow.run(Saving, out=tmp_path / "out")
    return outputs(tmp_path / "out")


@pytest.mark.parametrize("change", [{"figure": 2}, {"other": 2}, {"kept": 2}, {"cell": 2}, {"kept": 0}, {"cell": 0}])
def test_any_change_keeps_the_whole_earlier_set_with_its_settings(tmp_path, first, change):
    out = foreknow.run(Saving, out=tmp_path / "out", **change).path
    assert outputs(out / "earlier" / "1") == first and os.listdir(out / "earlier") == ["1"]
    assert Run(out / "earlier" / "1").manifest["config"].items() >= dict.fromkeys(change, 1).items()
    assert outputs(out) == outputs(foreknow.run(Saving, out=tmp_path / "fresh", **change).path)


def test_a_file_that_is_no_longer_saved_leaves_with_its_result(tmp_path, first):
    out = foreknow.run(Saving, out=tmp_path / "out", figure=2, other=0).path
    assert "other.json" not in outputs(out) and outputs(out / "earlier" / "1") == first


def test_the_same_outputs_set_nothing_aside(tmp_path, first, cli):
    out = foreknow.run(Saving, out=tmp_path / "out").path
    assert cli("report", out)[0] == 0 and outputs(out) == first and not (out / "earlier").exists()


@pytest.mark.parametrize("name", ["notes.txt", "tables/mine.csv", "figures/mine.png", "data/manifest.json"])
def test_a_users_own_file_stays_where_it_is(tmp_path, first, name):
    file = tmp_path / "out" / name
    file.parent.mkdir(exist_ok=True)
    file.write_text("mine")
    foreknow.run(Saving, out=tmp_path / "out", figure=2)
    assert file.read_text() == "mine"


@pytest.mark.parametrize("name", ["direction.json", "tables/cells.csv", "figures/plot1.png", "report.html"])
def test_a_users_file_under_one_of_our_names_is_kept_aside(tmp_path, first, name):
    (tmp_path / "out" / name).write_text("mine")
    out = foreknow.run(Saving, out=tmp_path / "out").path
    assert (out / "earlier" / "1" / name).read_text() == "mine" and outputs(out) == first


def test_a_direction_that_is_both_saved_and_kept_is_not_lost(tmp_path):
    class Both(Saving):
        def measure(self, study):
            direction(7).save(study.run.path)
            return super().measure(study)

    for _ in range(2):
        shutil.rmtree(tmp_path / "earlier", ignore_errors=True)
        foreknow.run(Both, out=tmp_path)
        found = [Direction.load(file).vector.tolist() for file in tmp_path.rglob("direction.json")]
        assert direction(7).vector.tolist() in found and direction(1).vector.tolist() in found


def test_a_log_that_only_grows_sets_nothing_aside(tmp_path):
    class Logging(Saving):
        def measure(self, study):
            with (study.run.path / "log.txt").open("a") as log:
                log.write("again\n")
            return super().measure(study)

    for _ in range(2):
        foreknow.run(Logging, out=tmp_path)
    assert (tmp_path / "log.txt").read_text() == "again\n" * 2 and not (tmp_path / "earlier").exists()


def test_an_error_after_overwriting_a_file_keeps_the_set_and_leaves_no_stale_result(tmp_path, first, cli):
    out = tmp_path / "out"
    with pytest.raises(ForeknowError, match="It failed"):
        foreknow.run(Saving, out=out, other=2, fails=True)
    assert outputs(out / "earlier" / "1") == first and outputs(out) == {"other.json": b"[2]"}
    assert "Next: unfinished" in cli("status", out)[1]


def test_an_error_that_touches_no_file_leaves_the_results(tmp_path, first):
    with pytest.raises(ForeknowError, match="It failed"):
        foreknow.run(Saving, out=tmp_path / "out", fails=True)
    assert outputs(tmp_path / "out") == first and not (tmp_path / "out" / "earlier").exists()


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_at(step):
    """From this change to the disk onwards, none happens, just as after a kill."""
    steps = itertools.count()

    def until_killed(change):
        def changing(*arguments, **options):
            if next(steps) >= step:
                raise Killed
            return change(*arguments, **options)

        return changing

    with pytest.MonkeyPatch.context() as patch:
        for home, name in ((os, "replace"), (os, "unlink"), (shutil, "copyfile")):
            patch.setattr(home, name, until_killed(getattr(home, name)))
        yield


def test_a_kill_at_any_moment_loses_nothing_and_mixes_no_sets(tmp_path, first, monkeypatch):
    monkeypatch.setattr("filelock.FileLock.release", lambda *_, **__: None)
    monkeypatch.setattr("filelock.FileLock.acquire", lambda *_, **__: None)
    changes = {"figure": 2, "other": 2, "kept": 0, "cell": 2}
    second = outputs(foreknow.run(Saving, out=tmp_path / "second", **changes).path)
    for step in itertools.count(0, 2):
        out = shutil.copytree(tmp_path / "out", tmp_path / str(step))
        with contextlib.suppress(Killed), killed_at(step):
            foreknow.run(Saving, out=out, **changes)
            break
        now = outputs(out)
        if "results.json" in now and not (out / "earlier" / "pending").exists():
            assert now.items() <= first.items() or now.items() <= second.items(), step
        foreknow.run(Saving, out=out, **changes)
        assert outputs(out) == second and outputs(out / "earlier" / "1") == first, step
        assert Run(out / "earlier" / "1").manifest["config"]["figure"] == 1
        assert all("results.json" not in outputs(folder) for folder in out.glob("earlier/[2-9]")), step
    assert step > 20


def test_a_manifest_cannot_have_a_file_outside_the_folder_removed(tmp_path, first):
    (tmp_path / "outside.txt").write_text("mine")
    file = tmp_path / "out" / "manifest.json"
    manifest = json.loads(file.read_text())
    manifest["files"]["saving"] += ["../outside.txt", str(tmp_path / "outside.txt")]
    file.write_text(json.dumps(manifest))
    foreknow.run(Saving, out=tmp_path / "out", figure=2)
    assert (tmp_path / "outside.txt").exists()


def test_steer_keeps_a_users_direction_and_the_other_sections(copied, tiny_folder):
    ours, before = Direction.load(copied.path), copied.results()
    direction(5).save(copied.path)
    foreknow.steer(copied, model=tiny_folder)
    assert Direction.load(copied.path / "earlier" / "1").vector.tolist() == direction(5).vector.tolist()
    assert Direction.load(copied.path).vector.tolist() == ours.vector.tolist() and copied.results() == before


def test_a_follow_up_that_now_keeps_no_direction_leaves_none_and_no_figure(copied, tiny_folder, monkeypatch):
    from foreknow.experiments.steering import NotSteered, Steering

    listing = Outputs(foreknow.store.writer.RunWriter(copied)).listing()
    its_own = {*listing["files"]["steering"], *listing["drawn"]["steering"]}
    before = outputs(copied.path)
    monkeypatch.setattr(Steering, "measure", lambda *_: NotSteered(reason="too few items"))
    foreknow.steer(copied, model=tiny_folder)
    assert "direction.json" in its_own and any(name.startswith("figures/") for name in its_own)
    assert set(outputs(copied.path)) == set(before) - its_own
    assert outputs(Path(copied.path, "earlier", "1")) == before


def test_a_file_that_is_overwritten_by_a_longer_text_with_the_same_start_is_kept(tmp_path):
    class Noting(Saving):
        def measure(self, study):
            (study.run.path / "note.txt").write_text(str(study.settings.cell))
            return self.Result(figure=1)

        def section(self, result):
            return None

    for cell in (1, 12):
        foreknow.run(Noting, out=tmp_path, cell=cell)
    assert (tmp_path / "earlier/1/note.txt").read_text() == "1"
