"""Runs and tables of outcomes, joined into one table."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from foreknow.errors import ForeknowError
from foreknow.records import Attempt
from foreknow.store import Run
from foreknow.tasks.reading.outcomes import Labels, Outcomes, labelled, read_outcomes


def gflop_per_token(run: Run) -> float | None:
    """Two operations per parameter. Imported attempts come without their token counts."""
    manifest = run.manifest
    parameters = None if "imported" in manifest else manifest["model"].get("parameters")
    return parameters and 2e-9 * parameters


def token_counts(attempts: Sequence[Attempt]) -> np.ndarray:
    """Of each attempt's prompt and answer together."""
    return np.array([attempt.prompt_tokens + attempt.answer_tokens for attempt in attempts])


def by_model(runs: Sequence[Run]) -> dict[str, Run]:
    """Runs of one model are told apart by their folders."""
    models = [_model_name(run) for run in runs]
    named = {}
    for model, run in zip(models, runs, strict=True):
        named[f"{model} ({run.path})" if models.count(model) > 1 else model] = run
    return named


def all_outcomes(runs: Mapping[str, Run], files: Sequence[Path], encoding: str | None) -> Outcomes:
    """One row for each sample of each model on each item."""
    _check_same_questions(list(runs.values()))
    parts = [_of_run(name, run) for name, run in runs.items()]
    parts += [read_outcomes(str(file), encoding) for file in files]
    costs = [np.full(len(part.success), np.nan) if part.cost is None else part.cost for part in parts]
    return Outcomes(
        _joined([part.items for part in parts]),
        _joined([part.models for part in parts]),
        np.concatenate([part.success for part in parts]),
        np.concatenate(costs),
        [note for part in parts for note in part.notes],
    )


def _model_name(run: Run) -> str:
    manifest = run.manifest
    return manifest.get("imported", {}).get("model") or manifest["identity"].get("model") or run.path.name


def _check_same_questions(runs: Sequence[Run]) -> None:
    questions: dict[str, str] = {}
    for run in runs:
        for item in run.items():
            if questions.setdefault(item.id, item.question) != item.question:
                raise ForeknowError(
                    f"Item {item.id} is another question in {run.path}. Give runs of one task and seed."
                )


def _of_run(model: str, run: Run) -> Outcomes:
    attempts, price = run.attempts(), gflop_per_token(run)
    return Outcomes(
        labelled([attempt.item_id for attempt in attempts]),
        labelled([model] * len(attempts)),
        np.array([attempt.success for attempt in attempts], dtype=float),
        None if price is None else price * token_counts(attempts),
    )


def _joined(parts: Sequence[Labels]) -> Labels:
    whole = labelled([name for part in parts for name in part.names])
    codes, start = [], 0
    for part in parts:
        codes.append(whole.codes[start + part.codes])
        start += len(part.names)
    return Labels(whole.names, np.concatenate(codes))
