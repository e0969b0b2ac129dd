"""Every name, argument, flag and config key of the first release."""

import json
import subprocess
import sys
from functools import reduce
from inspect import signature
from pathlib import Path

import pytest

import foreknow
from foreknow.cli.parser import build_parser
from foreknow.runner.choosing import choose

RELEASED = json.loads((Path(__file__).parent / "interface-1.json").read_text())


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_a_released_call_still_binds(name):
    """Old parameters keep their kind and default, and their place if they have one. New ones are optional."""
    found = reduce(getattr, name.split("."), foreknow)
    now = [[p.name, p.kind.name, repr(p.default)] for p in signature(found).parameters.values()]
    released = RELEASED["signatures"][name]
    positional = [parameter for parameter in released if "POSITIONAL" in parameter[1]]
    assert now[: len(positional)] == positional
    assert [parameter for parameter in released if parameter not in now] == []
    assert all("_empty" not in parameter[2] for parameter in now if parameter not in released)


def test_the_packages_that_the_manual_uses_come_with_a_plain_import():
    script = "import foreknow; foreknow.metrics.auroc, foreknow.probes.sweep, foreknow.activations.capture"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_released_command_keeps_its_flags(command):
    parser = build_parser()._subparsers._group_actions[0].choices[command]
    now = [[action.option_strings, action.nargs, action.required] for action in parser._actions]
    released = RELEASED["flags"][command]
    assert [flag for flag in now if not flag[0]] == [flag for flag in released if not flag[0]]
    for names, nargs, required in released:  # A flag that was required may have become optional.
        assert [names, nargs, required] in now or [names, nargs, False] in now
    assert all(flag in released for flag in now if flag[2])


def released_keys(now, released):
    if not isinstance(released, dict):
        return now
    return {key: released_keys(now[key], value) for key, value in released.items()}


@pytest.mark.parametrize("preset", RELEASED["presets"])
def test_every_experiment_takes_every_released_key_with_its_default(preset):
    experiment = choose(preset, {})[1].experiment
    released = RELEASED["config"] | {"experiment": experiment}
    assert released_keys(choose({"experiment": experiment}, {})[1].to_json(), released) == released
    prompts = {name: {"instruction": "Go."} for name in RELEASED["prompts"]}
    assert set(choose(released, {"prompts": prompts})[1].prompts) == set(prompts)
