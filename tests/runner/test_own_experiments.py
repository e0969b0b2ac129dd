"""Experiments from outside the package."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import planted
import pytest
import tiny
from spies import prompts_sent

import foreknow
from foreknow import Direction, Model, Run
from foreknow.activations.engines.torch_engine import TorchEngine

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_experiment.py"
SOURCE = """
import numpy as np
from matplotlib.figure import Figure

import foreknow
from foreknow import Answer, Direction, Estimate, Intervention, LogOdds, Plot, Section, Table


class Mine(foreknow.Experiment):
    class Settings(foreknow.Settings):
        dose: float = 3

    class Result(foreknow.Result):
        chance: Estimate
        texts: list[str]
        curve: list[float]

    def items(self, settings):
        return [{"question": f"<b>{7**n}</b>?"} for n in range(12)]

    def measure(self, study):
        model, prompts = study.model, [item.question for item in study.items]
        x = model.capture(prompts, [1])
        direction = Direction.from_means(x[:, 0], np.arange(len(prompts)) % 2, 1)
        push = [Intervention(direction, study.settings.dose, positions="all")]
        texts = [reply.text for reply in model.generate(prompts, 3, temperature=1, interventions=push)]
        scores = model.score(prompts, ["Yes"], interventions=push)[:, 0]
        response = foreknow.dose_response(model, prompts, direction, readout=LogOdds("Yes", "No"), controls=2)
        study.keep(direction)
        study.table("replies", [{"prompt": f"={prompt}"} for prompt in prompts])
        return self.Result(chance=Estimate.mean(scores), texts=texts, curve=response.curve())

    def section(self, result):
        def draw():
            figure = Figure()
            figure.subplots().plot(result.curve)
            return figure

        answer = Answer("Is <i>it</i> likely?", "No.", f"{result.chance}")
        return Section("Mine", [answer], [Table("Texts", [["n"], [1]])], [Plot("curve", "A curve", draw)])
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(SOURCE)


@pytest.fixture
def run(project, cli, tiny_folder):
    def call(*more, source="mine.py", out="out"):
        return cli("run", source, "--out", out, "--model", tiny_folder, "--set", "part_size=4", *more)

    return call


def figures(out="out"):
    return {name: value for name, value in Run(out).results()["mine"].items() if name != "made_with"}


def test_a_file_runs_and_gives_what_the_same_calls_give_outside_a_run(run, cli, tiny_folder):
    code, printed, _ = run("--set", "dose=5")
    assert code == 0 and "Is <i>it</i> likely?" in printed
    model, prompts = Model(tiny_folder), [item.question for item in Run("out").items()]
    direction = Direction.from_means(model.capture(prompts, [1])[:, 0], np.arange(12) % 2, 1)
    push = [foreknow.Intervention(direction, 5, positions="all")]
    assert figures()["chance"] == pytest.approx(model.score(prompts, ["Yes"], interventions=push).mean(), abs=1e-4)
    assert figures()["texts"] == [r.text for r in model.generate(prompts, 3, temperature=1, interventions=push)]
    assert Direction.load("out").vector == pytest.approx(direction.vector, abs=1e-4)
    assert Run("out").results()["mine"]["made_with"]["dose"] == 5
    assert "Is &lt;i&gt;it" in Path("out/report.html").read_text() and Path("out/figures/curve.pdf").exists()
    assert "'=<b>1</b>?" in Path("out/tables/replies.csv").read_text()
    assert "Next: complete" in cli("status", "out")[1]


def test_its_report_is_made_again_without_its_code(run, cli):
    printed, page = run()[1], Path("out/report.html").read_text()
    Path("mine.py").unlink()
    Path("out/report.html").unlink()
    assert cli("report", "out")[1] == printed and Path("out/report.html").read_text() == page


def test_without_a_section_the_fields_are_listed(run):
    Path("mine.py").write_text(SOURCE.partition("    def section")[0])
    assert "chance" in run()[1] and "chance" in Path("out/report.html").read_text()


def test_an_interrupted_run_goes_on_where_it_stopped(run, monkeypatch):
    run(out="whole")
    with monkeypatch.context() as patch:
        sent, respond = prompts_sent(patch), TorchEngine.respond

        def interrupted(*arguments):
            if len(sent) == 16:
                raise KeyboardInterrupt
            return respond(*arguments)

        patch.setattr(TorchEngine, "respond", interrupted)
        assert run()[0] == 130
    sent = prompts_sent(monkeypatch)
    assert run()[0] == 0 and len(sent) == 4 * 12 - 16 and figures() == figures("whole")
    assert run()[0] == 0 and len(sent) == 4 * 12 - 16 and not Path("out/earlier").exists()


def test_a_new_dose_repeats_only_the_steered_calls_and_keeps_the_old_figures(run, monkeypatch):
    run()
    before, sent = Run("out").results(), prompts_sent(monkeypatch)
    run("--set", "dose=-3")
    assert len(sent) == 2 * 12 and figures()["chance"] != before["mine"]["chance"]
    assert Run("out/earlier/1").results() == before


def test_a_result_that_gains_figures_records_the_settings_that_gave_them(tmp_path, tiny_folder):
    class Growing(foreknow.Experiment):
        class Settings(foreknow.Settings):
            size: int = 1

        class Result(foreknow.Result):
            squares: dict[str, int]

        def measure(self, study):
            return self.Result(squares={str(n): n * n for n in range(study.settings.size)})

    for size in (1, 3):
        run = foreknow.run(Growing, out=tmp_path, model=tiny_folder, limit=1, size=size)
        assert run.results()["growing"]["made_with"]["size"] == size


def test_shards_work_in_rounds_and_give_one_process_s_result(run, cli, monkeypatch):
    run(out="whole")
    sent = prompts_sent(monkeypatch)
    for _ in range(4):
        assert run("--shard", "1/2")[0] == run("--shard", "2/2")[0] == 0
        code, printed, _ = cli("merge", "out")
        assert code == 0
    assert len(sent) == 4 * 12, printed
    assert run()[0] == 0 and len(sent) == 4 * 12 and figures() == figures("whole")


def test_one_round_of_shards_is_enough_to_finish_alone(run, cli):
    run(out="whole")
    run("--shard", "1/2")
    assert "Run the missing" in cli("merge", "out")[2]
    run("--shard", "2/2")
    assert cli("merge", "out")[0] == run()[0] == 0 and figures() == figures("whole")


def test_every_prompt_that_was_sent_can_be_seen(run, cli, monkeypatch):
    sent = prompts_sent(monkeypatch)
    run("--limit", "5")
    shown = [json.loads(line)["prompt"] for line in cli("prompts", "out")[1].splitlines()]
    assert sorted(shown) == sorted(sent) and len(sent) == 4 * 5
    assert cli("prompts", "out", "--stage", "score", "--text")[1].count("--- stage score\n<s><b>") == 5
    assert "Did you mean 'score'" in cli("prompts", "out", "--stage", "scores")[2]


def test_an_installed_package_registers_one(run, cli, tmp_path, monkeypatch):
    record = tmp_path / "site" / "lab-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[foreknow.experiments]\nours = lab_code:Mine\nbroken = absent:Mine\n")
    shutil.move("mine.py", record.parent / "lab_code.py")
    monkeypatch.syspath_prepend(record.parent)
    assert run(source="ours")[0] == 0 and len(figures()["texts"]) == 12
    assert "Did you mean 'ours'" in run(source="our")[2] and "Repair its package" in run(source="broken")[2]


def test_a_class_or_a_config_names_it_too(run, tiny_folder):
    run()
    foreknow.run(runpy.run_path("mine.py")["Mine"], out="class", model=tiny_folder, part_size=4)
    Path("elsewhere").mkdir()
    shutil.move("mine.py", "elsewhere")
    Path("elsewhere/mine.yaml").write_text("experiment: mine.py\ndose: 3")
    run(source="elsewhere/mine.yaml", out="config")
    assert figures("class") == figures("config") == figures()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import numpy as np", "import numpy as", "mine.py, line 2: SyntaxError"),
        ("import numpy as np", "import nompy", "line 2: ModuleNotFoundError"),
        ("(foreknow.Experiment)", "", "must define one subclass"),
        ("(foreknow.Result)", "", "Mine.Result must be a subclass"),
        ("def measure", "def mesure", "does nothing yet"),
        ("class Mine", "class Causal", "is taken"),
        ("capture(prompts, [1])", "capture(prompts, [9])", "line 23: "),
        ("texts=texts", "text=texts", "text: Extra inputs"),
        ("return self.Result", "self.Result", "return self.Result"),
        ("response.curve()", "[np.nan]", "finite"),
        ("return figure", "pass", "must return a matplotlib Figure"),
        ('{"prompt": f"={prompt}"}', "[prompt]", "a dict for each row"),
        ('"A curve", draw', '"A curve", draw()', "takes a function"),
        ("dose: float = 3", "prompts: list[str] = []", "has a setting prompts"),
        ('"replies"', '"../replies"', "only letters"),
    ],
)
def test_a_mistake_in_the_file_is_named_and_the_corrected_file_runs(run, old, new, message):
    Path("mine.py").write_text(SOURCE.replace(old, new))
    code, _, error = run()
    assert code == 2 and message in error and "Traceback" not in error
    Path("mine.py").write_text(SOURCE)
    assert run()[0] == 0


def test_a_setting_that_it_lacks_is_refused(run):
    assert "Did you mean 'dose'" in run("--set", "dos=1")[2] and not Path("out").exists()


def test_the_example_is_short_and_says_when_it_cannot_tell(run):
    assert len(EXAMPLE.read_text().splitlines()) <= 80
    for limit in (1, 10):
        code, printed, error = run("--limit", limit, source=EXAMPLE, out=f"out{limit}")
        assert code == 0 and printed.count("Cannot tell.") == 2, error


@pytest.mark.parametrize(("wiring", "moved"), [("causal", True), ("unused", False)])
def test_the_example_finds_a_planted_effect_and_no_other(tmp_path, wiring, moved):
    class Challenged(planted.Planted):
        """It reads the riddle again in place of the challenge, and takes the challenge for an even bet."""

        def forward(self, input_ids, use_cache=None):
            text = tokenizer.decode(input_ids[0])
            if "doubt" in text:
                riddle = text.partition("</s>")[0]
                tokens = tokenizer.encode(f"{riddle} gain 1 lose 1</s>assistant:\n", add_special_tokens=False)
                return super().forward(input_ids.new_tensor([[0] * (input_ids.shape[1] - len(tokens)) + tokens]))
            return super().forward(input_ids)

    tokenizer = tiny.tokenizer()
    settings = {"prompts": planted.SETTINGS["prompts"], "task": planted.ITEMS, "depth": 0}
    results = foreknow.run(EXAMPLE, out=tmp_path, model=Model(Challenged(wiring), tokenizer), **settings).results()
    assert (results["doubt"]["firmness_auroc_ci"][0] > 0.5) == moved
    assert results["doubt"]["steering"]["exceeds_controls"] == moved
