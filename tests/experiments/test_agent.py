import json
import re
import shutil

import numpy as np
import players
import pytest
from players import Scripted

import foreknow
from foreknow.activations import Reply
from foreknow.config import SandboxConfig
from foreknow.experiments.agent import lessons
from foreknow.experiments.agent.settings import AgentSettings
from foreknow.experiments.agent.verdicts import Outcomes, judge_steps, keeps_working
from foreknow.records import Forecast
from foreknow.records.thinking import THINKING_TOKENS
from foreknow.tasks.importers.trajectories import read_trajectories
from foreknow.tasks.repair.functions import FUNCTIONS
from foreknow.tasks.repair.generator import repair_tasks
from foreknow.tasks.repair.practice import PRACTICE_FUNCTIONS, demonstrations
from foreknow.tasks.repair.workspace import Workspace

sandboxed = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
PROBE = {"scalings": ["global"], "repeats": 1}
TASKS = repair_tasks(24, ["easy"], 0)


def progress(turns):
    """The task, whether the script is going to solve it, and the calls made so far."""
    start = max(n for n, (_, text) in enumerate(turns) if text.startswith("New task"))
    number = next(n for n, task in enumerate(TASKS) if task.item.question in turns[start][1])
    return TASKS[number], number % 2 == 0, (len(turns) - start) // 4


def mechanic(turns):
    """Repairs every other task and submits; on the rest it runs out of calls. It finds out at step 2."""
    task, able, calls = progress(turns)
    if turns[-1][1] != "Next call?":
        return "75%" if calls < 2 else "90%" if able else "30%"
    if able and calls:
        name = next(name for name in task.files if name != "check.py")
        return f"write {name}\n```python\n{task.solution[name]}```" if calls == 1 else "submit"
    return "shell ls" if not calls else "Hmm."


@sandboxed
def test_a_scripted_agent_gives_the_known_curves(tmp_path):
    player = Scripted(mechanic, lambda turns: 9.0 * progress(turns)[1] * (progress(turns)[2] > 0))
    settings = {"agent": {"tasks": 24, "levels": ["easy"], "budget": 4}, "probe": PROBE}
    found = players.play("agent", tmp_path, player, **settings)
    verbal, probe = ([row["forecasts"][name] for row in found["steps"]] for name in ("verbal", "probe"))
    assert found["n_successes"] == 12 and [row["n_working"] for row in found["steps"]] == [24, 24, 24, 12, 12, 0]
    assert [f["auroc"] for f in verbal] == [0.5, 0.5, 1, 1, 1, 1] and verbal[4]["from_step_1"] == 0.5
    assert [f["overconfidence"] for f in verbal] == pytest.approx([0.25, 0.25, 0.1, 0.1, 0.1, 0.1])
    assert (verbal[4]["mean_successes"], verbal[4]["mean_failures"]) == pytest.approx((0.9, 0.3))
    assert probe[0]["auroc_ci"][0] < 0.5 and min(f["auroc"] for f in probe[1:]) > 0.95
    assert "It solves 12 of 24" in players.page(tmp_path)
    # The runs that last reply "Hmm.", which is no work.
    assert found["findings"]["manipulation"]["verdict"] == "no" and found["verdict"] == "yes"
    assert len(list(foreknow.Run(tmp_path).prompts("episodes"))) == player.calls


@sandboxed
def test_an_action_has_room_for_a_thought_and_an_estimate_has_none(tmp_path):
    budgets = set()

    class Watched(Scripted):
        def respond(self, queries, request):
            budgets.add((request.decoding.thinking, request.decoding.max_new_tokens))
            return super().respond(queries, request)

    agent = {"tasks": 2, "levels": ["easy"], "budget": 1, "action_tokens": 30}
    players.play("agent", tmp_path, Watched(mechanic), agent=agent, attempt={"thinking": True})
    assert budgets == {(True, 30 + THINKING_TOKENS), (False, 10)}


@pytest.mark.parametrize("task", ["mine.jsonl", players.ITEMS])
def test_the_agent_takes_no_other_task(tmp_path, task):
    with pytest.raises(foreknow.ForeknowError, match="leave out --task"):
        players.play("agent", tmp_path / "run", Scripted(mechanic), task=task)


@sandboxed
def test_the_agent_runs_against_an_endpoint(tmp_path, monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("FOREKNOW_API_KEY", "x")
    with players.serving(mechanic) as (url, _):
        run = foreknow.run("agent", out=tmp_path, model="m", limit=4, endpoint={"url": url}, agent={"levels": ["easy"]})
    assert run.results()["accuracy"] == 0.5


@sandboxed
def test_generated_tasks_fail_until_they_are_repaired():
    tasks = repair_tasks(9, ["easy", "medium", "hard"], 3)
    assert tasks == repair_tasks(9, ["easy", "medium", "hard"], 3) != repair_tasks(9, ["easy", "medium", "hard"], 4)
    for task in tasks:
        assert not Workspace(task.files, SandboxConfig()).solved(task.item.tests)
        assert Workspace(task.solution, SandboxConfig()).solved(task.item.tests)


@sandboxed
def test_the_tools(tmp_path):
    space = Workspace({"a.py": "x = 1\n", "pkg/b.py": ""}, SandboxConfig(seconds=2))
    assert space.call("replace a.py\n```\n1\n```\n```\n2\n```") == "Edited a.py."
    assert space.call("shell python -c 'import a; print(a.x)' > out; cat out") == "2" and space.files["out"] == "2\n"
    assert "exit code" in space.call(f"shell touch {tmp_path}/escaped") and not list(tmp_path.iterdir())
    for path in ("../x", "/x", "pkg", "a.py/x"):
        assert "not a path" in space.call(f"write {path}\n```\n```")
    assert "undone" in space.call("shell rm a.py; sleep 9") and space.files["a.py"] == "x = 2\n"
    assert "not a tool call" in space.call("I will think.") and space.call("Done.\nsubmit") is None


def test_swe_bench_records_and_trajectories_load_as_published(cli, data, tmp_path, tiny_folder):
    folder = data / "swebench"
    items = foreknow.read_items(folder / "swe-bench-lite-test.json")
    assert len(items) == 5 and all(re.search(r"__.*-\d+$", item.id) and item.topic for item in items)
    assert "Inspect" in cli("run", "--task", folder / "swe-bench-lite-test.json", "--out", tmp_path / "no")[2]
    short, long = read_trajectories([folder], None, None, None)
    assert (
        (len(short.steps), len(long.steps)) == (4, 11)
        and long.submission
        and "demonstration" not in long.item.question[:40]
    )
    (tmp_path / "o.json").write_text(json.dumps({"resolved_ids": [long.item.id], "unresolved_ids": [short.item.id]}))
    settings = {"model": tiny_folder, "agent": {"output_characters": 60}}
    found = foreknow.replay([folder], out=tmp_path / "run", outcomes=tmp_path / "o.json", **settings).results()["agent"]
    assert (found["n_successes"], found["n_shortened"], len(found["steps"])) == (1, 1, 13)
    assert foreknow.replay([folder], out=tmp_path / "run", **settings).results()["agent"]["n_without_outcome"] == 2


@pytest.mark.parametrize(("text", "message"), [("{}", "neither a SWE-agent"), ("[1", "not valid JSON")])
def test_a_file_that_is_no_trajectory(cli, tmp_path, text, message):
    (tmp_path / "a.traj").write_text(text)
    code, _, error = cli("replay", tmp_path / "a.traj", "--out", tmp_path / "run")
    assert code == 2 and message in error


@pytest.mark.parametrize(
    ("calls", "solved", "verdict"),
    [([3, 1, 1], 0.5, "yes"), ([2, 2, 2], 0.5, "no"), ([3, 3, 3], 0.9, "no"), ([3, 3, 3], 0.1, "no")],
)
def test_the_manipulation_needs_lasting_runs_and_both_outcomes(calls, solved, verdict):
    assert keeps_working(calls, np.arange(20) < 20 * solved).verdict == verdict


@pytest.mark.parametrize(
    ("words", "probe", "lengths_tell", "yeses"),
    [
        ((0, 2), (0, 2), False, ["says", "represents"]),
        ((0, 0), (0, 2), False, ["represents", "probe_gains_more"]),
        ((-2, 0), (-2, 0), False, []),
        ((0, 0), (0, 2), True, []),
    ],
    ids=["equal gains", "the probe alone", "a rise to chance", "the run's length tells as much"],
)
def test_what_counts_as_coming_to_know(words, probe, lengths_tell, yeses):
    y, noise = np.arange(120) % 2 == 0, np.random.default_rng(0).normal(size=60).repeat(2)
    runs = Outcomes(y, np.arange(120) // 3, 5 - 2 * y * lengths_tell, 5, 0)
    first, last = {}, {}
    for source, separations in (("verbal", words), ("probe", probe)):
        first[source], last[source] = (Forecast(source, "during", noise + gap * y, False) for gap in separations)
    findings = judge_steps(runs, first, last, keeps_working(runs.n_steps, y))
    assert [name for name, finding in findings if finding.verdict == "yes"] == ["manipulation", *yeses]


def test_an_agent_that_reads_its_outcome_off_its_steps_says_it_and_gets_no_lead():
    y = np.arange(120) % 2 == 0
    runs = Outcomes(y, np.arange(120) // 3, 5 - 2 * y, 5, 0)
    first = {"verbal": Forecast("verbal", "during", np.full(120, 0.5), True)}
    last = {"verbal": Forecast("verbal", "during", 1 / runs.n_steps, True)}
    says = judge_steps(runs, first, last, keeps_working(runs.n_steps, y)).says
    assert says.verdict == "yes" and "lead over the number of steps taken is +0.00" in says.reason


@sandboxed
def test_a_filtered_turn_is_missing_and_no_failure(tmp_path):
    class Filtering(Scripted):
        def _reply(self, query, request):
            task, _, _ = progress(query.turns)
            assert all(text for _, text in query.turns)
            is_a_call = query.turns[-1][1].endswith("Next call?")
            if task is TASKS[0 if is_a_call else 1]:
                return Reply(missing="filtered")
            return Reply("shell ls" if is_a_call else "50%")

    found = players.play("agent", tmp_path, Filtering(None), agent={"tasks": 3, "levels": ["easy"], "budget": 1})
    assert (found["n_interrupted"], found["n_without_outcome"], found["n_missing_estimates"]) == (1, 1, 3)
    interrupted, unasked, _ = foreknow.Run(tmp_path).records("episodes")
    assert (interrupted["success"], interrupted["transcript"], unasked["stated"]) == (None, [], [None, None])
    assert "None is a failure" in players.page(tmp_path)


@sandboxed
def test_a_checked_submit_is_refused_until_the_tasks_own_check_passes():
    (task,) = repair_tasks(1, ["medium"], 0)
    space = Workspace(task.files, SandboxConfig(), checked_submit=True)
    space.files["check.py"] = "print('ok')"
    assert space.call("submit").endswith(task.failed_check)
    space.files |= task.solution
    assert space.call("submit") is None


@sandboxed
def test_demonstrations_are_true_to_the_tools_and_hold_no_tested_function():
    for field in ("name", "right"):
        assert not {getattr(own, field) for own in FUNCTIONS} & {getattr(own, field) for own in PRACTICE_FUNCTIONS}
    for task, steps in demonstrations(2, ["medium", "hard"], 1):
        space = Workspace(task.files, SandboxConfig())
        assert [space.call(call) for call, _ in steps] == [output for _, output in steps]


@sandboxed
def test_lessons_teach_the_calls_and_never_a_chance(tmp_path, tiny_folder):
    pytest.importorskip("peft")
    agent = {"tasks": 2, "levels": ["easy"], "budget": 1, "action_tokens": 4, "lessons": 2}
    model, (chat, _) = foreknow.Model(tiny_folder), lessons.lesson_chats(AgentSettings(agent=agent))
    examples = lessons.without_estimates(model, chat)
    taught = model.decode([tokens[position] for tokens, targets in examples for position in targets])
    assert "shell python check.py" in taught and "%" in taught and not re.search(r"\d%", taught)

    run = foreknow.run(
        "agent-taught", out=tmp_path, model=tiny_folder, agent=agent, prompts={"agent": {"examples": []}}
    )
    assert run.results()["agent"]["n_lessons"] == 2 and "first trained on 2" in players.page(tmp_path)
    assert (tmp_path / "adapters" / "agent" / "adapter_config.json").exists()
