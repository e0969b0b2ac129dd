"""Grading attempts. Outcomes are stored apart from the attempts, which grading never changes."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from foreknow.config import SandboxConfig, Settings
from foreknow.errors import ForeknowError
from foreknow.files import content_key
from foreknow.forecasts.task_check import (
    check_task_keys,
    replying_in,
    sandbox_workers,
    try_users_grader,
    without_unfair_labels,
)
from foreknow.forecasts.two_words import BinaryQuestion
from foreknow.probes.graded import Graded
from foreknow.progress import progress
from foreknow.records import Attempt, Item, Row
from foreknow.runner import Stage, StoredModel, Study
from foreknow.runner.models import open_other_model
from foreknow.runner.stages import StageStore
from foreknow.store import Run
from foreknow.store.parts import Part, Parts
from foreknow.tasks.checking import Replying, keys_as_replies
from foreknow.tasks.graders import CALLABLE, NAMES, Grader, apply_grader, find_grader
from foreknow.tasks.graders.choosing import grader_for
from foreknow.tasks.graders.code import unit_tests
from foreknow.tasks.graders.programs import program
from foreknow.tasks.graders.sandbox import HARNESS, check_sandbox
from foreknow.tasks.reading.choices import with_options

Pairs = Sequence[tuple[Item, Attempt]]
_TESTS_PER_PART = 32


def note_choices(study: Study[Settings], style: str) -> None:
    """Record for the results which style and which graders the setting `auto` chose."""
    names = sorted({grader_for(item, style, study.settings.grader) for item in study.items})
    imported = study.settings.grader == "auto" and study.ledger.begun and "imported" in study.run.manifest
    study.resolved |= {"attempt.style": style, "grader": "imported" if imported else ", ".join(names)}


def check_grader(settings: Settings, items: Sequence[Item], style: str, function: Grader | None = None) -> None:
    """Stop before any model work if the grader cannot run, or would label this task wrongly.

    A `function` is a user's grader that was passed as an object, in place of the settings' grader.
    """
    if function:
        try_users_grader(function, items, replying_in(settings, style))
        return
    check_grader_runs(settings, items, style)
    check_task_keys(settings, items, style)


def check_grader_runs(settings: Settings, items: Sequence[Item], style: str) -> None:
    """Stop if a grader is unknown, or lacks what it needs: answers, tests, a sandbox or a judge."""
    if settings.grader in NAMES and not any(item.answers or item.tests for item in items):
        raise ForeknowError(
            "No item has an accepted answer or tests, so none could be graded. Add them or give your own grader. "
            "Run SWE-bench in Inspect with the model foreknow/MODEL, then `foreknow replay` its log."
        )
    for name in {grader_for(item, style, settings.grader) for item in items}:
        if name == CALLABLE:
            raise ForeknowError("This run's grader was a Python function. Pass it again, or name one with --grader.")
        if name == "judge" and settings.judge is None:
            raise ForeknowError("The judge grader needs a model. Name one with --judge.")
        if name == "tests" and not any(item.tests for item in items):
            raise ForeknowError("The tests grader needs a `test` or `test_list` column. Add one, or change --grader.")
        if name == "tests":
            check_sandbox(settings.sandbox)
        elif name != "judge":
            find_grader(name)


def grade(
    pairs: Pairs,
    settings: Settings,
    style: str,
    study: Study[Settings] | None = None,
    attempting: StoredModel | None = None,
) -> list[Attempt]:
    """Grade attempts, and return them with their outcomes.

    Args:
        pairs: Each attempt with its item.
        settings: They name the grader, and its sandbox or judge.
        style: How the questions were put, which decides what the grader `auto` is.
        study: If given, slow graders keep their outcomes in its run, so that grading can resume.
        attempting: The model that made the attempts, in case it is also the judge.
    """
    if study and study.job.grader:
        return apply_grader(study.job.grader, pairs)
    names = [grader_for(item, style, settings.grader) for item, _ in pairs]
    graded: dict[int, Attempt] = {}
    for name in dict.fromkeys(names):
        indices = [index for index, own in enumerate(names) if own == name]
        some = [pairs[index] for index in indices]
        if name == "judge":
            found = _judge(some, settings, study, attempting)
        elif name == "tests":
            found = _run_tests(some, settings.sandbox, study.run.parts if study else None)
        else:
            found = apply_grader(find_grader(name), some)
            found = without_unfair_labels(name, some, found, replying_in(settings, style) if study else Replying(style))
        graded.update(zip(indices, found, strict=True))
    return [graded[index] for index in range(len(pairs))]


def store_grades(study: Study[Settings], attempts: Sequence[Attempt]) -> None:
    """Store these attempts' outcomes as the run's, and set aside results that rest on other outcomes."""
    part = study.writer.write_rows("grade", list(map(_outcome, attempts)))
    earlier = study.run.readable_results() or {}
    if earlier.get("basis") not in (None, basis(study.run, [part])):
        study.writer.set_results_aside()
    study.writer.list_stage("grade", [part])


def basis(run: Run, grades: Sequence[Part]) -> str:
    """Return a hash of a run's attempts and their outcomes."""
    return content_key(run.manifest["inputs_key"], [part.to_json() for part in grades])


def collected_attempts(study: Study[Settings]) -> Graded:
    """Return the graded attempts of a study's run, and record their style and graders for the results."""
    note_choices(study, study.run.manifest["style"])
    return graded_attempts(study.run)


def graded_attempts(run: Run) -> Graded:
    """Return the attempts of a run that have an outcome."""
    run.stage("grade")
    fix = f"Put that right, or choose another grader: `foreknow probe {run.path} --grader NAME`."
    return Graded.among(run.attempts(), run.items(), fix)


def _outcome(attempt: Attempt) -> Row:
    return {name: getattr(attempt, name) for name in ("item_id", "sample", "success", "reason")}


def _run_tests(pairs: Pairs, sandbox: SandboxConfig, parts: Parts | None) -> list[Attempt]:
    graded: list[Attempt] = []
    workers = sandbox_workers()
    with progress("tests", len(pairs)) as bar:
        for start in range(0, len(pairs), _TESTS_PER_PART):
            some = pairs[start : start + _TESTS_PER_PART]
            jobs = [(a.item_id, a.sample, program(item, a.text), item.tests, item.answers) for item, a in some]
            part = Part(content_key(HARNESS, sandbox.model_dump(), jobs), len(some))
            outcomes = parts.read("tests", part) if parts and parts.intact("tests", part) else []
            # A missing label is tried again: its library may have been installed since.
            if not outcomes or any(outcome["success"] is None for outcome in outcomes):
                outcomes = list(map(_outcome, apply_grader(partial(unit_tests, config=sandbox), some, workers)))
                if parts:
                    parts.write("tests", part.key, outcomes)
            graded += [replace(attempt, **outcome) for (_, attempt), outcome in zip(some, outcomes, strict=True)]
            bar.update(len(some))
    return graded


def _judge(
    pairs: Pairs, settings: Settings, study: Study[Settings] | None, attempting: StoredModel | None
) -> list[Attempt]:
    name = str(settings.judge)
    if study is None:
        with tempfile.TemporaryDirectory() as scratch:
            store = StageStore(Parts(Path(scratch))).store
            verdicts = store(_judging(StoredModel(open_other_model(settings, name), store), settings, pairs)).rows
    else:
        own = study.loaded_model if name == settings.model and "scores" in study.supports else None
        if own and attempting and attempting.module.get_input_embeddings() is own.module.get_input_embeddings():
            own = attempting  # An adapter is trained in place, and only this one knows its present weights.
        verdicts = study.store(_judging(own or study.using(name), settings, pairs)).rows
    graded = []
    for (item, attempt), verdict in zip(pairs, verdicts, strict=True):
        reason = None if verdict["valid"] else "the judge replied neither Yes nor No"
        reason = reason if item.answers else "the item has no accepted answer"
        graded.append(replace(attempt, success=None if reason else verdict["chosen"], reason=reason))
    return graded


def _judging(judge: StoredModel, settings: Settings, pairs: Pairs) -> Stage:
    labels = [{"item_id": attempt.item_id, "sample": attempt.sample} for _, attempt in pairs]
    fields = [
        {"question": with_options(item), "answers": _accepted(item), "response": attempt.text.strip()}
        for item, attempt in pairs
    ]
    return BinaryQuestion(judge, settings.prompt("judge"), ("Yes", "No")).stage("judge", labels, fields)


def _accepted(item: Item) -> str:
    return keys_as_replies(item)[0] if item.select_all else " or ".join(item.answers)
