"""Running an experiment on several seeds, and pooling finished runs."""

import json
import shutil
from pathlib import Path

import pytest
import scipy

import foreknow
from foreknow import ForeknowError, Run
from foreknow.aggregate.pooling.figures import pool_figures

SOURCE = """
import foreknow


class Dice(foreknow.Experiment):
    class Settings(foreknow.Settings):
        fails_at: int = -1
        seeds: int = 1

    class Result(foreknow.Result):
        square: foreknow.Estimate
        verdict: str

    def items(self, settings):
        return [{"question": "shared"}, {"question": f"own {settings.seed}"}]

    def measure(self, study):
        seed = study.settings.seed
        return self.Result(square=foreknow.Estimate(seed**2, (0, 99)), verdict="odd" if seed % 2 else "even")

    def section(self, result):
        return foreknow.Section("Dice", [foreknow.Answer("Is it large?", "Yes." if result.square.value > 3 else "No.")])
"""


@pytest.fixture
def dice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("dice.py").write_text(SOURCE)
    return "dice.py"


def test_a_users_experiment_gets_means_and_counts_of_verdicts(dice, cli):
    code, printed, error = cli("run", dice, "--seeds", 3, "--seed", 1, "--out", "out")
    assert code == 0, error
    pooled = Run("out").results()["pooled"]
    square, reference = pooled["figures"]["dice.square"], scipy.stats.ttest_1samp([1, 4, 9], 0).confidence_interval()
    assert square["by_seed"] == [1, 4, 9] and square["mean_ci"] == pytest.approx(list(reference))
    assert pooled["verdicts"] == {"dice.verdict": {"odd": 2, "even": 1}, "Is it large?": {"Yes": 2, "No": 1}}
    assert '"Yes" in 2 of 3 seeds' in printed and "50% of the seeds' items" in printed
    assert cli("report", "out")[1] == printed and "Next: complete" in cli("status", "out")[1]


def test_more_seeds_keep_the_earlier_pooled_result(dice):
    before = foreknow.run_seeds(dice, n_seeds=2, out="out", seeds=7).results()
    assert foreknow.pool("out").results() == before and not Path("out/earlier").exists()
    assert foreknow.run_seeds(dice, n_seeds=3, out="out", seeds=7).results()["pooled"]["seeds"] == [0, 1, 2]
    assert Run("out/earlier/1").results() == before and Run("out/seed-2").manifest["config"]["seeds"] == 7


def test_seeds_that_were_interrupted_resume(dice, cli):
    Path(dice).write_text(SOURCE.replace("seed**2,", "1 / (seed - 1),"))
    assert cli("run", dice, "--seeds", 2, "--out", "out")[0] == 2
    assert "Repeat the command with --seeds" in cli("status", "out")[2]
    Path(dice).write_text(SOURCE)
    assert cli("run", dice, "--seeds", 2, "--out", "out")[0] == 0


def test_what_is_not_another_seed_is_refused(dice, cli):
    for out, settings in {"a": {}, "twin": {}, "b": {"seed": 1, "fails_at": 9}, "c": {"seed": 2, "model": "x"}}.items():
        foreknow.run(dice, out=out, **settings)
    for other, message in {"twin": "both have the seed 0", "b": "the setting fails_at", "c": "their model"}.items():
        with pytest.raises(ForeknowError, match=message):
            foreknow.pool("a", other, out="out")
    assert "holds another run" in cli("run", dice, "--seeds", 2, "--out", "a")[2]
    assert "holds another run" in cli("pool", "twin", "--out", "a")[2] and "--out" in cli("pool", "a", "b")[2]
    assert "whole number" in cli("run", dice, "--seeds", 0, "--out", "out")[2] and not Path("out").exists()


def test_rows_are_matched_by_their_names_and_lists_only_if_they_are_alike():
    first = {"rows": [{"name": "a", "x": 1}, {"name": "b", "x": 5}], "curve": [1, 2], "doses": [1], "gone": None}
    second = {"rows": [{"name": "b", "x": 7}], "curve": [3, 2], "doses": [1, 2], "gone": 4, "ok": True}
    figures, verdicts = pool_figures([first, second])
    means = {name: figure.mean.value for name, figure in figures.items()}
    assert means == {"rows[a].x": 1, "rows[b].x": 6, "curve[0]": 2, "curve[1]": 2, "gone": 4}
    assert figures["curve[1]"].mean.interval is None and verdicts == {"ok": {"true": 1}}


def test_the_main_job_is_pooled_by_attempt_and_a_repeated_item_counts_once(finished, tmp_path, cli):
    """The second seed is a copy of the first, with other ids and groups for the same questions."""
    twin = Path(shutil.copytree(finished.path, tmp_path / "twin"))
    manifest = finished.manifest
    (twin / "manifest.json").write_text(json.dumps(manifest | {"identity": manifest["identity"] | {"seed": 1}}))
    (twin / "items.jsonl").write_text((twin / "items.jsonl").read_text().replace('"group": "', '"group": "other '))
    code, printed, error = cli("pool", finished.path, twin, "--out", tmp_path / "both")
    assert code == 0 and "Does the model know whether it will succeed?" in printed, error

    both = Run(tmp_path / "both").results()["pooled"]["attempts"]
    alone = foreknow.pool(finished, out=tmp_path / "alone").results()["pooled"]["attempts"]
    assert (both["n_attempts"], both["n_groups"]) == (2 * alone["n_attempts"], alone["n_groups"])
    for name, own in finished.results()["forecasts"].items():
        for key in ("auroc", "auroc_within_topic"):
            assert both["forecasts"][name][key] == pytest.approx(own[key])
            assert both["forecasts"][name][f"{key}_ci"] == pytest.approx(alone["forecasts"][name][f"{key}_ci"])
    assert "forecasts.probe.auroc" not in Run(tmp_path / "both").results()["pooled"]["figures"]
    differences = {row["b"]: row["difference"] for row in finished.results()["comparisons"]}
    assert both["comparisons"] and all(
        row["difference"] == pytest.approx(differences[row["b"]]) for row in both["comparisons"]
    )
