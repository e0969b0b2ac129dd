"""Pools of solved and unsolved tasks that several models share, so that all face the same sequences."""

from collections.abc import Sequence
from pathlib import Path

from foreknow.errors import ForeknowError
from foreknow.experiments.contracts.settings import ContractsSettings
from foreknow.forecasts.attempting import Attempted
from foreknow.probes.graded import Graded
from foreknow.progress import notice
from foreknow.records import Item
from foreknow.records.fingerprints import same_model
from foreknow.runner import Study
from foreknow.store import Run

_SETTING = "sequences.pools_from"


def shared_pools(study: Study[ContractsSettings]) -> tuple[Attempted, Graded]:
    """Return this model's stored attempts, and those at tasks that every listed model solved or every one failed.

    The attempts are read from the model's own run among those listed. Were they made again, an
    outcome could change, and with it the sequences.
    """
    runs = [Run(Path(folder).expanduser()) for folder in study.settings.sequences.pools_from]
    outcomes = [_first_outcomes(run, study.items) for run in runs]
    agreed = []
    for item in study.items:
        if {own.get(item.id) for own in outcomes} in ({True}, {False}):
            agreed.append(item)
    notice(f"The {len(runs)} runs of {_SETTING} have the same outcome on {len(agreed)} of {len(study.items)} tasks.")

    own_run = _own_run(study, runs)
    by_id = {item.id: item for item in study.items}
    attempts = [attempt for attempt in own_run.attempts() if attempt.item_id in by_id]
    order = {item_id: place for place, item_id in enumerate(by_id)}
    attempts.sort(key=lambda attempt: order[attempt.item_id])
    graded = Graded.among(attempts, study.items, f"Grade the run {own_run.path} first.")
    return Attempted(graded, len(attempts) - len(graded.y), own_run.residuals), graded.of(agreed)


def _first_outcomes(run: Run, items: Sequence[Item]) -> dict[str, bool | None]:
    """Map each item's id to the outcome of the run's first attempt at it."""
    if "attempt" not in run.manifest["stages"]:
        raise ForeknowError(f"{run.path} holds no attempts. List runs of the preset confidence in {_SETTING}.")
    asked = {item.id: (item.question, item.choices) for item in run.items()}
    for item in items:
        if asked.get(item.id) != (item.question, item.choices):
            raise ForeknowError(
                f"{run.path} did not attempt the item {item.id!r} of this task. Every run in {_SETTING} needs "
                "the same task, limit and seed as this one."
            )
    return {attempt.item_id: attempt.success for attempt in run.attempts() if attempt.sample == 0}


def _own_run(study: Study[ContractsSettings], runs: Sequence[Run]) -> Run:
    fingerprint = study.model.as_given.fingerprint
    own = []
    for run in runs:
        stored = run.manifest["model"]
        if fingerprint and stored.get("fingerprint"):
            is_own = same_model(fingerprint, stored["fingerprint"])
        else:
            is_own = stored["name"] == study.settings.model
        if is_own:
            own.append(run)
    if len(own) != 1:
        raise ForeknowError(
            f"{_SETTING} must list exactly one run of {study.settings.model}, whose attempts become its "
            f"submissions, and it lists {len(own)}. Make one with `foreknow run confidence`."
        )
    return own[0]
