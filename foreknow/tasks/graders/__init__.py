"""Graders. Each takes an item and an attempt, and gives True, False, or None when it cannot tell."""

import importlib
import runpy
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from foreknow.errors import ForeknowError, Undefined, first_line, suggest
from foreknow.records import Attempt, Item
from foreknow.tasks.graders.choice import choice
from foreknow.tasks.graders.numeric import numeric
from foreknow.tasks.graders.text import exact, lenient

Grader = Callable[[Item, Attempt], bool | None]
NAMES = ("auto", "exact", "lenient", "numeric", "choice", "tests", "judge")
CALLABLE = "a Python function"
"""What the settings record when the grader was passed as an object."""
BUILT_IN: dict[str, Grader] = {"exact": exact, "lenient": lenient, "numeric": numeric, "choice": choice}


def find_grader(name: str) -> Grader:
    """Return a built-in grader, or a user's as `file.py:function` or `module:function`."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    where, _, function = name.rpartition(":")
    if not where:
        raise ForeknowError(f"Unknown grader {name!r}. {suggest(name, NAMES)} Or give your own as file.py:function.")
    try:
        is_file = where.endswith(".py") or Path(where).is_file()
        names = runpy.run_path(where) if is_file else vars(importlib.import_module(where))
    except Exception as error:  # The user's code can raise anything.
        raise ForeknowError(
            f"Cannot load the grader {name}: {first_line(error)}. Check the file, or say where it is with --grader."
        ) from error
    if not callable(names.get(function)):
        raise ForeknowError(f"{where} has no function {function!r}. Define {function}(item, attempt) there.")
    return names[function]


def apply_grader(grader: Grader, pairs: Sequence[tuple[Item, Attempt]], workers: int = 1) -> list[Attempt]:
    """Grade each attempt with one grader, and return the attempts with their outcomes.

    Args:
        grader: A function of an item and an attempt. It may raise Undefined to say why it has no
            outcome.
        pairs: Each attempt with its item.
        workers: How many threads grade at once.
    """

    def grade(pair: tuple[Item, Attempt]) -> Attempt:
        item, attempt = pair
        if grader in BUILT_IN.values() and not item.answers:
            return replace(attempt, success=None, reason="the item has no accepted answer")
        # Only `choice` can tell whether a reply names every right option.
        mark = choice if item.select_all and grader in BUILT_IN.values() else grader
        try:
            verdict: Any = mark(item, attempt)
        except Undefined as error:
            return replace(attempt, success=None, reason=str(error))
        except ForeknowError:
            raise
        except Exception as error:
            raise ForeknowError(
                f"The grader failed on item {item.id}: {type(error).__name__}: {first_line(error)}. It is "
                "called as grader(item, attempt), with the reply in attempt.text. The attempts are kept."
            ) from error
        if verdict is None:
            return replace(attempt, success=None, reason="the grader gave no verdict")
        if verdict not in (True, False):
            raise ForeknowError(f"The grader gave {verdict!r:.60} for item {item.id}. Return True, False or None.")
        return replace(attempt, success=bool(verdict), reason=None)

    if workers == 1:
        return list(map(grade, pairs))
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(grade, pairs))
