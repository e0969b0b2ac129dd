"""Checking a task against the graders that a run will use, before any model time is spent."""

import os
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

from foreknow.config import SandboxConfig, Settings
from foreknow.errors import ForeknowError
from foreknow.forecasts.styles import MAX_NEW_TOKENS
from foreknow.progress import notice
from foreknow.records import Attempt, Item
from foreknow.tasks import checking
from foreknow.tasks.checking import Mark, Pair, Replying
from foreknow.tasks.graders import BUILT_IN, Grader, apply_grader, find_grader
from foreknow.tasks.graders.choosing import grader_for
from foreknow.tasks.graders.code import unit_tests
from foreknow.tasks.graders.numeric import is_mathematics

OWN_KEY_FAILS = "the grader fails the item's own answer"
_WRONG_REPLIES = 200
_SLOW_SAMPLE = 20
"""How many items are tried first with a grader that runs code, or that is a user's."""
_TRY_ANOTHER = "Correct those answers or choose their column with --answer, or name another grader with --grader."


def replying_in(settings: Settings, style: str) -> Replying:
    """Return how a run under these settings lets its model reply."""
    if style == "likelihood" or settings.attempt.thinking:
        return Replying(style)
    return Replying(style, settings.attempt.max_new_tokens or MAX_NEW_TOKENS[style])


def sandbox_workers() -> int:
    """Return how many answers are run against their tests at once."""
    return min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1)


def check_task_keys(settings: Settings, items: Sequence[Item], style: str) -> None:
    """Grade the items' own keys and each other's as replies, and stop if the labels would be wrong.

    The judge is not tried, as that would be model time.
    """
    if style == "likelihood" and any(item.select_all for item in items):
        raise ForeknowError("Some items need several options, and the style likelihood picks one. Use --style choice.")
    if settings.grader != "judge":
        _check(tuple(items), settings.grader, replying_in(settings, style), settings.sandbox)


@lru_cache(maxsize=1)  # A run checks before it attempts, and again before it grades.
def _check(items: tuple[Item, ...], named: str, replying: Replying, sandbox: SandboxConfig) -> None:
    by_grader = defaultdict(list)
    for item in items:
        by_grader[grader_for(item, replying.style, named)].append(item)
    failing: list[Pair] = []
    for name, own in by_grader.items():
        if name == "tests":
            mark = partial(apply_grader, partial(unit_tests, config=sandbox), workers=sandbox_workers())
            failing += _failing_solutions(own, replying, mark)
        elif name in BUILT_IN:
            mark = partial(apply_grader, BUILT_IN[name])
            failing += checking.failing_own_key(own, replying, mark)
        else:
            try_users_grader(find_grader(name), own, replying)
            continue
        _check_wrong_replies(name, own, replying, mark)
    keyed = [item for item in items if item.answers]
    checking.check_own_keys(failing, len(keyed), " and ".join(by_grader), _fix(failing, replying))
    if named == "numeric":
        _check_keys_are_numbers(keyed)
    if failing:
        count = "1 item gets" if len(failing) == 1 else f"{len(failing)} items get"
        notice(f"{count} no label, as {OWN_KEY_FAILS}:\n{checking.examples(failing)}")


def _failing_solutions(items: Sequence[Item], replying: Replying, mark: Mark) -> list[Pair]:
    """Run a sample of the task's own solutions, and all of them if one fails."""
    sample = _sample(items, 2 * _SLOW_SAMPLE)
    failing = checking.failing_own_key(sample, replying, mark)
    if failing and len(sample) < len(items):
        notice(f"Some of the task's own solutions fail their tests, so all {len(items)} are tried.")
        return checking.failing_own_key(items, replying, mark)
    return failing


def _sample(items: Sequence[Item], count: int) -> list[Item]:
    return random.Random(0).sample(items, min(count, len(items)))


def _check_wrong_replies(name: str, items: Sequence[Item], replying: Replying, mark: Mark) -> None:
    tried = checking.wrong_replies(items, replying, _SLOW_SAMPLE if name == "tests" else _WRONG_REPLIES)
    if passing := checking.passing_wrongly(tried, mark):
        fix = {
            "tests": "Make the tests call the function that is asked for.",
            "exact": _TRY_ANOTHER,
        }.get(name, "Use --grader exact, or a grader of your own. If those replies are right, add them as answers.")
        raise ForeknowError(
            f"The grader {name} passes {len(passing)} of {len(tried)} wrong replies, which are the answers "
            f"of other items:\n{checking.examples(passing)}\n{fix}"
        )


def _check_keys_are_numbers(items: Sequence[Item]) -> None:
    """Words pass `numeric` only letter for letter, so most right replies would fail."""
    wordy = [item for item in items if not any(map(is_mathematics, item.answers))]
    if len(wordy) > len(items) / 2:
        shown = ", ".join(f"{item.answers[0]!r:.40}" for item in wordy[:3])
        raise ForeknowError(
            f"The grader numeric compares numbers, but {len(wordy)} of {len(items)} answers are none, "
            f"such as {shown}. {_TRY_ANOTHER}"
        )


def _fix(failing: Sequence[Pair], replying: Replying) -> str:
    if any(item.tests for item, _ in failing):
        return "Install what the tests need, raise the `sandbox` limits, or remove those items."
    if any(attempt.cut_off or "\n" in item.answers[0] for item, attempt in failing):
        return (
            f"A reply in the style {replying.style} is one line of at most {replying.max_tokens} tokens. "
            "Choose a column of short answers with --answer, or use --style reasoning "
            "with --grader judge or a grader of your own."
        )
    return _TRY_ANOTHER


def try_users_grader(grader: Grader, items: Sequence[Item], replying: Replying) -> None:
    """Try a user's grader on the task's own answers, and print a notice where it disagrees.

    The grader may be meant to disagree, so nothing is stopped.
    """
    mark = partial(apply_grader, grader)
    wrong = checking.wrong_replies(items, replying, _SLOW_SAMPLE)
    if len({item.answers for item in items}) < 2:
        return  # The answers are placeholders.
    try:
        failing = checking.failing_own_key(_sample(items, _SLOW_SAMPLE), replying, mark)
        passing = checking.passing_wrongly(wrong, mark)
    except ForeknowError as error:
        notice(f"Your grader could not be tried on the task's own answers: {error.__cause__ or error!r:.200}")
        return
    if failing:
        notice(f"Your grader does not pass some items' own answers:\n{checking.examples(failing)}")
    if passing:
        notice(f"Your grader passes the answers of other items:\n{checking.examples(passing)}")


def without_unfair_labels(
    name: str, pairs: Sequence[Pair], graded: Sequence[Attempt], replying: Replying
) -> list[Attempt]:
    """Remove the outcomes at items whose own answer the grader fails, as no reply could pass.

    Args:
        name: The grader. Only a built-in one is checked.
        pairs: Each attempt with its item.
        graded: The same attempts with their outcomes.
        replying: How the run lets its model reply.
    """
    if name not in BUILT_IN:
        return list(graded)
    items = list(dict.fromkeys(item for item, _ in pairs))
    unfair = {item for item, _ in checking.failing_own_key(items, replying, partial(apply_grader, BUILT_IN[name]))}
    return [
        replace(attempt, success=None, reason=OWN_KEY_FAILS) if item in unfair else attempt
        for (item, _), attempt in zip(pairs, graded, strict=True)
    ]
