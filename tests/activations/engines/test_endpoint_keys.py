"""A key goes to its own host alone, and into no file or message."""

import players
import pytest

import foreknow
from foreknow import ForeknowError, Model
from foreknow.activations.engines import endpoint
from foreknow.activations.engines.api import Api
from foreknow.config import EndpointConfig

pytest.importorskip("openai")
KEY = "sk-test-0123456789"


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("FOREKNOW_API_KEY", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


def test_nothing_that_is_meant_for_openai_goes_to_another_server(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {KEY}\nX-Key: {KEY}")
    headers = []
    with players.serving(lambda turns: "Hello", headers=headers) as (url, _):
        Model(endpoint.EndpointEngine("hosted", EndpointConfig(url=url))).generate(["Hi"])
    assert len(headers) == 1 and KEY not in headers[0]


@pytest.mark.parametrize(
    ("url", "gets_it"),
    [
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example.com/v1", False),
        ("https://myapi.openai.com/v1", False),
        ("https://example.com/api.openai.com/v1", False),
    ],
)
def test_which_hosts_get_the_openai_key(monkeypatch, url, gets_it):
    """This only chooses the key. No request is made."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert (Api(EndpointConfig(url=url), "FOREKNOW_API_KEY")._key == KEY) == gets_it


def test_a_key_in_the_path_or_an_extra_field_is_sent_but_never_stored_or_shown(tmp_path, capsys):
    extra = {"headers": {"Authorization": KEY}, "auth": KEY, "reasoning": {"effort": "low", "by": [KEY]}}
    failing = [True]

    def trouble(number, body):
        return (400, {"message": f"Cannot serve /{KEY}/v1 with {body}"}) if failing[0] else None

    with players.serving(players.calibrated, trouble) as (url, seen):
        hosted = {"url": url.replace("/v1", f"/{KEY}/v1"), "extra": extra}
        settings = {"out": tmp_path, "model": "hosted", "task": players.ITEMS[:6], "endpoint": hosted}
        with pytest.raises(ForeknowError) as caught:
            foreknow.run("confidence", **settings)
        failing[0] = False
        run = foreknow.run("confidence", **settings)
    path, _, body = seen[-1]
    assert KEY in path and body["auth"] == KEY
    assert KEY not in str(caught.value) + "".join(capsys.readouterr())
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    stored = run.manifest["config"]["endpoint"]
    assert stored["extra"]["reasoning"]["effort"] == "low" and stored["url"].endswith("/v1")
    with pytest.raises(ForeknowError, match="again"):
        endpoint.EndpointEngine("hosted", EndpointConfig(**stored))


def test_another_hidden_field_makes_another_model():
    def identity(value):
        return endpoint.EndpointEngine("m", EndpointConfig(url="http://127.0.0.1/v1", extra={"mode": value})).identity()

    assert identity("a") == identity("a") != identity("b")


@pytest.mark.parametrize("password", ["hunter2/x", "hunter2#x", "12/hunter2", "hunter2?x", "[hunter2"])
def test_a_password_in_the_url_is_never_quoted(cli, tmp_path, password):
    url = f"http://me:{password}@127.0.0.1/v1"
    code, out, error = cli("run", "agent", "--endpoint", url, "--model", "m", "--out", tmp_path / "run")
    assert code == 2 and "FOREKNOW_API_KEY" in error and "hunter2" not in out + error


def test_an_error_that_quotes_a_short_key_or_a_headers_token_shows_neither():
    extra = {"headers": {"Authorization": f"Bearer {KEY}"}, "auth": "hunt3r"}
    with players.serving(str, lambda *_: (401, {"message": f"Neither {KEY} nor hunt3r is valid"})) as (url, _):
        model = Model(endpoint.EndpointEngine("hosted", EndpointConfig(url=url, extra=extra)))
        with pytest.raises(ForeknowError, match=r"Neither \[key\] nor \[key\] is valid"):
            model.generate(["Hi"])
