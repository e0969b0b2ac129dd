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
    rates = x / n
    oracle: Row = {"naive": oracles.naive(x, n)} | dict.fromkeys(
        ("corrected", "cross_fit", "extrapolated", "graphical")
    )
    pairs = {"naive": [(rates, rates)]}
    if (n > 1).mean() >= 0.5:
        pairs["cross_fit"] = list(oracles.halves(x, n, seed))
        oracle["cross_fit"] = min(float(oracles.scored_choices(pairs["cross_fit"]).mean()), oracle["naive"])
        fit = min((latent.fit(x, n, product, True, seed) for product in (True, False)), key=lambda own: own.score)
        pairs["corrected"] = [(draw, draw) for draw in fit.draws(x, n, seed)]
        raw = {
            "corrected": float(np.mean([draw.max(axis=1).mean() for draw, _ in pairs["corrected"]])),
            "extrapolated": oracles.extrapolated(x, n),
            "graphical": float(latent.fit(x, n, True, False, seed).estimates(x, n).max(axis=1).mean()),
        }
        oracle |= {name: _within(value, oracle["cross_fit"], oracle["naive"]) for name, value in raw.items()}
        oracle["clipped"] = {name: value for name, value in raw.items() if value != oracle[name]}
        oracle |= {"reason": "extrapolation needs three samples per item"} if raw["extrapolated"] is None else {}
    else:
        oracle["reason"] = _ONE_SAMPLE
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
    points = np.array([(row["cost"], row["quality"]) for row in singles])
    traced = {name: curves.envelope(np.vstack([curves.trace(own, cost), points])) for name, own in pairs.items()}
    return results | _by_cost(traced, singles, best, oracle), pairs


def _within(value: float | None, low: float, high: float) -> float | None:
    return None if value is None else min(max(value, low), high)


def _reduction(quality: float | None, best: Row) -> float | None:
    return None if quality is None or best["quality"] == 1 else 1 - (1 - quality) / (1 - best["quality"])


def _singles(x: Counts, n: Counts, cost: Rates | None, models: Sequence[str]) -> list[Row]:
    return [
        {"model": name, "quality": float(own.mean()), "cost": None if cost is None else float(cost[:, column].mean())}
        | {"reliability": float(np.abs(2 * own[repeated] - 1).mean()) if repeated.any() else None}
        for column, (name, own, repeated) in enumerate(zip(models, (x / n).T, n.T > 1, strict=True))
    ]


def _rank_correlation(singles: Sequence[Row], other: str) -> Row | None:
    points = np.array(
        [(row["reliability"], row[other]) for row in singles if None not in (row["reliability"], row[other])]
    )
    if len(points) < 4 or not np.ptp(points, axis=0).all():
        return None
    return dict(zip(("rho", "p"), map(float, scipy.stats.spearmanr(*points.T)), strict=True))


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
        bounds = Estimate.mean(passes.max(axis=1), groups[kept]).interval
        row["oracle_ci"] = bounds and np.clip(bounds, 0, 1).tolist()
        if cost is not None:
            curve = curves.envelope(curves.trace([(passes, passes)], k * cost[kept]))
            row |= {"cost": float(curve[-1, 0]), "curve": curve.tolist()}
        rows.append(row)
    return rows


def _by_cost(traced: dict[str, curves.Curve], singles: Sequence[Row], best: Row, oracle: Row) -> Row:
    def bracketed(values: Row, sign: int) -> Row:
        if "corrected" in values:
            corrected = _within(sign * values["corrected"], sign * values["cross_fit"], sign * values["naive"])
            values["corrected"] = corrected and sign * corrected
        return dict.fromkeys(ESTIMATES) | values

    def at(cost: float) -> Row:
        return bracketed(
            {
                name: min(curves.quality_at(curve, cost), max(oracle[name], best["quality"]))
                for name, curve in traced.items()
            },
            1,
        )

    budgets = []
    for cost in sorted({row["cost"] for row in singles}):
        single = max((row for row in singles if row["cost"] <= cost), key=lambda row: (row["quality"], -row["cost"]))
        budgets.append(
            {"cost": cost, "best_single": single["model"], "best_single_quality": single["quality"]} | at(cost)
        )
    needed = bracketed({name: curves.cost_of(curve, best["quality"]) for name, curve in traced.items()}, -1)
    return {
        "by_cost": budgets,
        "error_reduction_at_equal_cost": {
            name: _reduction(quality, best) for name, quality in at(best["cost"]).items()
        },
        "cost_saved_at_equal_quality": {
            name: None if cost is None or not best["cost"] else 1 - cost / best["cost"] for name, cost in needed.items()
        },
        "curves": {name: curve.tolist() for name, curve in traced.items()},
    }
