"""A run can always go on, and tells the truth about itself. Each message's advice is followed."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
from spies import prompts_sent

import foreknow
from foreknow import Direction, ForeknowError, Run
from foreknow.activations.engines import loading

PROMPTS = ("short", "confidence", "contract", "labelled_contract", "rating", "unrelated")
CONFIG = {
    "model": "model",
    "task": "task.jsonl",
    "grader": "mine.py:planted",
    "prompts": {name: {"instruction": f"{name}.", "examples": []} for name in PROMPTS},
    "attempt": {"max_new_tokens": 2},
    "probe": {"c_values": [0.1], "scalings": ["global"]},
    "part_size": 16,
    "steer": {"controls": 2, "doses": [-2, 2], "max_items": 6},
    "causal": {"doses": [-2, 2], "max_items": 8, "layers": [1]},
}
RUN = ("run", "config.yaml", "--out", "out")
READERS = ["status", "report", "probe", "steer", "controls", "transfer", "causal", "profit", "prompts", "compare"]


def row(question):
    return json.dumps({"question": question, "answer": "x"}) + "\n"


@pytest.fixture(scope="module")
def project(tmp_path_factory, tiny_folder):
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(tiny_folder, folder / "model")
    (folder / "task.jsonl").write_text("".join(row(f"{7 ** (n % 5)} {n} {'az'[n % 2] * 9}") for n in range(48)))
    (folder / "mine.py").write_text("def planted(item, attempt): return item.question[-1] == 'a'")
    (folder / "config.yaml").write_text(json.dumps(CONFIG))
    foreknow.causal(foreknow.run(folder / "config.yaml", out=folder / "out"))
    return folder


@pytest.fixture
def before(project, tmp_path, monkeypatch):
    """The figures of a project that has been copied to the working folder."""
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "copy"))
    monkeypatch.setattr("foreknow.report.page._image", lambda *_: None)  # Drawing takes most of the time.
    return figures()


def figures(value=None):
    value = Run("out").results() if value is None else value
    own = {name: inner for name, inner in value.items() if name not in ("made_with", "model")}
    return {name: figures(inner) if isinstance(inner, dict) else inner for name, inner in own.items()}


def follow(advice, cli):
    """Do what a message says."""
    if named := re.search(r"foreknow ((?:probe|steer|report|causal) out)", advice):
        command = shlex.split(named[1])
    elif named := re.search(r"Repeat `foreknow (\w+)` on this folder", advice):
        command = [named[1], "out"]
    else:
        assert re.search(r"(Repeat|Run) the (`foreknow run`|command that made)|same command resumes", advice), advice
        command = RUN
    code, _, error = cli(*command)
    assert code == 0, error


def cut_at_a_line(file):
    file.write_text("".join(file.read_text(errors="replace").splitlines(keepends=True)[:3]))


def cut_in_half(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


@pytest.mark.parametrize("harm", [Path.unlink, cut_at_a_line, cut_in_half])
@pytest.mark.parametrize(
    ("pattern", "most_work"),
    [
        ("manifest.json", 0),
        ("items.jsonl", 0),
        ("results.json", 0),
        ("scores.jsonl", 0),
        ("probe.json", 0),
        ("direction.json", 0),
        ("parts/grade/*.jsonl", 0),
        ("parts/attempt/*.jsonl", 16),
        ("parts/attempt/*.h5", 16),
        ("parts/contract/*.jsonl", 16),
        ("parts/steer/*.jsonl", 6),
    ],
)
def test_status_sees_any_harm_and_its_advice_repairs_it(before, cli, monkeypatch, pattern, most_work, harm):
    harm(sorted(Path("out").glob(pattern))[0])
    sent = prompts_sent(monkeypatch)
    assert "Next: complete" not in cli("status", "out")[1]
    for _ in range(2):
        advice = "".join(cli("status", "out")[1:])
        if "Next: complete" not in advice:
            follow(advice, cli)
    assert "Next: complete" in cli("status", "out")[1] and len(sent) <= most_work
    if pattern == "results.json":
        assert cli("causal", "out")[0] == 0 and not sent
    assert figures() == before and Direction.load("out") and Run("out").scores()


def test_probe_grades_again_when_a_grade_part_is_deleted(before, cli, monkeypatch):
    next(Path("out/parts/grade").iterdir()).unlink()
    with pytest.raises(ForeknowError, match="`foreknow probe out` grades it"):
        Run("out").attempts()
    monkeypatch.setattr("foreknow.runner.models.open_model", lambda *_: pytest.fail("The model was loaded."))
    assert cli("probe", "out")[0] == 0 and figures() == before and not Path("out/earlier").exists()


@pytest.mark.parametrize("command", ["probe", "steer", "causal", "transfer"])
def test_a_cut_list_of_items_is_named_by_every_reader(before, cli, command):
    cut_at_a_line(Path("out/items.jsonl"))
    with pytest.raises(ForeknowError, match=r"items\.jsonl is missing or damaged \(3 of 48"):
        Run("out").items()
    code, _, error = cli(command, "out")
    assert code == 2 and "items.jsonl" in error
    follow(error, cli)
    assert figures() == before


def test_a_moved_project_goes_on_with_all_its_sections(project, before, cli, monkeypatch):
    sent = prompts_sent(monkeypatch)
    assert Run("out").manifest["config"]["model"] == str(project / "model")
    assert cli(*RUN)[0] == 0 and figures() == before and not sent and not Path("out/earlier").exists()
    assert Run("out").manifest["config"]["model"] == str(Path("model").resolve())


def test_a_moved_project_on_a_hub_model_goes_on_with_all_its_sections(before, cli, monkeypatch, tiny_folder, tmp_path):
    load = loading.load
    monkeypatch.setattr(loading, "load", lambda _, *options: load(tiny_folder, *options))
    command = ("run", "config.yaml", "--model", "lab/tiny", "--out", "hub")
    assert cli(*command)[0] == 0 and cli("causal", "hub")[0] == 0
    stored = Run("hub").results()["causal"]
    monkeypatch.chdir(shutil.move(Path.cwd(), tmp_path / "moved"))
    sent = prompts_sent(monkeypatch)
    assert cli(*command)[0] == 0 and Run("hub").results()["causal"] == stored
    assert not sent and not Path("hub/earlier").exists()


def test_a_folder_without_its_manifest_still_refuses_another_run(before, cli):
    Path("out/manifest.json").unlink()
    assert "seed 0, not 3" in cli(*RUN, "--seed", 3)[2] and figures() == before


def test_repairing_the_results_names_the_sections_that_were_lost(before, cli):
    cut_in_half(Path("out/results.json"))
    assert "repeat the commands for causal" in cli(*RUN)[2]


def test_other_weights_in_a_folder_of_the_same_name_are_refused(before, cli):
    tiny.save("model", seed=1)
    assert "holds another run" in cli(*RUN)[2] and figures() == before


def test_one_added_question_is_all_that_is_computed_and_no_old_part_is_left(before, cli, monkeypatch):
    residuals, sent = Run("out").residuals()[:], prompts_sent(monkeypatch)
    Path("task.jsonl").write_text(Path("task.jsonl").read_text() + row("a"))
    assert cli("collect", *RUN[1:])[0] == 0 and sent and all(re.search(r"user: a\b", text) for text in sent)
    np.testing.assert_array_equal(Run("out").residuals()[:48], residuals)
    for stage in ("attempt", "confidence", "contract"):
        assert sum(len(file.read_text().splitlines()) for file in Path("out/parts", stage).glob("*.jsonl")) == 49
    assert figures(Run("out/earlier/1").results()) == before


def test_a_question_added_at_the_top_or_taken_out_recomputes_no_other(before, cli, monkeypatch):
    sent, lines = prompts_sent(monkeypatch), Path("task.jsonl").read_text().splitlines(keepends=True)
    Path("task.jsonl").write_text("".join([row("a"), *lines[:20], *lines[22:]]))
    assert cli("collect", *RUN[1:])[0] == 0 and sent and all(re.search(r"user: a\b", text) for text in sent)
    assert cli("collect", "config.yaml", "--out", "fresh")[0] == 0
    assert Run("out").attempts() == Run("fresh").attempts()
    np.testing.assert_allclose(Run("out").residuals()[:], Run("fresh").residuals()[:], atol=1e-4)
    sent.clear()
    Path("task.jsonl").write_text("".join(lines))
    assert cli("collect", *RUN[1:])[0] == 0 and not sent


@pytest.mark.parametrize(
    "command",
    [
        (*RUN, "--set", "knowrl.iterations=2"),
        (*RUN, "--set", "part_size=7", "--set", "attempt.during_tokens=5"),
        (*RUN, "--set", "prompts.code.instruction=Write."),
        ("probe", "out", "--grader", "same.py:planted"),
    ],
)
def test_what_changes_no_figure_sets_nothing_aside(before, cli, monkeypatch, command):
    shutil.copy("mine.py", "same.py")
    sent = prompts_sent(monkeypatch)
    assert cli(*command)[0] == 0 and figures() == before and not sent and not Path("out/earlier").exists()
    assert "Next: complete" in cli("status", "out")[1]


def test_a_regrade_that_changes_outcomes_sets_every_section_aside(before, cli):
    Path("other.py").write_text("def planted(item, attempt): return item.question[-1] == 'z'")
    assert cli("probe", "out", "--grader", "other.py:planted")[0] == 0
    assert "causal" not in figures() and figures(Run("out/earlier/1").results()) == before
    assert "foreknow steer out" in cli("status", "out")[1]


def test_each_section_records_its_own_settings(before, cli):
    assert cli("steer", "out", "--dtype", "bfloat16", "--model", "model")[0] == 0
    results, page = Run("out").results(), Path("out/report.html").read_text()
    assert [part["made_with"]["dtype"] for part in (results, results["causal"])] == ["float32", "float32"]
    assert results["steering"]["made_with"]["dtype"] == "bfloat16" and page.count("bfloat16 on cpu") == 1
    assert results["steering"]["made_with"]["attempt"]["style"] == "short"
    assert (results["made_with"]["device"], results["made_with"]["attempt"]["style"]) == ("cpu", "short")
    assert figures(Run("out/earlier/1").results()) == before


def test_results_of_a_newer_format_are_neither_read_nor_replaced(before, cli):
    file = Path("out/results.json")
    file.write_text(newer := json.dumps(json.loads(file.read_text()) | {"format_version": 2}))
    for command in [RUN, *((reader, "out") for reader in READERS if reader != "prompts")]:
        assert "Upgrade foreknow" in cli(*command)[2] and file.read_text() == newer, command


def test_every_reader_refuses_a_folder_of_a_newer_format_and_writes_nothing(before, cli):
    file = Path("out/manifest.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format_version": 2}))

    def contents():
        return {file: file.read_bytes() for file in Path("out").rglob("*") if file.is_file() and file.name != ".lock"}

    untouched = contents()
    others = [RUN, ("collect", *RUN[1:]), ("frontier", "out"), ("predict", "out", "task.jsonl")]
    for command in [*((reader, "out") for reader in READERS), *others]:
        code, _, error = cli(*command)
        assert code == 2 and "Upgrade foreknow" in error, command
    for read in (Run.items, Run.attempts, Run.residuals, Run.results, lambda run: Direction.load(run.path)):
        with pytest.raises(ForeknowError, match="Upgrade foreknow"):
            read(Run("out"))
    assert contents() == untouched


def test_a_probe_of_a_newer_format_is_refused(before, cli):
    file = Path("out/probe.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format_version": 2}))
    assert "Upgrade foreknow" in cli("predict", "out", "task.jsonl")[2]


def test_every_prompt_of_the_main_job_can_be_seen(before, cli, monkeypatch):
    sent = prompts_sent(monkeypatch)
    assert cli("run", "config.yaml", "--out", "fresh")[0] == cli("causal", "fresh")[0] == 0
    assert {row["prompt"] for row in Run("fresh").prompts()} == set(sent)
