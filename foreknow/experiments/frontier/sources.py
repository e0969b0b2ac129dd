"""Runs, logs and tables of outcomes, joined into one table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foreknow.errors import ForeknowError, suggest
from foreknow.records import Attempt
from foreknow.store import Run
from foreknow.tasks.importers.evaluations import Evaluation
from foreknow.tasks.reading.outcomes import Labels, Outcomes, labelled, read_outcomes
from foreknow.tasks.reading.roles import is_among


def gflop_per_token(run: Run) -> float | None:
    """Return a token's cost, at two operations per parameter, or None for a run that has no token counts."""
    manifest = run.manifest
    parameters = None if "imported" in manifest else manifest["model"].get("parameters")
    return parameters and 2e-9 * parameters


def token_counts(attempts: Sequence[Attempt]) -> np.ndarray:
    """Count the tokens of each attempt's prompt and answer together."""
    return np.array([attempt.prompt_tokens + attempt.answer_tokens for attempt in attempts])


class Entrant(NamedTuple):
    """A run, the name that its model has in the frontier, and its task if the runs have several."""

    run: Run
    model: str
    benchmark: str | None = None


def entrants(runs: Sequence[Run]) -> list[Entrant]:
    """Name each run after its model. Runs of one model on one task are told apart by their folders."""
    models = [_model_name(run) for run in runs]
    # An imported run's task ends in a hash of its attempts, which differs between models.
    tasks = [re.sub(r" \(imported \w+\)$", "", str(run.manifest["identity"].get("task"))) for run in runs]
    several = len(set(tasks)) > 1 and all(tasks.count(task) > 1 for task in tasks)
    keys = [(model, task if several else None) for model, task in zip(models, tasks, strict=True)]
    named = []
    for run, (model, task) in zip(runs, keys, strict=True):
        named.append(Entrant(run, f"{model} ({run.path})" if keys.count((model, task)) > 1 else model, task))
    return named


def item_groups(runs: Sequence[Entrant], names: Sequence[str]) -> np.ndarray:
    """Number the groups of these items. An item of a table or a log is a group by itself."""
    group_of = {}
    for run, _, benchmark in runs:
        for item in run.items():
            group_of[_within(benchmark, item.id)] = _within(benchmark, item.group or item.id)
    return labelled([group_of.get(name, name) for name in names]).codes


def _within(benchmark: str | None, name: str) -> str:
    return f"{benchmark}/{name}" if benchmark else name


def all_outcomes(
    runs: Sequence[Entrant],
    logs: Sequence[Evaluation],
    files: Sequence[Path],
    encoding: str | None,
    models: Sequence[str] = (),
) -> Outcomes:
    """Join runs, logs and tables into one row for each sample of each model on each item.

    If `models` names any, only those are kept.
    """
    _check_same_questions(runs, logs)
    sources = {str(entrant.run.path): _of_run(entrant) for entrant in runs}
    sources |= {str(log.files[0]): _of_logs(log) for log in logs}
    sources |= {str(file): read_outcomes(str(file), encoding, models) for file in files}
    _check_no_overlap(sources)
    parts = list(sources.values())
    costs = [np.full(len(part.success), np.nan) if part.cost is None else part.cost for part in parts]
    whole = Outcomes(
        _joined([part.items for part in parts]),
        _joined([part.models for part in parts]),
        np.concatenate([part.success for part in parts]),
        np.concatenate(costs),
        [note for part in parts for note in part.notes],
        {item: benchmark for part in parts for item, benchmark in part.benchmark_of.items()},
    )
    return _only(whole, models) if models else whole


def _check_no_overlap(sources: Mapping[str, Outcomes]) -> None:
    """Refuse two sources with one model on the same ids, unless they number their samples differently."""
    for (first, a), (second, b) in combinations(sources.items(), 2):
        if a.sample_names and b.sample_names and not a.sample_names & b.sample_names:
            continue
        for model in sorted(set(a.models.names) & set(b.models.names)):
            if shared := _items_of(a, model) & _items_of(b, model):
                raise ForeknowError(
                    f"{first} and {second} both have {model} on item {min(shared)!r:.60}. Give each a `benchmark` "
                    "column if their items differ, or a `sample` column with other numbers if they are more samples."
                )


def _items_of(outcomes: Outcomes, model: str) -> set[str]:
    rows = outcomes.models.codes == outcomes.models.names.index(model)
    return {outcomes.items.names[code] for code in np.unique(outcomes.items.codes[rows])}


def _only(outcomes: Outcomes, models: Sequence[str]) -> Outcomes:
    names = outcomes.models.names
    for model in models:
        if not is_among(model, names):
            raise ForeknowError(f"There is no model {model!r}. {suggest(model, names)}")
    rows = np.array([is_among(name, models) for name in names])[outcomes.models.codes]
    assert outcomes.cost is not None
    return replace(
        outcomes,
        items=_at(outcomes.items, rows),
        models=_at(outcomes.models, rows),
        success=outcomes.success[rows],
        cost=outcomes.cost[rows],
    )


def _at(labels: Labels, rows: np.ndarray) -> Labels:
    used, codes = np.unique(labels.codes[rows], return_inverse=True)
    return Labels([labels.names[code] for code in used], codes)


def _model_name(run: Run) -> str:
    manifest = run.manifest
    return manifest.get("imported", {}).get("model") or manifest["identity"].get("model") or run.path.name


def _check_same_questions(runs: Sequence[Entrant], logs: Sequence[Evaluation]) -> None:
    asked = {}
    for run, _, benchmark in runs:
        asked[run.path] = {_within(benchmark, item.id): item.question for item in run.items()}
    for log in logs:
        asked[log.files[0]] = {sample.item_id: sample.question for sample in log.samples}
    questions: dict[str, str] = {}
    for path, own in asked.items():
        for name, question in own.items():
            if questions.setdefault(name, question) != question:
                raise ForeknowError(f"Item {name} is another question in {path}. Give runs of one task and seed.")


def _of_run(entrant: Entrant) -> Outcomes:
    attempts, price = entrant.run.attempts(), gflop_per_token(entrant.run)
    items = labelled([_within(entrant.benchmark, attempt.item_id) for attempt in attempts])
    return Outcomes(
        items,
        labelled([entrant.model] * len(attempts)),
        np.array([attempt.success for attempt in attempts], dtype=float),
        None if price is None else price * token_counts(attempts),
        benchmark_of=dict.fromkeys(items.names, entrant.benchmark) if entrant.benchmark else {},
    )


def _of_logs(log: Evaluation) -> Outcomes:
    items = labelled([sample.item_id for sample in log.samples])
    success = np.array([sample.success for sample in log.samples], dtype=float)
    models = labelled([log.model] * len(success))
    return Outcomes(items, models, success, benchmark_of=dict.fromkeys(items.names, log.task))


def _joined(parts: Sequence[Labels]) -> Labels:
    whole = labelled([name for part in parts for name in part.names])
    codes, start = [], 0
    for part in parts:
        codes.append(whole.codes[start + part.codes])
        start += len(part.names)
    return Labels(whole.names, np.concatenate(codes))
