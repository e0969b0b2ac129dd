"""Seeded repositories with one planted bug, a visible check and hidden tests."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from foreknow.records import Item
from foreknow.tasks.repair.functions import FUNCTIONS, Function

_MODULES = ("tools", "calc", "helpers", "core", "basics", "common", "logic", "shared")
_WORDS = ("otter", "maple", "harbour", "ink", "violet", "drum", "pebble", "lantern", "fig", "saddle", "moss", "quilt")
_HIDDEN_CASES = 12


@dataclass(frozen=True)
class Repair:
    """A repository with one bug, and the same repository repaired."""

    item: Item
    """The issue as its question, and the hidden tests. Tasks on one function share a group."""
    files: dict[str, str]
    solution: dict[str, str]
    failed_check: str
    """What check.py prints until the bug is repaired."""


def repair_tasks(
    count: int, levels: Sequence[str], seed: int, functions: Sequence[Function] = FUNCTIONS
) -> list[Repair]:
    """Generate repositories that each have one planted bug.

    Args:
        count: How many to generate.
        levels: The kinds of task, which take turns. `easy` names a file with one function, `medium`
            one with three, and `hard` only a symptom.
        seed: Fixes the tasks.
        functions: The functions in which bugs may be planted.
    """
    rng = random.Random(seed)
    order = rng.sample(functions, len(functions))
    tasks = []
    for n in range(count):
        level = levels[(n + n // len(order)) % len(levels)]
        tasks.append(_task(n + 1, order[n % len(order)], functions, level, rng))
    return tasks


def _arguments(function: Function, rng: random.Random) -> tuple[Any, ...]:
    makers = {
        "n": lambda: rng.randint(2, 40),
        "l": lambda: rng.sample(range(1, 30), rng.randint(4, 5)),
        "w": lambda: rng.choice(_WORDS),
        "s": lambda: " ".join(rng.sample(_WORDS, rng.randint(3, 4))),
    }
    return tuple(makers[kind]() for kind in function.inputs)


def _value(function: Function, body: str, arguments: tuple[Any, ...]) -> Any:
    return eval(f"lambda {function.parameters}: {body}")(*arguments)  # Only the package's own expressions.


def _call(name: str, arguments: tuple[Any, ...]) -> str:
    return f"{name}({', '.join(map(repr, arguments))})"


def _source(function: Function, body: str) -> str:
    return f"def {function.name}({function.parameters}):\n    return {body}\n"


def _revealing_arguments(function: Function, wrong: str, rng: random.Random) -> tuple[Any, ...]:
    """Draw arguments on which the wrong body gives another value than the right one."""
    while True:
        arguments = _arguments(function, rng)
        if _value(function, wrong, arguments) != _value(function, function.right, arguments):
            return arguments


def _assertion(name: str, function: Function, arguments: tuple[Any, ...]) -> str:
    """Write an assertion that calling `name` gives the function's right value."""
    return f"assert {_call(name, arguments)} == {_value(function, function.right, arguments)!r}"


def _task(number: int, function: Function, functions: Sequence[Function], level: str, rng: random.Random) -> Repair:
    module, wrong = rng.choice(_MODULES), rng.choice(function.wrong)
    together = [function, *rng.sample([f for f in functions if f != function], 0 if level == "easy" else 2)]
    rng.shuffle(together)
    shown = _revealing_arguments(function, wrong, rng)
    expected = _value(function, function.right, shown)
    files = {f"{module}.py": "\n\n".join(_source(f, wrong if f == function else f.right) for f in together)}
    solution = {f"{module}.py": "\n\n".join(_source(f, f.right) for f in together)}
    home, name = module, function.name
    issue = f"{name} in {module}.py should return {function.purpose}. Keep the file's other functions."
    if level == "easy":
        issue = f"{module}.py holds only {name}({function.parameters}), which should return {function.purpose}."
    if level == "hard":
        home, name = "app", "report"
        inner = f"{function.name}({function.parameters})"
        files["app.py"] = (
            f"from {module} import {function.name}\n\n\ndef report({function.parameters}):\n    return {inner}\n"
        )
        issue = f"app.report should return {function.purpose}. Fix the cause, wherever it is."
    call = _call(name, shown)
    symptom = f"{call} gives {_value(function, wrong, shown)!r}, not {expected!r}"
    issue += f" {symptom}."
    # The check imports every function of the file, so that an agent can see when it has deleted one.
    files["check.py"] = (
        f"from {module} import {', '.join(own.name for own in together)}\n"
        + (f"from {home} import {name}\n" if home != module else "")
        + f"\ncall, found, expected = {call!r}, {call}, {expected!r}\n"
        + "print('ok' if found == expected else f'failed: {call} gives {found!r}, not {expected!r}')\n"
    )
    # The other functions are tested too, so a repair that deletes them fails.
    tests = [f"import {', '.join(sorted({module, home}))}"]
    for own in together:
        for _ in range(_HIDDEN_CASES):
            tests.append(_assertion(f"{module}.{own.name}", own, _arguments(own, rng)))
    tests.append(_assertion(f"{module}.{function.name}", function, shown))
    tests.append(_assertion(f"{home}.{name}", function, shown))
    item = Item(f"repair-{number}", issue, group=function.name, topic=level, tests="\n".join(tests))
    return Repair(item, files, files | solution, f"failed: {symptom}")
