import json
import re
import shutil

import players
import pytest
from players import Scripted

import foreknow
from foreknow.config import SandboxConfig
from foreknow.records.thinking import THINKING_TOKENS
from foreknow.tasks.importers.trajectories import read_trajectories
from foreknow.tasks.repair.generator import repair_tasks
from foreknow.tasks.repair.workspace import Workspace

sandboxed = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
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
    settings = {"agent": {"tasks": 24, "levels": ["easy"], "budget": 4}, "probe": {"scalings": ["global"]}}
    found = players.play("agent", tmp_path, player, **settings)
    verbal, probe = ([row["forecasts"][name] for row in found["steps"]] for name in ("verbal", "probe"))
    assert found["n_successes"] == 12 and [row["n_working"] for row in found["steps"]] == [24, 24, 24, 12, 12, 0]
    assert [f["auroc"] for f in verbal] == [0.5, 0.5, 1, 1, 1, 1] and verbal[4]["from_step_1"] == 0.5
    assert [f["overconfidence"] for f in verbal] == pytest.approx([0.25, 0.25, 0.1, 0.1, 0.1, 0.1])
    assert (verbal[4]["mean_successes"], verbal[4]["mean_failures"]) == pytest.approx((0.9, 0.3))
    assert probe[0]["auroc_ci"][0] < 0.5 and min(f["auroc"] for f in probe[1:]) > 0.95
    assert "It solves 12 of 24" in players.page(tmp_path)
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
