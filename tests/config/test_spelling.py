import pytest

from foreknow.config import Given, Settings
from foreknow.config.sources import assignment

TEXTS = ["12:30", "1.10", "007", "0x1F", "1_000", "1e3", "+1", ".5", "No", "yes", "off", "true", "True", "null", "~"]
TEXTS += ["2024-01-02", "2024-13-45", "=", ".inf", "42", "0.5"]


def from_yaml(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    return Given.from_file(tmp_path / "a.yaml", "a.yaml").checked(Settings)


def from_set(*texts):
    return Given().overridden(dict(map(assignment, texts))).checked(Settings)


@pytest.mark.parametrize("text", TEXTS)
def test_text_stays_text(tmp_path, text):
    written = from_yaml(tmp_path, f"prompts:\n  short:\n    examples:\n      - question: Q\n        reply: {text}\n")
    assigned = from_set(f"prompts.short.examples=[{{question: Q, reply: {text}}}]")
    for settings in (written, assigned):
        reply = settings.prompt("short").examples[0]["reply"]
        assert reply == text and type(reply) is str


@pytest.mark.parametrize("text", ["true", "1.10", "[INST]", "[1, 2]", "{a: b}"])
def test_a_prompt_from_set_stays_text(text):
    assert from_set(f"prompts.short.instruction={text}").prompt("short").instruction == text


def test_other_settings_get_the_meaning(tmp_path):
    settings = from_yaml(
        tmp_path,
        "seed: 010\nlimit: null\njudge: ~\nrevision: 1.10\nattempt: {temperature: 0.70, thinking: yes}\n"
        "endpoint: {extra: {top_p: 0.90, echo: False, stop: [null]}}",
    )
    assert (settings.seed, settings.limit, settings.judge, settings.revision) == (10, None, None, "1.10")
    assert (settings.attempt.temperature, settings.attempt.thinking) == (0.7, True)
    assert settings.endpoint.extra == {"top_p": 0.9, "echo": False, "stop": [None]}
    assert from_set("endpoint.extra.top_p=0.90").endpoint.extra == {"top_p": 0.9}
