"""A user's experiment that follows a finished run."""

from pathlib import Path

import pytest

import foreknow
from foreknow import Direction, ForeknowError, Run

SOURCE = """
from matplotlib.figure import Figure

import foreknow


class Norms(foreknow.Experiment):
    follows = "main"

    class Settings(foreknow.Settings):
        layer: int = 1

    class Result(foreknow.Result):
        first: float
        accuracy: float

    def measure(self, study):
        attempted = foreknow.attempt(study)
        x = attempted.residuals[:, study.settings.layer]
        study.keep(foreknow.Direction.from_means(x, attempted.y))
        study.table("attempts", [{"text": attempt.text} for attempt in study.run.attempts()])
        return self.Result(first=float(x[0, 0]), accuracy=attempted.y.mean())

    def section(self, result):
        answer = foreknow.Answer("How large is it?", f"{result.first:.3f}.")
        return foreknow.Section("Norms", [answer], plots=[foreknow.Plot("roc", "Mine", lambda: Figure((1, 1)))])
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "norms.py").write_text(SOURCE)
    return tmp_path / "norms.py"


def test_it_adds_a_section_and_changes_nothing_of_the_run(copied, source, cli, monkeypatch):
    monkeypatch.setattr("foreknow.runner.models.open_model", lambda *_: pytest.fail("The model was loaded."))
    before, ours = copied.results(), ["tables/attempts.csv", "direction.json"]
    contents = [(copied.path / name).read_bytes() for name in ours]
    code, printed, error = cli("run", source, "--out", copied.path, "--set", "layer=2")
    assert code == 0 and "How large is it?" in printed and "Does the model know" not in printed, error
    results = copied.results()
    assert results.pop("norms")["first"] == copied.residuals()[0, 2, 0] and results == before
    assert [(copied.path / name).read_bytes() for name in ours] == contents and not (copied.path / "earlier").exists()
    assert Direction.load(copied.path / "norms-direction.json").layer == 2

    source.unlink()
    assert cli("probe", copied.path)[0] == 0 and "Next: complete" in cli("status", copied.path)[1]
    page = (copied.path / "report.html").read_text()
    assert "How large is it?" in page and 'alt="Mine"' in page and "Does the model know" in page

    assert cli("probe", copied.path, "--grader", "exact")[0] == 0
    assert "norms" not in copied.results() and not list(copied.path.glob("[!e]*/norms-*"))
    assert (copied.path / "earlier" / "1" / "figures" / "norms-roc.png").exists()


@pytest.mark.parametrize(
    ("old", "new", "settings", "message"),
    [
        ("", "", {"limit": 5}, "has the limit of its run"),
        ('"main"', '"contracts"', {}, "follows runs of 'contracts'"),
        ('"main"', "True", {}, "takes an experiment's name"),
        ("class Norms", "class Forecasts", {}, "have a key 'forecasts'"),
    ],
)
def test_what_cannot_follow_is_refused(copied, source, old, new, settings, message):
    before = copied.results()
    source.write_text(SOURCE.replace(old, new))
    with pytest.raises(ForeknowError, match=message):
        foreknow.run(source, out=copied.path, **settings)
    assert copied.results() == before


def test_it_needs_a_run(source, tmp_path):
    with pytest.raises(ForeknowError, match="holds none"):
        foreknow.run(source, out=tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_it_follows_a_users_run_and_uses_its_model(tmp_path, tiny_folder):
    class First(foreknow.Experiment):
        Result = foreknow.Result

        def measure(self, study):
            foreknow.attempt(study)
            return self.Result()

    class Second(foreknow.Experiment):
        follows = "first"

        class Result(foreknow.Result):
            scores: list[float]

        def measure(self, study):
            return self.Result(scores=study.model.score([item.question for item in study.items], ["a"])[:, 0])

    settings = {"model": tiny_folder, "task": [foreknow.Item("1", "a", "b")], "attempt": {"max_new_tokens": 1}}
    foreknow.run(First, out=tmp_path, **settings)
    expected = foreknow.Model(tiny_folder).score(["a"], ["a"])[0]
    assert foreknow.run(Second, out=tmp_path).results()["second"]["scores"] == pytest.approx(expected)
    assert "second" in foreknow.run(First, out=tmp_path, **settings).results()
    assert "second" not in foreknow.run(First, out=tmp_path, **settings | {"attempt": {"max_new_tokens": 2}}).results()
    assert "second" in Run(Path(tmp_path, "earlier", "1")).results()
