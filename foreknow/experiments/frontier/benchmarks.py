"""A frontier for each benchmark, and their average, which is how the paper gives its figures."""

from collections.abc import Sequence

import numpy as np

from foreknow.metrics.frontier.oracles import Counts, Rates
from foreknow.metrics.frontier.sampling import SAVINGS, interval
from foreknow.metrics.frontier.summary import frontier_with_errors
from foreknow.records import Row

MAX_BENCHMARKS = 100
AVERAGE = "average"
FIGURES = ("best_single", "oracle", *SAVINGS)


def by_benchmark(
    x: Counts, n: Counts, cost: Rates | None, models: Sequence[str], names: np.ndarray, groups: np.ndarray, seed: int
) -> tuple[list[Row], Row]:
    """Return a row for each benchmark, and their unweighted average. Each has its own best single model.

    Args:
        x, n, cost, models: Successes, samples and cost, by item and model.
        names: Each item's benchmark.
        groups: Items that are not independent share a value.
        seed: The seed of the fits and the bootstrap.
    """
    found = {}
    for offset, name in enumerate(sorted(set(names.tolist()))):
        own = names == name
        own_cost = None if cost is None else cost[own]
        # Each benchmark has its own seed, so that their draws are independent.
        found[name] = frontier_with_errors(x[own], n[own], own_cost, models, seed + offset, groups[own])
    corrected = all(results["oracle"]["corrected"] is not None for results, _ in found.values())
    estimate = "corrected" if corrected else "naive"

    rows = []
    for name, (results, _) in found.items():
        best = results["best_single"]["model"]
        rows.append({"benchmark": name, "n_items": results["n_items"], "estimate": estimate, "best_model": best})
    average: Row = {"benchmark": AVERAGE, "n_items": len(x), "estimate": estimate}
    for figure in FIGURES:
        key = "quality" if figure == "best_single" else estimate
        for row, (results, _) in zip(rows, found.values(), strict=True):
            values = results.get(figure) or {}
            row |= {figure: values.get(key), f"{figure}_ci": values.get(f"{key}_ci")}
        # A saving is undefined on a benchmark that one model solves whole, and is averaged over the others.
        defined = [row for row in rows if row[figure] is not None]
        errors = [found[row["benchmark"]][1].get((figure, key)) for row in defined]
        mean = float(np.mean([row[figure] for row in defined])) if defined else None
        known = [own for own in errors if own is not None]
        mean_errors = np.mean(known, axis=0) if defined and len(known) == len(defined) else None
        average |= {figure: mean, f"{figure}_ci": interval(mean, mean_errors), f"{figure}_benchmarks": len(defined)}
    return rows, average
