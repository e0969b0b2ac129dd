"""From files or runs to the frontier. Nothing here loads a model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from foreknow.errors import ForeknowError, suggest
from foreknow.experiments.frontier import routers
from foreknow.metrics.frontier.summary import frontier
from foreknow.store import Run
from foreknow.store.run import FORMAT_VERSION, Row
from foreknow.tasks.outcomes import Labels, Outcomes, labelled, read_outcomes

_NAMED = 5


def _from_runs(runs: Sequence[Run]) -> tuple[list[Outcomes], list[str]]:
    models = [
        own.get("imported", {}).get("model") or own["identity"].get("model") or run.path.name
        for run in runs
        for own in [run.manifest]
    ]
    names = [
        f"{model} ({run.path})" if models.count(model) > 1 else model for model, run in zip(models, runs, strict=True)
    ]
    questions: dict[str, str] = {}
    parts = []
    for run, name in zip(runs, names, strict=True):
        for item in run.items():
            if questions.setdefault(item.id, item.question) != item.question:
                raise ForeknowError(
                    f"Item {item.id} is another question in {run.path}. Give runs of one task and seed."
                )
        attempts, price = run.attempts(), routers.per_token(run)
        cost = None if price is None else price * np.array([a.prompt_tokens + a.answer_tokens for a in attempts])
        success = np.array([attempt.success for attempt in attempts], dtype=float)
        parts.append(Outcomes(labelled([a.item_id for a in attempts]), labelled([name] * len(attempts)), success, cost))
    return parts, names


def _joined(parts: Sequence[Outcomes]) -> Outcomes:
    def join(own: Sequence[Labels]) -> Labels:
        whole = labelled([name for labels in own for name in labels.names])
        starts = np.cumsum([0, *(len(labels.names) for labels in own)])
        return Labels(
            whole.names,
            np.concatenate([whole.codes[start + labels.codes] for start, labels in zip(starts, own, strict=False)]),
        )

    cost = np.concatenate([np.full(len(p.success), np.nan) if p.cost is None else p.cost for p in parts])
    success, notes = np.concatenate([part.success for part in parts]), [note for part in parts for note in part.notes]
    return Outcomes(join([p.items for p in parts]), join([p.models for p in parts]), success, cost, notes)


def _some(names: Sequence[str]) -> str:
    return ", ".join(name[:40] for name in names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)


def _tally(table: Outcomes, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's sum and count of the values that are known."""
    shape, known = (len(table.items.names), len(table.models.names)), ~np.isnan(values)
    cells = (table.items.codes * shape[1] + table.models.codes)[known]
    total, count = (
        np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape) for weights in (values[known], None)
    )
    return total, count


def _costs(table: Outcomes, prices: Mapping[str, float], kept: np.ndarray, notes: list[str]) -> np.ndarray | None:
    assert table.cost is not None
    models, (total, count) = table.models.names, (own[kept] for own in _tally(table, table.cost))
    total = total.astype(float)
    for name, price in prices.items():
        if name not in models or not 0 <= price < np.inf:
            raise ForeknowError(
                f"--cost needs a model of the table and a price of 0 or more, not {name}={price}. "
                f"{suggest(name, models)}"
            )
        total[:, models.index(name)], count[:, models.index(name)] = price, 1
    if lacking := [name for name, own in zip(models, count.T, strict=True) if not own.any()]:
        notes.append(
            f"There are no costs for {_some(lacking)}, so nothing is given by cost. Add them with --cost MODEL=PRICE."
        )
        return None
    if not count.all():
        notes.append(f"{(count == 0).sum()} cells have no cost, and are charged their model's mean.")
    return np.where(count > 0, total / np.maximum(count, 1), total.sum(axis=0) / count.sum(axis=0))


def analyse(
    sources: Sequence[str | Path | Run], prices: Mapping[str, float], encoding: str | None = None, seed: int = 0
) -> tuple[Row, dict[str, list[Row]]]:
    paths = [source.path if isinstance(source, Run) else Path(source) for source in sources]
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise ForeknowError("Give a table or some runs, each of them once.")
    runs = [Run(path) for path in paths if path.is_dir()]
    parts, names = _from_runs(runs)
    table = _joined([*parts, *(read_outcomes(str(path), encoding) for path in paths if not path.is_dir())])
    models, notes = table.models.names, table.notes
    if len(models) < 2:
        raise ForeknowError(f"A frontier needs two or more models, and there is only {models[0]}. Add another.")
    x, n = _tally(table, table.success)
    if not (kept := n.min(axis=1) > 0).any():
        raise ForeknowError(
            f"No item has an outcome from every model; {models[(n > 0).sum(axis=0).argmin()]} has the "
            "fewest. Leave it out, or check the ids."
        )
    missing: Row = {
        "n_without_outcome": int(np.isnan(table.success).sum()),
        "items_left_out": [name for name, own in zip(table.items.names, kept, strict=True) if not own],
        "cells_by_model": {name: int(count) for name, count in zip(models, (n == 0).sum(axis=0), strict=True) if count},
    }
    if missing["n_without_outcome"]:
        notes.append(f"{missing['n_without_outcome']} samples have no outcome and are left out.")
    if not kept.all():
        notes.append(
            f"Left out, for want of an outcome from {_some(list(missing['cells_by_model']))}: "
            f"{(~kept).sum()} of {len(kept)} items ({_some(missing['items_left_out'])})."
        )
    cost = _costs(table, prices, kept, notes)
    counted = len(runs) == len(paths) and not prices and cost is not None
    if (
        runs
        and not counted
        and cost is not None
        and any(routers.per_token(r) and name not in prices for r, name in zip(runs, names, strict=True))
    ):
        raise ForeknowError("A run's cost is in GFLOP, which cannot be set beside prices. Give --cost for every run.")
    results: Row = {
        "format_version": FORMAT_VERSION,
        "experiment": "frontier",
        "cost_unit": "GFLOP per item" if counted else "cost per item",
    }
    results |= frontier(x[kept].round().astype(int), n[kept], cost, models, seed) | {"missing": missing, "notes": notes}
    tables = {name: results[name] for name in ("models", "by_cost", "post_hoc", "topic_entropy") if results[name]}
    if counted:
        items = [name for name, own in zip(table.items.names, kept, strict=True) if own]
        results["routing"] = routers.between(dict(zip(names, runs, strict=True)), results["models"], items, seed)
        tables |= {"routing": policies} if (policies := results["routing"].get("policies")) else {}
    return results, tables
