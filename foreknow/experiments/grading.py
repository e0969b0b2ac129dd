"""Outcomes for a run's attempts. Regrading never touches the attempts themselves."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from foreknow.config import Config, load_config
from foreknow.errors import ForeknowError
from foreknow.experiments.stages import Worker, open_model
from foreknow.experiments.styles import is_mathematical
from foreknow.progress import progress
from foreknow.records import Attempt, Item
from foreknow.store import Run
from foreknow.store.files import content_key, read_json
from foreknow.store.run import Row
from foreknow.tasks.choices import with_options
from foreknow.tasks.graders import NAMES, Grader, apply_grader, find_grader
from foreknow.tasks.graders.code import program, unit_tests
from foreknow.tasks.sandbox import HARNESS, check_sandbox

if TYPE_CHECKING:
    from foreknow.activations import Model

Pairs = Sequence[tuple[Item, Attempt]]
CALLABLE = "a Python function"
"""What the config records when the grader was passed as an object."""
_PART = 32


def grader_name(config: Config, item: Item, style: str) -> str:
    if config.grader != "auto":
        return config.grader
    if item.tests or item.choices:
        return "tests" if item.tests else "choice"
    return "numeric" if style == "reasoning" and is_mathematical(item) else "lenient"


def check_grader(config: Config, items: Sequence[Item], style: str) -> None:
    """Fail before the model work, not after it."""
    if config.grader in NAMES and not any(item.answers or item.tests for item in items):
        raise ForeknowError(
            "No item has an accepted answer or tests, so none could be graded. Add them or give your own grader. "
            "Run SWE-bench in Inspect with the model foreknow/MODEL, then `foreknow replay` its log."
        )
    for name in {grader_name(config, item, style) for item in items}:
        if name == CALLABLE:
            raise ForeknowError("This run's grader was a Python function. Pass it again, or name one with --grader.")
        if name == "judge" and config.judge is None:
            raise ForeknowError("The judge grader needs a model. Name one with --judge.")
        if name == "tests" and not any(item.tests for item in items):
            raise ForeknowError("The tests grader needs a `test` or `test_list` column. Add one, or change --grader.")
        if name == "tests":
            check_sandbox(config.sandbox)
        elif name != "judge":
            find_grader(name)


def _row(attempt: Attempt) -> Row:
    return {name: getattr(attempt, name) for name in ("item_id", "sample", "success", "reason")}


def grade(pairs: Pairs, config: Config, style: str, scratch: Run, model: Model | None = None) -> list[Row]:
    """Slow graders keep their verdicts in `scratch`, so that they resume."""
    names = [grader_name(config, item, style) for item, _ in pairs]
    rows: dict[int, Row] = {}
    for name in dict.fromkeys(names):
        indices = [index for index, own in enumerate(names) if own == name]
        some = [pairs[index] for index in indices]
        if name == "judge":
            found = _judge(some, config, scratch, model)
        elif name == "tests":
            found = _run_tests(some, config, scratch)
        else:
            found = list(map(_row, apply_grader(find_grader(name), some)))
        rows.update(zip(indices, found, strict=True))
    return [rows[index] for index in range(len(pairs))]


def grade_run(run: Run, config: Config, function: Grader | None, model: Model | None) -> None:
    _store(run, _outcomes(run, config, function, model))


def _store(run: Run, rows: list[Row]) -> None:
    key = content_key(rows)
    if [part["key"] for part in run.manifest["stages"].get("grade", ())] != [key]:
        run._set_results_aside()
    if not run._has("grade", {"key": key}):
        run._write_part("grade", key, rows)
    run._update({"grade": [{"key": key, "rows": len(rows)}]})


def _outcomes(run: Run, config: Config, function: Grader | None, model: Model | None) -> list[Row]:
    manifest, items = run.manifest, {item.id: item for item in run.items()}
    pairs = [(items[attempt.item_id], attempt) for attempt in run.attempts()]
    if function is not None:
        return list(map(_row, apply_grader(function, pairs)))
    if config.grader == "auto" and "imported" in manifest:
        return [_row(Attempt(**row)) for row in run._records("imported")]
    return grade(pairs, config, manifest["style"], run, model)


def _run_tests(pairs: Pairs, config: Config, scratch: Run) -> list[Row]:
    rows: list[Row] = []
    workers = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1)
    with progress("tests", len(pairs)) as bar:
        for start in range(0, len(pairs), _PART):
            some = pairs[start : start + _PART]
            jobs = [(a.item_id, a.sample, program(item, a.text), item.tests, item.answers) for item, a in some]
            key = content_key(HARNESS, config.sandbox.model_dump(), jobs)
            file = scratch._file("tests", key)
            found = read_json(file, lines=True) if file.exists() else []
            # A missing label is tried again: its library may have been installed since.
            if not found or any(row["success"] is None for row in found):
                found = list(map(_row, apply_grader(partial(unit_tests, config=config.sandbox), some, workers)))
                scratch._write_part("tests", key, found)
            rows += found
            bar.update(len(some))
    return rows


def _judge(pairs: Pairs, config: Config, scratch: Run, model: Model | None) -> list[Row]:
    from foreknow.experiments.asking import Binary

    if model is None or config.judge != config.model:
        model = open_model(config.model_copy(update={"model": config.judge, "revision": None, "backend": "hooks"}))
    labels = [{"item_id": attempt.item_id, "sample": attempt.sample} for _, attempt in pairs]
    fields = [
        {
            "question": with_options(item),
            "answers": " or ".join(item.answers),
            "response": attempt.text.strip(),
        }
        for item, attempt in pairs
    ]
    stage = Binary(model, config.prompt("judge"), ("Yes", "No")).stage("judge", labels, fields)
    rows = []
    for (item, _), label, row in zip(
        pairs, labels, Worker(model, config).rows(scratch, stage, register=False), strict=True
    ):
        reason = None if row["valid"] else "the judge replied neither Yes nor No"
        reason = reason if item.answers else "the item has no accepted answer"
        rows.append(label | {"success": None if reason else row["chosen"], "reason": reason})
    return rows


def regrade(run: Run, settings: dict[str, Any]) -> Config:
    """Apply new analysis settings to a stored run, and grade it if that is due. Gives its config."""
    manifest = run.manifest
    if "attempt" not in manifest["stages"] and "imported" in manifest["stages"]:
        raise ForeknowError(
            f"{run.path} holds imported attempts but no activations. Capture them with "
            f"`foreknow collect --model MODEL --out {run.path}`."
        )
    run._records("attempt")
    function = settings["grader"] if callable(settings.get("grader")) else None
    # The sandbox is switched off by the command that runs the code, never by a stored file.
    stored = load_config(manifest["config"], sandbox={"unsafe_off": False})
    config = load_config(stored, **(settings | ({"grader": CALLABLE} if function else {})))
    due = "grade" not in manifest["stages"] or bool({"grader", "judge", "sandbox"} & set(settings))
    rows = None
    if due:
        if not function and not (config.grader == "auto" and "imported" in manifest):
            check_grader(config, run.items(), manifest["style"])
        rows = _outcomes(run, config, function, None)
    if config != stored:
        run._set_results_aside()
        run._update(config=config.to_json())
    if rows is not None:
        _store(run, rows)
    return config
