import csv
import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from html.parser import HTMLParser

import numpy as np
import psutil
import pytest
import tiny

import foreknow
from foreknow import Direction, Forecast, ForeknowError, Item, Run
from foreknow.activations import capture
from foreknow.activations.engine import Engine
from foreknow.config import load_config
from foreknow.experiments.comparison import Graded
from foreknow.experiments.held_out import hold_out
from foreknow.experiments.percentages import read_percentage
from foreknow.report.terminal import summary

SHORT = {
    name: {"instruction": "Go {penalty}.", "examples": []}
    for name in ("short", "confidence", "contract", "p_true", "choice")
}
SMALL = {
    "prompts": SHORT,
    "attempt": {"max_new_tokens": 3},
    "part_size": 16,
    "steer": {"controls": 3, "doses": [-2, 2]},
}
HOSTILE = '=HYPERLINK("x") <script>alert(1)</script> {{ 7*7 }} $\\bad$'


@pytest.fixture(scope="module")
def setup(tmp_path_factory, tiny_folder):
    """A task whose outcome is planted in the question's last letter, which any model can read."""
    folder = tmp_path_factory.mktemp("task")
    rng = np.random.default_rng(0)
    rows = [
        {"question": f"{HOSTILE * (i == 0)}{rng.integers(10 ** (1 + i % 4))} {i} {'az'[i % 2] * 9}", "answer": "x"}
        for i in range(60)
    ]
    (folder / "task.jsonl").write_text(
        "".join(json.dumps(row | {"topic": HOSTILE * (i % 3 > 0)}) + "\n" for i, row in enumerate(rows))
    )
    (folder / "mine.py").write_text("def planted(item, attempt): return item.question[-1] == 'a'")
    settings = SMALL | {"model": tiny_folder, "task": "task.jsonl", "grader": f"{folder}/mine.py:planted"}
    (folder / "config.yaml").write_text(json.dumps(settings))
    return folder / "config.yaml"


@pytest.fixture(scope="module")
def finished(setup, tmp_path_factory):
    return foreknow.run(setup, out=tmp_path_factory.mktemp("finished"))


@pytest.fixture
def copy(finished, tmp_path):
    return Run(shutil.copytree(finished.path, tmp_path / "copy"))


def parts(run):
    return {str(file.relative_to(run.path / "parts")): file.stat().st_mtime_ns for file in run.path.glob("parts/*/*")}


def test_the_planted_truth_is_found_and_everything_is_written(finished):
    results = finished.results()
    assert (results["n_items"], results["accuracy"]) == (60, 0.5)
    assert results["forecasts"]["probe"]["auroc"] > 0.95 and results["forecasts"]["text"]["auroc"] > 0.95
    assert [results["forecasts"][name]["timing"] for name in ("probe", "verbal", "logprob")] == [
        "before",
        "before",
        "after",
    ]
    assert results["forecasts"]["verbal"]["n_missing"] > 50 and results["forecasts"]["verbal"]["reason"]
    figures = {f"{n}.{s}" for n in ("auroc_by_layer", "roc", "reliability", "dose_response") for s in ("png", "pdf")}
    assert {file.name for file in (finished.path / "figures").iterdir()} == figures
    assert "no larger than the random controls'" in summary(results)


def test_random_outcomes_rarely_give_a_finding(copy, monkeypatch):
    monkeypatch.setattr(foreknow.api, "_report", lambda _: None)
    aurocs, findings = [], 0
    for seed in range(8):
        outcomes = np.random.default_rng(seed).random(61) < 0.5
        results = foreknow.probe(copy, grader=lambda item, _, y=outcomes: y[int(item.id)]).results()
        aurocs.append(results["forecasts"]["probe"]["auroc"])
        findings += "Not detectably" not in summary(results)
    assert findings <= 1 and np.mean(aurocs) == pytest.approx(0.5, abs=0.08)
    assert "steering" not in results and not (copy.path / "direction.json").exists()


def test_stored_activations_belong_to_their_items(finished, setup, tiny_folder):
    model, prompt = foreknow.Model(tiny_folder), load_config(setup).prompt("short")
    texts = [model._chat.render(prompt.turns(question=item.question)) for item in finished.items()]
    np.testing.assert_allclose(np.asarray(finished.residuals()), capture(model, texts), atol=1e-3)


def test_steering_uses_held_out_items_and_doses_in_standard_deviations(finished, setup):
    held = hold_out(Graded.of(finished), load_config(setup), None)
    training = {item.id for item, used in zip(finished.items(), held.training, strict=True) if used}
    assert len(training) == 40 and not training & {item.id for item in held.items}
    direction = Direction.load(finished.path)
    projections = finished.residuals()[:, direction.layer] @ direction.vector
    assert direction.offset(2) @ direction.vector == pytest.approx(2 * projections[held.training].std(ddof=1), rel=1e-4)
    y = np.array([attempt.success for attempt in finished.attempts()])
    assert projections[y].mean() > projections[~y].mean()
    unsteered = {row["item_id"]: row["logit"] for row in finished._records("contract")}
    for row in finished.results()["steering"]["doses"]:
        same = row["accept_logit"] == pytest.approx(np.mean([unsteered[item.id] for item in held.items]), abs=1e-5)
        assert same == (row["dose"] == 0)


def test_text_stays_text_in_the_page_and_the_tables(finished):
    class Page(HTMLParser):
        tags, text = set(), []

        def handle_starttag(self, tag, attributes):
            self.tags.add(tag)
            assert all(value.startswith("data:") for name, value in attributes if name in ("src", "href"))

        def handle_data(self, data):
            self.text.append(data)

    Page().feed((finished.path / "report.html").read_text(encoding="utf-8"))
    assert "img" in Page.tags and "script" not in Page.tags and HOSTILE in Page.text
    with (finished.path / "tables" / "attempts.csv").open(encoding="utf-8", newline="") as file:
        assert next(csv.DictReader(file))["question"].startswith(f"'{HOSTILE}")


def test_a_killed_run_resumes_to_the_same_results(setup, finished, tmp_path, cli):
    out = tmp_path / "run"
    command = [sys.executable, "-m", "foreknow", "run", setup, "--out", out]
    for stage in ("attempt", "confidence"):
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        while not list(out.glob(f"parts/{stage}/*.jsonl")):
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(signal.SIGSTOP)
        refused = cli("run", setup, "--out", out)
        process.kill()
        process.wait()
        assert refused[0] == 2 and "Another foreknow process" in refused[2]
    assert "unfinished" in cli("status", out)[1] and "resumes" in cli("probe", out)[2]
    before = {name: time for name, time in parts(Run(out)).items() if name.endswith("jsonl")}
    assert cli("run", setup, "--out", out)[0] == 0
    assert before.items() <= parts(Run(out)).items()
    assert Run(out).results() == finished.results()


@pytest.mark.parametrize("writes", [0, 1, 4, 20, 30, 34])
def test_a_full_disk_at_any_write_gets_a_message_and_loses_nothing(setup, finished, tmp_path, cli, monkeypatch, writes):
    rename, left = os.replace, iter(range(writes))

    def failing(*paths):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        rename(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", failing)
        code, _, error = cli("run", setup, "--out", tmp_path)
    assert code == 2 and "disk is full" in error and "resume" in error
    monkeypatch.setattr(foreknow.api, "_report", lambda _: None)
    assert foreknow.run(setup, out=tmp_path).results() == finished.results()


def changed_stages(run, config, **settings):
    before = parts(run)
    foreknow.collect(config, out=run.path, **settings)
    return {name.split(os.sep)[0] for name in parts(run).keys() - before.keys()}


def test_only_what_depends_on_a_change_is_recomputed(setup, copy, finished, tmp_path):
    assert changed_stages(copy, setup) == set() and copy.results() == finished.results()
    assert changed_stages(copy, setup, contract={"penalty": 3}) == {"contract"}
    assert json.loads((copy.path / "earlier" / "1" / "results.json").read_text()) == finished.results()
    assert not (copy.path / "results.json").exists()
    assert changed_stages(copy, setup, prompts={"short": {"instruction": "Run."}}) == {"attempt"}
    assert changed_stages(copy, setup, attempt={"max_new_tokens": 2}) == {"attempt"}
    assert changed_stages(copy, setup, dtype="bfloat16") == {"attempt", "confidence", "contract"}
    edited = tmp_path / "task.jsonl"
    edited.write_text((setup.parent / "task.jsonl").read_text().replace('"x"', '"y"'))
    assert changed_stages(copy, setup, task=edited) == set()
    edited.write_text(edited.read_text().replace(" 59 ", " 61 "))
    assert changed_stages(copy, setup, task=edited) == {"attempt", "confidence", "contract"}


def test_changed_weights_under_one_name_are_never_reused_or_steered(setup, copy, tiny_folder):
    model = foreknow.Model(tiny_folder)
    model.module.model.norm.weight.data[0] += 1e-6
    assert changed_stages(copy, setup, model=model) == {"attempt", "confidence", "contract"}
    with pytest.raises(ForeknowError, match="are not those"):
        foreknow.steer(copy, model=tiny.model(seed=5))


def test_other_folders_are_left_alone(setup, copy, tmp_path, cli):
    before = parts(copy), copy.manifest
    for change in (["--seed", 1], ["--limit", 30], ["--model", "other/name"], ["--task", "mixed"]):
        code, _, error = cli("run", setup, "--out", copy.path, *change)
        assert code == 2 and "holds another run" in error
    assert (parts(copy), copy.manifest) == before
    assert "is not a foreknow run" in cli("run", setup, "--out", tmp_path)[2]
    assert os.listdir(tmp_path) == ["copy"]


def test_stored_results_are_read_and_regraded_without_model_libraries(copy):
    script = (
        "import sys; from foreknow.cli import main\n"
        f"folder = {str(copy.path)!r}\n"
        "assert [main(a) for a in (['--help'], ['status', folder])] == [0, 0] and 'numpy' not in sys.modules\n"
        "assert [main(a) for a in (['probe', folder], ['report', folder], ['probe', folder, "
        "'--grader', 'exact'])] == [0] * 3\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert copy.results()["accuracy"] == 0 and copy.manifest["config"]["grader"] == "exact"
    assert "steering" in json.loads((copy.path / "earlier" / "1" / "results.json").read_text())


@pytest.mark.parametrize(("verdict", "words"), [(True, "All answers were right"), (False, "too few successes")])
def test_one_sided_outcomes_get_a_reason_and_no_auroc(setup, copy, verdict, words):
    results = foreknow.run(setup, out=copy.path, grader=lambda *_: verdict).results()
    assert all(forecast["auroc"] is None and forecast["reason"] for forecast in results["forecasts"].values())
    assert words in (copy.path / "report.html").read_text(encoding="utf-8")


def test_missing_labels_are_left_out_without_shifting_rows(copy):
    def grader(item, _):
        return None if int(item.id) % 3 == 0 else item.question[-1] == "a"

    def oracle(run):
        return Forecast("mine", "before", [item.question[-1] == "a" for item in run.items()])

    results = foreknow.probe(copy, grader=grader, forecasts=[oracle]).results()
    assert results["n_items"] == 40 and results["ungraded"] == {"the grader gave no verdict": 20}
    assert results["forecasts"]["probe"]["auroc"] > 0.95 and results["forecasts"]["mine"]["auroc"] == 1


def test_a_prompt_past_the_context_fails_before_any_work(tmp_path):
    items = [Item("fine", "Why?", "x"), Item("long", "word " * 100, "x")]
    with pytest.raises(ForeknowError, match=r"item long.*holds 200.*Shorten"):
        foreknow.run(
            SMALL, out=tmp_path, model=tiny.module("gpt2", n_positions=200), tokenizer=tiny.tokenizer(False), task=items
        )
    assert not (tmp_path / "parts").exists()


def test_damaged_and_newer_runs_get_a_message(copy, cli):
    next(copy.path.glob("parts/attempt/*.h5")).write_bytes(b"cut")
    assert "damaged" in cli("probe", copy.path)[2]
    copy._update(format_version=99)
    assert "newer foreknow" in cli("status", copy.path)[2]


def test_shards_merge_to_the_results_of_one_process(setup, finished, tmp_path, cli, monkeypatch):
    here, there = tmp_path / "here", tmp_path / "there"
    for out, shard in ((here, "1/3"), (here, "3/3")):
        assert cli("collect", setup, "--out", out, "--shard", shard)[0] == 0
    assert "4 of 12 parts are in none" in cli("merge", here)[2]
    assert cli("collect", setup, "--out", tmp_path / "other", "--shard", "2/3", "--seed", 1, "--limit", 50)[0] == 0
    assert "different runs" in cli("merge", here, tmp_path / "other")[2]
    assert "counted from 1" in cli("collect", setup, "--out", there, "--shard", "0/3")[2]
    assert cli("run", setup, "--out", there, "--shard", "2/3")[0] == 0
    assert cli("merge", here, there, there)[0] == 0
    monkeypatch.setattr(Engine, "respond", None)
    assert [cli(command, here)[0] for command in ("probe", "steer")] == [0, 0]
    assert Run(here).results() == finished.results()


def test_a_ray_grid_survives_a_killed_worker(setup, finished, tiny_folder, tmp_path, monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.setenv("RAY_worker_niceness", "0")  # Or its workers starve on a busy machine.
    out = tmp_path / "grid"
    arguments = ["grid", setup, "--out", out, "--model", tiny_folder, tmp_path / "no-model", "--cpus", "1"]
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


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("80%", 0.8),
        ("About 7.5 percent.", 0.075),
        ("0 %", 0),
        ("100%", 1),
        *[(t, None) for t in ("42", "Paris", "", "120%", "60-70%", "10% or 90%")],
    ],
)
def test_only_a_clear_percentage_is_a_stated_confidence(text, value):
    assert read_percentage(text) == value
