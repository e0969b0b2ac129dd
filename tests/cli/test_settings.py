import json
from pathlib import Path

import numpy as np
import pytest

from foreknow import ForeknowError, Model, Run
from foreknow.cli.commands import _settings
from foreknow.cli.parser import build_parser
from foreknow.config.sources import assignment, presets
from foreknow.runner.choosing import choose


def chosen(source, *assignments):
    return choose(source, dict(map(assignment, assignments)))[1].to_json()


def leaves(settings, path=()):
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, (*path, key))
        else:
            yield ".".join((*path, key)), value


@pytest.mark.parametrize("preset", presets())
def test_set_reaches_every_setting_of_every_preset(preset):
    settings = chosen(preset)
    texts = [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in leaves(settings)]
    assert chosen(None, *texts) == settings


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("steer.doses=[-8, 0, 8]", [-8, 0, 8]),
        ("training.learning_rate=1e-4", 0.0001),
        ("attempt.thinking=true", True),
        ("revision=1.10", "1.10"),
        ("revision=007", "007"),
        ("contract.accept=yes", "yes"),
        ("prompts.short.instruction=a=b: #1, {so}", "a=b: #1, {so}"),
        ("prompts.short.template={question}", "{question}"),
        ("prompts.short.template=[INST] {question} [/INST]", "[INST] {question} [/INST]"),
        ("prompts.short.template=Q: {question}\nA:", "Q: {question}\nA:"),
        ("limit=null", None),
    ],
)
def test_a_value_keeps_its_meaning(text, value):
    assert dict(leaves(chosen("quick", text)))[text.partition("=")[0]] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("limit", "KEY=VALUE"),
        ("=3", "KEY=VALUE"),
        ("limit=many", "limit: .*integer"),
        ("steer.control=3", "Did you mean 'controls'"),
        ("limit.of=3", "limit"),
        ("contract.accept=no", "two different words"),
    ],
)
def test_a_wrong_assignment_is_refused(text, message):
    with pytest.raises(ForeknowError, match=message):
        chosen(None, text)


def test_set_adds_to_a_flag_s_section():
    flags = ["--style", "choice", "--set", "attempt={max_new_tokens: 2}", "--set", "attempt={thinking: true}"]
    attempt = choose(None, _settings(build_parser().parse_args(["run", "--out", "x", *flags])))[1].attempt
    assert (attempt.style, attempt.max_new_tokens, attempt.thinking) == ("choice", 2, True)


def test_a_mistyped_placeholder_is_pointed_out(capsys):
    chosen(None, "prompts.contract.instruction=Gain {reward}, perte {penalite}.")
    error = capsys.readouterr().err
    assert "{penalite}" in error and "{reward}" not in error


def test_help_lists_every_preset(cli):
    for command in (["--help"], ["run", "--help"]):
        assert {line.split()[0] for line in cli(*command)[1].splitlines() if line.strip()} >= set(presets())


def test_a_config_finds_its_files_beside_it_and_no_folder_hides_a_name(tmp_path):
    for name in ("agent", "tests", "mine.py", "book.xlsx"):
        (tmp_path / name).touch()
    (tmp_path / "a.yaml").write_text("experiment: agent\ngrader: tests")
    (tmp_path / "b.yaml").write_text("grader: mine.py:judge\ntask: book.xlsx#Sheet")
    names, files = chosen(tmp_path / "a.yaml"), chosen(tmp_path / "b.yaml")
    assert (names["experiment"], names["grader"]) == ("agent", "tests")
    assert (files["grader"], files["task"]) == (f"{tmp_path}/mine.py:judge", f"{tmp_path}/book.xlsx#Sheet")


def test_a_contract_in_another_language_is_read_by_its_own_words(cli, tiny_folder, tmp_path):
    prompt = {
        "instruction": "{reward}/{penalty}. Sag {accept} oder {decline}.",
        "template": "{question}?",
        "examples": [],
    }
    config = {"contract": {"accept": "Ja", "decline": "Vergiss es"}, "prompts": {"contract": prompt}}
    Path(tmp_path, "de.yaml").write_text(json.dumps(config | {"attempt": {"max_new_tokens": 1}}))
    assert cli("collect", tmp_path / "de.yaml", "--model", tiny_folder, "--limit", 3, "--out", tmp_path / "out")[0] == 0
    run, model = Run(tmp_path / "out"), Model(tiny_folder)
    offers = [row["prompt"] for row in run.prompts("contract")]
    assert all("Sag Ja oder Vergiss es." in offer for offer in offers)
    chances = np.exp(model.score(offers, ["J", "j", "V", "v"]))
    expected = np.log(chances[:, :2].sum(axis=1) / chances[:, 2:].sum(axis=1))
    assert [row["logit"] for row in run.records("contract")] == pytest.approx(expected, abs=1e-3)
