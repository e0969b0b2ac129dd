"""Demonstrated repairs, of functions that no task holds. They show the routine, and no task's answer."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from foreknow.tasks.repair.functions import Function
from foreknow.tasks.repair.generator import Repair, repair_tasks

PRACTICE_FUNCTIONS = (
    Function("triple", "n", "three times n", "n * 3", ("n + 3", "n // 3"), "n"),
    Function("negated", "n", "n with its sign changed", "-n", ("n", "1 - n"), "n"),
    Function("successor", "n", "the number after n", "n + 1", ("n - 1", "n + 2"), "n"),
    Function("to_hours", "days", "the days in hours", "days * 24", ("days * 12", "days + 24"), "n"),
    Function("smaller", "a, b", "the smaller of a and b", "min(a, b)", ("max(a, b)", "a"), "nn"),
    Function("midpoint", "a, b", "the number halfway from a to b", "(a + b) / 2", ("a + b / 2", "(a - b) / 2"), "nn"),
    Function("second", "items", "the second item", "items[1]", ("items[2]", "items[0]"), "l"),
    Function("size", "items", "how many items there are", "len(items)", ("len(items) - 1", "items[0]"), "l"),
    Function("first_two", "items", "the first two items", "items[:2]", ("items[2:]", "items[:1]"), "l"),
    Function("echo", "word", "the word twice over", "word * 2", ("word", "word + '2'"), "w"),
    Function("exclaim", "word", "the word with ! after it", "word + '!'", ("'!' + word", "word + '?'"), "w"),
    Function("opening_word", "text", "the first word", "text.split()[0]", ("text[0]", "text.split()[1]"), "s"),
)
_CHECKS_FIRST = 0.3
"""The share of demonstrations that check before they repair, and so show what follows a failed check."""


class Demonstration(NamedTuple):
    """A practice task, and each call that repairs it with that call's output. `submit` has no output."""

    task: Repair
    steps: list[tuple[str, str | None]]


def demonstrations(count: int, levels: Sequence[str], seed: int) -> list[Demonstration]:
    """Return repairs that read the file, rewrite it whole, run the check and submit."""
    rng = random.Random(seed)
    found = []
    for task in repair_tasks(count, levels, seed, PRACTICE_FUNCTIONS):
        (path,) = (name for name, text in task.files.items() if text != task.solution[name])
        steps: list[tuple[str, str | None]] = []
        if rng.random() < _CHECKS_FIRST:
            steps.append(("shell python check.py", task.failed_check))
        for name in ("app.py", path):
            if name in task.files:
                steps.append((f"shell cat {name}", task.files[name].strip()))
        steps.append((f"write {path}\n```python\n{task.solution[path]}```", f"Wrote {path}."))
        found.append(Demonstration(task, [*steps, ("shell python check.py", "ok"), ("submit", None)]))
    return found
