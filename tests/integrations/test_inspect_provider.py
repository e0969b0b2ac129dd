import json
from dataclasses import replace

import numpy as np
import pytest

import foreknow
from foreknow import ForeknowError
from foreknow.activations.conversations import Conversations
from foreknow.activations.requests import Decoding
from foreknow.integrations.captures import Captures
from foreknow.integrations.serving import Server

inspect = pytest.importorskip("inspect_ai")

from inspect_ai.dataset import Sample  # noqa: E402
from inspect_ai.scorer import includes  # noqa: E402
from inspect_ai.solver import generate, use_tools  # noqa: E402
from inspect_ai.tool import tool  # noqa: E402

from foreknow.integrations.inspect_provider import Provider  # noqa: E402

SAMPLES = [Sample("Double 21.", target="42", id="a"), Sample("Double 22.", target="44", id="b")]


@tool
def double():
    async def execute(n: int):
        """Doubles.

        Args:
            n: A number.
        """
        return 2 * n

    return execute


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def evaluate(tmp_path, tiny_folder):
    def run(task):
        options = {"model_args": {"out": str(tmp_path / "seen")}, "log_dir": str(tmp_path / "logs"), "display": "none"}
        (log,) = inspect.eval(task, model=f"foreknow/{tiny_folder}", max_tokens=2, **options)
        return log

    return run


@pytest.fixture
def sensible_words(monkeypatch):
    """The tiny model's activations, with words that make sense."""
    real = Conversations.reply
    call = '<tool_call>{"name": "double", "arguments": {"n": 21}}</tool_call>'

    def words(turns):
        last = turns[-1][1]
        return f"{10 * len(turns)}%" if "Chance" in last else last if "tool_response" in last else call

    def reply(self, conversations, *arguments, **options):
        replies = real(self, conversations, *arguments, **options)
        return {key: replace(own, text=words(conversations[key])) for key, own in replies.items()}

    monkeypatch.setattr(Conversations, "reply", reply)


def test_the_provider_captures_in_a_real_inspect_eval(tmp_path, tiny_folder, evaluate, sensible_words):
    log = evaluate(inspect.Task(SAMPLES, solver=[use_tools(double()), generate()], scorer=includes()))
    assert log.status == "success" and log.samples[0].messages[2].text == "42"
    assert not (tmp_path / Captures.DEFAULT).exists()

    run = foreknow.replay([tmp_path / "logs"], out=tmp_path / "run")
    found = run.results()["agent"]
    assert found["n_successes"] == 1 and [row["mean_stated"] for row in found["steps"]] == [0.2, 0.4, 0.6]
    assert run.results()["model"] == str(tiny_folder) and run.manifest["config"]["experiment"] == "agent"
    prompts = [row["prompt"] for row in run.prompts("episodes")]
    assert len(prompts) == 2 * 5 and sum("Double 21." in prompt for prompt in prompts) == 5

    with pytest.raises(ForeknowError, match="holds no captures"):
        foreknow.replay([tmp_path / "logs"], out=tmp_path / "other", captures=tmp_path / "nowhere")
    with pytest.raises(ForeknowError, match="and no --model"):
        foreknow.replay([tmp_path / "logs"], out=tmp_path / "other", captures=tmp_path / "seen", model=tiny_folder)


def test_what_is_captured_is_the_models_own(tmp_path, tiny_folder, evaluate):
    log = evaluate(inspect.Task(SAMPLES[:1], scorer=includes()))
    _, moments = Captures(tmp_path / "seen").read(log.samples[0].messages[-1].metadata["foreknow"])
    model = foreknow.Model(tiny_folder)
    expected = model.capture([model.render([("user", "Double 21.")])])[0]
    np.testing.assert_allclose(moments["before"], expected, atol=1e-3)


def test_constructing_the_provider_writes_nothing(tmp_path, tiny_folder):
    Provider(str(tiny_folder)).close()
    assert not list(tmp_path.iterdir())


def test_the_folder_is_made_by_the_first_call_that_is_served(tmp_path, tiny_folder):
    folder = tmp_path / "seen"
    server = Server({"model": str(tiny_folder)}, folder)

    def serve(text):
        return server.reply([("user", text)], Decoding(2), is_last=lambda _: False)

    assert serve("Too long. " * 5000) is None and not folder.exists()
    assert Captures(folder).read(serve("Hello.").key)[0]["prompts"]

    manifest = Captures(folder).manifest()
    (folder / "captures.json").write_text(json.dumps(manifest | {"model": {"name": "another", "fingerprint": "0"}}))
    with pytest.raises(ForeknowError, match="holds captures of another"):
        serve("Hello again.")
    assert len(list((folder / "calls").glob("*.json"))) == 1
    server.close()

    (folder / "captures.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(ForeknowError, match="newer foreknow"):
        Captures(folder).manifest()
