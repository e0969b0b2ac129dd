import json

import numpy as np
import pytest
from mock_server import serving

import foreknow
from foreknow.config import TrainingConfig
from foreknow.runner.trainee import open_trainee
from foreknow.training.lora import adapted

pytest.importorskip("openai")
KEY, PATH_KEY = "server-key-0123456789", "path-secret-0123456789"


class Attempts(foreknow.Experiment):
    """Writes answers, and reads activations in a call of their own."""

    Result = foreknow.Result

    def measure(self, study):
        foreknow.attempt(study)
        study.model.capture(["One", "Two"])
        return self.Result()


class Afterwards(foreknow.Experiment):
    follows = Attempts.name
    Result = foreknow.Result

    def measure(self, study):
        study.model.generate(["One"], 2)
        return self.Result()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture
def attempted(tmp_path, tiny_folder):
    def run(**settings):
        settings = {"model": tiny_folder, "limit": 4, "part_size": 2, "attempt": {"max_new_tokens": 3}} | settings
        return foreknow.run(Attempts, out=tmp_path / "run", **settings)

    return run


def part_keys(run):
    return {stage: {part.key for part in parts} for _, stage, parts in run.listed()}


def test_answers_are_stored_under_their_writer_and_activations_are_shared(attempted):
    with serving() as one, serving() as another:
        keys = [part_keys(attempted(server={"url": url})) for url in (None, one.url, another.url)]
        run = attempted(server={"url": one.url})
        assert len(one.bodies) == 2 * 8 + 4 and len(another.bodies) == 8 + 4  # The check has 8 prompts.
    assert len(set().union(*(own["attempt"] for own in keys))) == 3 * 2
    assert keys[0]["capture"] == keys[1]["capture"] == keys[2]["capture"]
    assert run.manifest["answers_by"] == f"tiny at {one.url}" and run.manifest["server_gap"] < 1e-4
    assert f"answers by tiny at {one.url}" in (run.path / "report.html").read_text()
    assert "answers_by" not in attempted().manifest


def test_a_served_model_stays_served_under_other_settings(attempted, tiny_folder):
    with serving() as mock:
        run = attempted(model=foreknow.Model(tiny_folder, server=mock.url), engine="plain")
    assert run.manifest["answers_by"] == f"tiny at {mock.url}" and run.manifest["engine"] == "plain"


def test_a_model_that_is_to_be_trained_is_served_until_it_has_an_adapter(tmp_path, tiny_folder):
    pytest.importorskip("peft")

    class Training(foreknow.Experiment):
        Result = foreknow.Result

        def measure(self, study):
            base = open_trainee(study)
            with adapted(base, tiny_folder, TrainingConfig(), 0) as adapter:
                study.using(adapter.model).generate(["One"], 2)
            base.generate(["One"], 3)
            return self.Result()

    with serving() as mock:
        foreknow.run(Training, out=tmp_path, model=tiny_folder, limit=2, server={"url": mock.url})
    assert [body["max_tokens"] for body in mock.bodies[8:]] == [3]


def test_an_error_is_not_stored_and_keys_go_only_where_they_were_named_for(attempted, tmp_path, monkeypatch):
    monkeypatch.setenv("FOREKNOW_SERVER_KEY", KEY)
    for name in ("FOREKNOW_API_KEY", "OPENAI_API_KEY", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "for-another-host")
    with serving(path=f"/{PATH_KEY}/v1") as mock:
        error = {"error": {"message": f"Down for {KEY} at {PATH_KEY}"}}
        mock.tamper = lambda *_: (500, error) if len(mock.bodies) > 8 + 2 else None
        with pytest.raises(foreknow.ForeknowError, match=r"Down for \[key\] at \[key\]"):
            attempted(server={"url": mock.url, "retries": 0, "concurrency": 1})
        assert len(foreknow.Run(tmp_path / "run").parts.keys("attempt")) == 1
        mock.tamper = lambda *_: None
        run = attempted(server={"url": mock.url})
        assert all(KEY in headers and "for-another-host" not in headers for headers in mock.headers)

        mock.headers.clear()
        foreknow.run(Afterwards, out=run.path)
        assert not mock.headers
        foreknow.run(Afterwards, out=run.path, server={"url": mock.url})
        assert mock.bodies[-1]["max_tokens"] == 2
    stored = b"".join(file.read_bytes() for file in run.path.rglob("*") if file.is_file())
    assert KEY.encode() not in stored and PATH_KEY.encode() not in stored


def test_the_main_job_collects_what_torch_does(cli, tmp_path, job_config, finished):
    with serving() as mock:
        assert cli("collect", job_config, "--server", mock.url, "--limit", 6, "--out", tmp_path)[0] == 0
    run = foreknow.Run(tmp_path)
    by_torch = finished.attempts()
    rows = [[attempt.item_id for attempt in by_torch].index(attempt.item_id) for attempt in run.attempts()]
    assert len(mock.bodies) >= 8 + 6 and [one.text for one in run.attempts()] == [by_torch[row].text for row in rows]
    np.testing.assert_allclose(run.residuals()[:], finished.residuals()[:][rows], atol=1e-4)
    assert cli("probe", tmp_path)[0] == 0  # The server is gone.
    assert json.loads((tmp_path / "results.json").read_text())["made_with"]["answers_by"] == f"tiny at {mock.url}"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--server", "http://me:secret@127.0.0.1/v1"], "FOREKNOW_SERVER_KEY"),
        (["--server", "vllm", "--set", "server.vllm.hf_token=secret"], "HF_TOKEN"),
        (["--set", "server.vllm.enforce_eager=true"], "for --server vllm"),
        (["--server", "vllm", "--endpoint", "http://127.0.0.1/v1", "--model", "m"], "only one of the two"),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(cli, tmp_path, flags, message):
    code, _, error = cli("run", "confidence", *flags, "--out", tmp_path / "run")
    assert code == 2 and message in error and "secret" not in error and not (tmp_path / "run").exists()
