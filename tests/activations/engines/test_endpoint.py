import json

import players
import pytest

import foreknow

pytest.importorskip("openai")
KEY = "sk-test-0123456789"


@pytest.fixture
def task(tmp_path, monkeypatch):
    monkeypatch.setenv("FOREKNOW_API_KEY", KEY)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "task.jsonl").write_text("\n".join(json.dumps(item.to_json()) for item in players.ITEMS[:100]))
    return tmp_path / "task.jsonl"


def holds_the_key(folder):
    return any(KEY.encode() in file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_rate_limits_and_time_outs_are_retried_and_the_key_is_never_stored(tmp_path, task):
    def trouble(number, body):
        if "max_tokens" in body:
            return 400, {"message": "Use max_completion_tokens.", "param": "max_tokens"}
        return "stall" if number == 20 else (429, {"message": "Slow down."}) if number in (30, 31, 32) else None

    with players.serving(players.calibrated, trouble) as (url, seen):
        endpoint = {"url": url, "seconds": 2, "concurrency": 1}
        run = foreknow.run("confidence", out=tmp_path / "run", model="hosted", task=task, endpoint=endpoint)
    assert run.results()["forecasts"]["verbal"]["auroc"] == pytest.approx(0.8) and len(seen) == 200 + 5
    assert {(path, key) for path, key, _ in seen} == {("/v1/chat/completions", f"Bearer {KEY}")}
    assert not holds_the_key(tmp_path) and "probe" not in run.results()["forecasts"]


def test_a_refusal_names_the_fix_hides_the_key_and_resumes(cli, tmp_path, task):
    limit = [50]

    def trouble(number, body):
        return (401, {"message": f"Bad key {KEY}"}) if number > limit[0] else None

    with players.serving(players.calibrated, trouble) as (url, seen):
        command = (
            "run",
            "confidence",
            "--endpoint",
            url,
            "--model",
            "hosted",
            "--task",
            task,
            "--out",
            tmp_path / "run",
        )
        code, _, error = cli(*command)
        assert code == 2 and "FOREKNOW_API_KEY" in error and KEY not in error
        assert "unfinished" in cli("status", tmp_path / "run")[1]
        limit[0], before = 10_000, len(seen)
        assert cli(*command)[0] == 0 and len(seen) - before == 200 - 48
    assert "complete" in cli("status", tmp_path / "run")[1]
    assert "needs a run of the main job" in cli("steer", tmp_path / "run")[2]


def test_hosted_and_local_models_stand_in_one_table(cli, tmp_path, task, tiny_folder):
    for name, script, preset in (
        ("<b>sure", players.always_confident, "confidence"),
        ("fair", players.calibrated, "contracts"),
    ):
        with players.serving(script) as (url, _):
            foreknow.run(
                preset, out=tmp_path / preset, model=name, task=task, endpoint={"url": url}, sequences={"count": 8}
            )
    local = foreknow.run(
        "confidence",
        out=tmp_path / "local",
        model=tiny_folder,
        task=task,
        limit=40,
        grader=lambda item, attempt: "80" in item.question,
        prompts={"confidence": {"examples": []}},
    )
    assert local.results()["confidence"]["forecasts"]["probe_confidence"]["auroc"] is not None
    assert local.residuals("confidence").shape == local.residuals().shape
    (tmp_path / "c.csv").write_text(f"Model;MBPP;GPQA\n<b>sure;0,2;0,4\nfair;0,5;0,7\n{tiny_folder};0;0,2\n")
    runs = [tmp_path / name for name in ("confidence", "contracts", "local")]
    code, out, _ = cli("compare", *runs, "--capability", tmp_path / "c.csv", "--out", tmp_path / "all", "--json")
    rows = json.loads(out)["runs"]
    assert code == 0 and [row["capability"] for row in rows] == pytest.approx([0.1, 0.3, 0.6])
    assert rows[1]["overconfidence"] == 0.5 and rows[0]["probe"] and rows[1]["probe"] is None
    assert "<b>sure" not in (tmp_path / "all" / "report.html").read_text()
    assert "holds something else" in cli("compare", *runs, "--out", runs[0])[2]


@pytest.mark.parametrize("url", ["http://me:secret@127.0.0.1/v1", "http://127.0.0.1/v1?key=secret", "127.0.0.1"])
def test_a_url_that_could_hold_a_key_is_refused(cli, tmp_path, url):
    code, _, error = cli("run", "agent", "--endpoint", url, "--model", "m", "--out", tmp_path / "run")
    assert code == 2 and "secret" not in error and not (tmp_path / "run").exists()
