"""The frontier's figures, from counts of every model's successes on every item."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from foreknow.metrics.frontier import curves, latent, oracles, sampling
from foreknow.metrics.frontier.oracles import Counts, Rates
from foreknow.metrics.results import Estimate

Row = dict[str, Any]
ESTIMATES = ("naive", "corrected", "cross_fit")
_ONE_SAMPLE = (
    "with one sample per item, a model's luck cannot be told from its skill, so the naive oracle cannot be corrected. "
    "It is exact only if decoding is greedy, and otherwise the truth lies between it and the best single model"
)


def frontier(
    x: Counts, n: Counts, cost: Rates | None, models: Sequence[str], seed: int = 0, groups: np.ndarray | None = None
) -> Row:
    """Estimate the oracles and what they save, with intervals.

    Args:
        x, n: Successes and samples, by item and model.
        cost: A sample's cost, by item and model, if it is known.
        models: The models' names.
        seed: The seed of the splits, the fits and the bootstrap.
        groups: Items that are not independent share a value.
    """
    return frontier_with_errors(x, n, cost, models, seed, groups)[0]


def frontier_with_errors(
    x: Counts, n: Counts, cost: Rates | None, models: Sequence[str], seed: int, groups: np.ndarray | None
) -> tuple[Row, sampling.Errors]:
    """Return what `frontier` does, and the bootstrap's draws, from which intervals for averages are made."""
    groups = np.arange(len(x)) if groups is None else groups
    results, pairs = _estimates(x, n, cost, models, groups, seed)
    errors, n_groups = sampling.sampling_errors(x, n, cost, pairs, groups, seed), len(np.unique(groups))
    sampling.add_intervals(results, errors, n_groups)
    gain = sampling.gain_finding(results["oracle"]["cross_fit"], results["best_single"]["quality"], errors, n_groups)
    return results | {"verdict": gain.verdict, "gain": gain}, errors


def _estimates(
    x: Counts, n: Counts, cost: Rates | None, models: Sequence[str], groups: np.ndarray, seed: int
) -> tuple[Row, sampling.Pairs]:
    """Return every figure without its interval, and the rates that the bootstrap needs for those."""
    rates = x / n
    oracle, pairs = _oracles(x, n, seed)
    singles = _singles(x, n, cost, models)
    best = max(singles, key=lambda row: (row["quality"], -(row["cost"] or 0)))
    results = {
        "n_items": len(x),
        "samples": {"least": int(n.min()), "most": int(n.max())},
        "models": singles,
        "best_single": dict(best),
        "oracle": oracle,
        "error_reduction": {name: _reduction(oracle[name], best) for name in (*ESTIMATES, "extrapolated", "graphical")},
        "post_hoc": _post_hoc(x, n, cost, groups),
        "any_model": float(1 - (1 - rates).prod(axis=1).mean()),
        "reliability": {name: _rank_correlation(singles, name) for name in ("quality", "cost")},
        "topic_entropy": oracles.gain_by_entropy(len(models), seed),
    }
    if cost is None:
        return results | {"by_cost": None, "reason": "no costs were given"}, pairs
    single_points = np.array([(row["cost"], row["quality"]) for row in singles])
    traced = {}
    for name, own_pairs in pairs.items():
        points = np.vstack([curves.trace(own_pairs, cost), single_points])
        traced[name] = curves.envelope(points)
    return results | _by_cost(traced, singles, best, oracle), pairs


def _oracles(x: Counts, n: Counts, seed: int) -> tuple[Row, sampling.Pairs]:
    """Return each estimate of the oracle's success, and the rates that it chooses and scores by."""
    rates = x / n
    naive = oracles.naive(x, n)
    oracle: Row = {"naive": naive, "corrected": None, "cross_fit": None, "extrapolated": None, "graphical": None}
    pairs = {"naive": [(rates, rates)]}
    if (n > 1).mean() < 0.5:
        return oracle | {"reason": _ONE_SAMPLE}, pairs

    pairs["cross_fit"] = list(oracles.halves(x, n, seed))
    cross_fit = min(float(oracles.scored_choices(pairs["cross_fit"]).mean()), naive)
    oracle["cross_fit"] = cross_fit

    fits = [latent.fit(x, n, product=product, spread=True, seed=seed) for product in (True, False)]
    best_fit = min(fits, key=lambda fit: fit.score)
    true_rates = list(best_fit.draws(x, n, seed))
    pairs["corrected"] = [(draw, draw) for draw in true_rates]
    graphical = latent.fit(x, n, product=True, spread=False, seed=seed)
    unclipped = {
        "corrected": float(np.mean([draw.max(axis=1).mean() for draw in true_rates])),
        "extrapolated": oracles.extrapolated(x, n),
        "graphical": float(graphical.estimates(x, n).max(axis=1).mean()),
    }

    # In expectation the truth lies between the cross-fitted oracle and the naive one.
    oracle["clipped"] = {}
    for name, value in unclipped.items():
        oracle[name] = _within(value, cross_fit, naive)
        if oracle[name] != value:
            oracle["clipped"][name] = value
    if unclipped["extrapolated"] is None:
        oracle["reason"] = "extrapolation needs three samples per item"
    return oracle, pairs


def _within(value: float | None, low: float, high: float) -> float | None:
    return None if value is None else min(max(value, low), high)


def _reduction(quality: float | None, best: Row) -> float | None:
    """Return the share of the best single model's errors that are gone at this quality."""
    if quality is None or best["quality"] == 1:
        return None
    return 1 - (1 - quality) / (1 - best["quality"])


def _singles(x: Counts, n: Counts, cost: Rates | None, models: Sequence[str]) -> list[Row]:
    """Return each model's success, cost and reliability, which is how far its samples agree."""
    rows = []
    for column, (name, rates) in enumerate(zip(models, (x / n).T, strict=True)):
        repeated = n[:, column] > 1
        agreement = np.abs(2 * rates[repeated] - 1)
        row = {
            "model": name,
            "quality": float(rates.mean()),
            "cost": None if cost is None else float(cost[:, column].mean()),
            "reliability": float(agreement.mean()) if repeated.any() else None,
        }
        rows.append(row)
    return rows


def _rank_correlation(singles: Sequence[Row], other: str) -> Row | None:
    """Correlate the models' reliability with another of their figures, if four or more have both."""
    pairs = [(row["reliability"], row[other]) for row in singles]
    points = np.array([pair for pair in pairs if None not in pair])
    if len(points) < 4 or not np.ptp(points, axis=0).all():
        return None
    rho, p = scipy.stats.spearmanr(*points.T)
    return {"rho": float(rho), "p": float(p)}


def _post_hoc(x: Counts, n: Counts, cost: Rates | None, groups: np.ndarray) -> list[Row]:
    """Return a row for each k: the success if a free, perfect judge picks among k paid samples."""
    most, rows = oracles.usual_samples(n), []
    kept = n.min(axis=1) >= most
    for k in sorted({k for k in (1, 2, 5, 10, most) if k <= most}):
        passes = oracles.pass_at(x[kept], n[kept], k)
        row: Row = {
            "k": k,
            "n_items": int(kept.sum()),
            "best_single": float(passes.mean(axis=0).max()),
            "oracle": float(passes.max(axis=1).mean()),
        }
        bounds = Estimate.mean(passes.max(axis=1), groups[kept]).as_share().interval
        row["oracle_ci"] = bounds and list(bounds)
        if cost is not None:
            curve = curves.envelope(curves.trace([(passes, passes)], k * cost[kept]))
            row |= {"cost": float(curve[-1, 0]), "curve": curve.tolist()}
        rows.append(row)
    return rows


def _by_cost(traced: dict[str, curves.Curve], singles: Sequence[Row], best: Row, oracle: Row) -> Row:
    """Read off the oracles' curves their success at each model's cost, and what they save."""

    def qualities_at(cost: float) -> Row:
        qualities = {}
        for name, curve in traced.items():
            ceiling = max(oracle[name], best["quality"])
            qualities[name] = min(curves.quality_at(curve, cost), ceiling)
        return _bracketed(qualities, sign=1)

    budgets = []
    for cost in sorted({row["cost"] for row in singles}):
        affordable = [row for row in singles if row["cost"] <= cost]
        single = max(affordable, key=lambda row: (row["quality"], -row["cost"]))
        budget = {"cost": cost, "best_single": single["model"], "best_single_quality": single["quality"]}
        budgets.append(budget | qualities_at(cost))

    fewer_errors = {}
    for name, quality in qualities_at(best["cost"]).items():
        fewer_errors[name] = _reduction(quality, best)

    costs_needed = {name: curves.cost_of(curve, best["quality"]) for name, curve in traced.items()}
    cost_saved = {}
    for name, cost in _bracketed(costs_needed, sign=-1).items():
        cost_saved[name] = None if cost is None or not best["cost"] else 1 - cost / best["cost"]

    return {
        "by_cost": budgets,
        "error_reduction_at_equal_cost": fewer_errors,
        "cost_saved_at_equal_quality": cost_saved,
        "curves": {name: curve.tolist() for name, curve in traced.items()},
    }


def _bracketed(values: Row, sign: int) -> Row:
    """Keep the corrected estimate between the other two, and give None for any that is absent.

    `sign` is 1 for a figure that luck raises, such as success, and -1 for one that it lowers.
    """
    bracketed = dict.fromkeys(ESTIMATES) | values
    if "corrected" in values:
        corrected = _within(sign * values["corrected"], sign * values["cross_fit"], sign * values["naive"])
        bracketed["corrected"] = corrected and sign * corrected
    return bracketed
