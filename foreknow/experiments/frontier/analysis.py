"""Finding the frontier in tables, logs or runs. Nothing here loads a model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from foreknow.errors import ForeknowError, suggest
from foreknow.experiments.frontier.benchmarks import MAX_BENCHMARKS, by_benchmark
from foreknow.experiments.frontier.result import FrontierResult, Missing, NotRouted
from foreknow.experiments.frontier.sources import all_outcomes, entrants, gflop_per_token, item_groups
from foreknow.metrics.frontier.summary import frontier
from foreknow.store import Run
from foreknow.tasks.importers.evaluations import logs_in, read_evaluations
from foreknow.tasks.reading.outcomes import Outcomes

_NAMED = 5


class _Tally(NamedTuple):
    """The sum and the count of the values that are known."""

    total: Float[np.ndarray, "items models"]
    n_known: Int[np.ndarray, "items models"]


def analyse(
    sources: Sequence[str | Path | Run],
    prices: Mapping[str, float],
    encoding: str | None = None,
    seed: int = 0,
    only: Sequence[str] = (),
    score: str | None = None,
) -> FrontierResult:
    """Find the frontier over the items that every model has an outcome for.

    Routers are scored too, if the sources are runs of one task.

    Args:
        sources: Runs, evaluation logs or tables of outcomes.
        prices: A price per sample, by model, in place of the costs that the sources hold.
        encoding: The tables' encoding, if it is not to be detected.
        seed: Fixes the splits, the fits and the bootstrap.
        only: The models to use. By default all.
        score: The logs' scorer that is the outcome, where they have several.
    """
    paths = [source.path if isinstance(source, Run) else Path(source) for source in sources]
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise ForeknowError("Give a table, some logs or some runs, each of them once.")
    logs_at = {path: logs_in(path) for path in paths}
    logs = read_evaluations([file for own in logs_at.values() for file in own], score)
    others = [path for path in paths if not logs_at[path]]
    runs = entrants([Run(path) for path in others if path.is_dir()])
    files = [path for path in others if not path.is_dir()]
    outcomes = all_outcomes(runs, logs, files, encoding, only)
    models = outcomes.models.names
    if len(models) < 2:
        raise ForeknowError(f"A frontier needs two or more models, and there is only {models[0]}. Add another.")

    successes, samples = _tally(outcomes, outcomes.success)
    kept = samples.min(axis=1) > 0
    if not kept.any():
        sparsest = models[(samples > 0).sum(axis=0).argmin()]
        raise ForeknowError(
            f"No item has an outcome from every model; {sparsest} has the fewest. Leave it out, or check the ids."
        )
    missing = _missing(outcomes, samples, kept)
    cost, cost_notes = _costs(outcomes, prices, kept)
    in_gflop = not files and not logs and not prices and cost is not None
    unpriced_runs = [name for run, name, _ in runs if gflop_per_token(run) and name in models and name not in prices]
    if unpriced_runs and cost is not None and not in_gflop:
        raise ForeknowError("A run's cost is in GFLOP, which cannot be set beside prices. Give --cost for every run.")

    x, n, items = successes[kept].round().astype(int), samples[kept], _item_names(outcomes, kept)
    groups = item_groups(runs, items)
    found = frontier(x, n, cost, models, seed, groups)
    benchmarks = np.array([outcomes.benchmark_of.get(item, "(none)") for item in items])
    n_benchmarks = len(set(benchmarks))
    if n_benchmarks > MAX_BENCHMARKS:
        cost_notes.append(f"There are more than {MAX_BENCHMARKS} benchmarks, so their items are only pooled.")
    elif n_benchmarks > 1:
        found["benchmarks"], found["average"] = by_benchmark(x, n, cost, models, benchmarks, groups, seed)
    if in_gflop and any(entrant.benchmark for entrant in runs):
        found["routing"] = NotRouted(reason="the runs are of several tasks. Give those of one task for routers")
    elif in_gflop:
        # Routers fit probes, whose libraries a table of outcomes should not wait for.
        from foreknow.experiments.frontier.routers import route

        found["routing"] = route({name: run for run, name, _ in runs}, found["models"], items, seed)
    return FrontierResult(
        cost_unit="GFLOP per item" if in_gflop else "cost per item",
        missing=missing,
        notes=[*outcomes.notes, *_missing_notes(missing, len(kept)), *cost_notes],
        **found,
    )


def _tally(outcomes: Outcomes, values: np.ndarray) -> _Tally:
    n_items, n_models = len(outcomes.items.names), len(outcomes.models.names)
    known = ~np.isnan(values)
    cells = (outcomes.items.codes * n_models + outcomes.models.codes)[known]
    total = np.bincount(cells, values[known], n_items * n_models)
    count = np.bincount(cells, None, n_items * n_models)
    return _Tally(total.reshape(n_items, n_models), count.reshape(n_items, n_models))


def _item_names(outcomes: Outcomes, wanted: Bool[np.ndarray, " items"]) -> list[str]:
    return [outcomes.items.names[index] for index in np.flatnonzero(wanted)]


def _missing(outcomes: Outcomes, samples: Int[np.ndarray, "items models"], kept: np.ndarray) -> Missing:
    empty_cells = zip(outcomes.models.names, (samples == 0).sum(axis=0).tolist(), strict=True)
    return Missing(
        n_without_outcome=int(np.isnan(outcomes.success).sum()),
        items_left_out=_item_names(outcomes, ~kept),
        cells_by_model={model: count for model, count in empty_cells if count},
    )


def _missing_notes(missing: Missing, n_items: int) -> list[str]:
    notes = []
    if missing.n_without_outcome:
        notes.append(f"{missing.n_without_outcome} samples have no outcome and are left out.")
    if missing.items_left_out:
        notes.append(
            f"Left out, for want of an outcome from {_first_few(list(missing.cells_by_model))}: "
            f"{len(missing.items_left_out)} of {n_items} items ({_first_few(missing.items_left_out)})."
        )
    return notes


def _costs(outcomes: Outcomes, prices: Mapping[str, float], kept: np.ndarray) -> tuple[np.ndarray | None, list[str]]:
    """Return each model's mean cost on each kept item, and notes on costs that were lacking.

    The costs are None if some model has none at all.
    """
    assert outcomes.cost is not None
    models, tally = outcomes.models.names, _tally(outcomes, outcomes.cost)
    total, count = tally.total[kept].astype(float), tally.n_known[kept]
    for name, price in prices.items():
        if name not in models or not 0 <= price < np.inf:
            raise ForeknowError(
                f"--cost needs a model of the table and a price of 0 or more, not {name}={price}. "
                f"{suggest(name, models)}"
            )
        total[:, models.index(name)] = price
        count[:, models.index(name)] = 1
    if lacking := [name for name, own in zip(models, count.T, strict=True) if not own.any()]:
        names = _first_few(lacking)
        return None, [f"There are no costs for {names}, so nothing is given by cost. Add them with --cost MODEL=PRICE."]
    notes = [] if count.all() else [f"{(count == 0).sum()} cells have no cost, and are charged their model's mean."]
    model_means = total.sum(axis=0) / count.sum(axis=0)
    return np.where(count > 0, total / np.maximum(count, 1), model_means), notes


def _first_few(names: Sequence[str]) -> str:
    listed = ", ".join(name[:40] for name in names[:_NAMED])
    return f"{listed} and {len(names) - _NAMED} more" if len(names) > _NAMED else listed
