"""Scores and compares forecasts of every kind, with their intervals and paired tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from foreknow.errors import Undefined
from foreknow.metrics.bootstrap import mean_interval, percentile_interval
from foreknow.metrics.calibration import calibration
from foreknow.metrics.discrimination import (
    as_outcomes,
    auroc,
    auroc_draws,
    average_precision,
    delong_variance,
    perfect_ranking_interval,
    risk_by_coverage,
    weighted_auroc,
)
from foreknow.metrics.intervals import widened
from foreknow.records import Forecast


def score_forecasts(
    y: ArrayLike,
    forecasts: Sequence[Forecast],
    *,
    groups: ArrayLike | None = None,
    topics: ArrayLike | None = None,
    reference: str | None = None,
    min_class: int = 1,
    seed: int = 0,
) -> dict[str, Any]:
    """Score each forecast, and test `reference` against each other one (with None, every pair).

    Args:
        y: One outcome per row, as true or false.
        forecasts: The forecasts, each with one score per row.
        groups: Rows that are not independent share a value. Intervals are DeLong's, or a cluster
            bootstrap's when a group has several rows.
        topics: One per row, for the AUROC within topics.
        reference: The `source` of one of the forecasts.
        min_class: The fewest groups that successes, and failures, must each occur in. With fewer, the AUROC is
            None and has a `reason`.
        seed: The seed of the bootstrap.

    Returns:
        `n_items`, `n_successes`, `accuracy`, `forecasts` by source, and the paired `comparisons`.
    """
    outcomes = as_outcomes(y)
    if not len(outcomes):
        raise Undefined("There are no outcomes to score.")
    scores = {forecast.source: np.asarray(forecast.scores, dtype=float) for forecast in forecasts}
    if len(scores) < len(forecasts) or any(s.shape != outcomes.shape for s in scores.values()):
        raise Undefined(f"Each forecast needs a name of its own and {len(outcomes)} scores, one per outcome.")
    rows = _Rows(
        outcomes,
        np.arange(len(outcomes)) if groups is None else _codes(groups),
        None if topics is None else _codes(topics),
        min_class,
        seed,
    )
    inflation = {forecast.source: forecast.variance_inflation for forecast in forecasts}
    pairs = [(a, b) for a, b in combinations(scores, 2) if reference in (None, a, b)]
    pairs = [(b, a) if b == reference else (a, b) for a, b in pairs]
    comparisons = [
        {"a": a, "b": b} | _compare(rows, scores[a], scores[b], (inflation[a], inflation[b])) for a, b in pairs
    ]
    _add_holm(comparisons)
    return {
        "n_items": len(outcomes),
        "n_successes": int(outcomes.sum()),
        "accuracy": float(outcomes.mean()),
        "forecasts": {f.source: _score(rows, f, scores[f.source]) for f in forecasts},
        "comparisons": comparisons,
    }


def compare_forecasts(
    y: ArrayLike, a: Forecast, b: Forecast, *, groups: ArrayLike, min_class: int = 1, seed: int = 0
) -> dict[str, Any]:
    """Test the AUROC of `a` against that of `b`, as `score_forecasts` does, without scoring either."""
    rows = _Rows(as_outcomes(y), _codes(groups), None, min_class, seed)
    first, second = (np.asarray(forecast.scores, dtype=float) for forecast in (a, b))
    return _compare(rows, first, second, (a.variance_inflation, b.variance_inflation))


def too_few(y: np.ndarray, groups: np.ndarray, min_class: int) -> str | None:
    """Say why these outcomes cannot support an AUROC, or return None if they can."""
    for name, rows in sorted((("successes", y), ("failures", ~y)), key=lambda pair: pair[1].sum()):
        count = len(np.unique(groups[rows]))
        if count < min_class:
            spread = f" in {count} distinct groups" if count != rows.sum() else ""
            return f"too few {name}: {int(rows.sum())} of {len(y)}{spread}, where {min_class} are needed"
    return None


def _codes(labels: ArrayLike) -> np.ndarray:
    return np.unique(np.asarray(labels).astype(str), return_inverse=True)[1]


@dataclass(frozen=True)
class _Rows:
    y: np.ndarray
    groups: np.ndarray
    topics: np.ndarray | None
    min_class: int
    seed: int

    def where(self, keep: np.ndarray) -> "_Rows":
        topics = None if self.topics is None else self.topics[keep]
        return _Rows(self.y[keep], self.groups[keep], topics, self.min_class, self.seed)

    @property
    def clustered(self) -> bool:
        return len(np.unique(self.groups)) < len(self.groups)

    def require(self, count: int) -> None:
        if reason := too_few(self.y, self.groups, count):
            raise Undefined(reason)

    def draws(self, scores: np.ndarray, strata: np.ndarray | None = None) -> np.ndarray:
        return auroc_draws(self.y, scores, self.groups, self.seed, strata)

    def within_topic(self, scores: np.ndarray) -> float:
        if self.topics is None:
            raise Undefined("the items have no topics")
        value = weighted_auroc(np.ones((1, len(scores))), self.y, scores, self.topics)[0]
        if np.isnan(value):
            raise Undefined("no topic holds both a success and a failure")
        return float(value)


def _score(rows: _Rows, forecast: Forecast, scores: np.ndarray) -> dict[str, Any]:
    present = ~np.isnan(scores)
    rows, scores = rows.where(present), scores[present]
    out: dict[str, Any] = dict.fromkeys(("auroc", "auroc_ci", "auroc_within_topic", "aupr", "aurc"))
    out |= {"timing": forecast.timing, "n": len(scores), "n_missing": int((~present).sum())}
    out |= {"n_distinct": len(np.unique(scores)), "is_probability": forecast.is_probability}
    if forecast.tokens is not None:
        out["tokens"] = forecast.tokens
    if out["n_missing"]:
        out["missing_reason"] = forecast.missing_reason or "no score was given"
    if not len(scores):
        return out | {"reason": out["missing_reason"]}
    if forecast.is_probability:
        if scores.min() < 0 or scores.max() > 1:
            raise Undefined(f"{forecast.source} is marked as a probability but leaves the range 0 to 1.")
        out |= calibration(rows.y, scores)
        one_group = (rows.groups == rows.groups[0]).all()
        out["overconfidence_ci"] = None if one_group else mean_interval(scores - rows.y, rows.groups, rows.seed)
    try:
        rows.require(rows.min_class)
        out["auroc"] = auroc(rows.y, scores)
        out["aupr"] = average_precision(rows.y, scores)
        out["aurc"] = float(risk_by_coverage(rows.y, scores).mean())
        rows.require(2)
        inflation = out["variance_inflation"] = forecast.variance_inflation
        out |= _interval(rows, scores, out["auroc"])
        out["auroc_variance"] *= inflation
        interval = perfect_ranking_interval(out["auroc"], rows.y, rows.groups) or out["auroc_ci"]
        out["auroc_ci"] = np.clip(widened(interval, out["auroc"], inflation), 0, 1).tolist()
        within = out["auroc_within_topic"] = rows.within_topic(scores)
        if_perfect = perfect_ranking_interval(within, rows.y, rows.groups, rows.topics)
        interval = if_perfect or percentile_interval(rows.draws(scores, rows.topics))
        out["auroc_within_topic_ci"] = np.clip(widened(interval, within, inflation), 0, 1).tolist()
    except Undefined as error:
        out["reason"] = str(error)
    return out


def _interval(rows: _Rows, scores: np.ndarray, value: float) -> dict[str, Any]:
    if rows.clustered:
        draws = rows.draws(scores)
        return {
            "auroc_ci": percentile_interval(draws),
            "auroc_variance": float(np.nanvar(draws, ddof=1)),
            "ci_method": "cluster bootstrap",
            "n_draws_discarded": int(np.isnan(draws).sum()),
        }
    variance = delong_variance(rows.y, scores)
    return {"auroc_ci": _around(value, variance), "auroc_variance": variance, "ci_method": "DeLong"}


def _around(value: float, variance: float) -> list[float]:
    half = float(scipy.stats.norm.ppf(0.975) * np.sqrt(variance))
    return [value - half, value + half]


def _compare(rows: _Rows, a: np.ndarray, b: np.ndarray, inflations: tuple[float, float]) -> dict[str, Any]:
    both = ~np.isnan(a) & ~np.isnan(b)
    rows, a, b = rows.where(both), a[both], b[both]
    out: dict[str, Any] = {"n": len(a)} | dict.fromkeys(("difference", "difference_ci", "z", "p", "p_holm"))
    try:
        rows.require(rows.min_class)
        difference = out["difference"] = auroc(rows.y, a) - auroc(rows.y, b)
        rows.require(2)
        if rows.clustered:
            draws = rows.draws(a) - rows.draws(b)
            variance, interval = float(np.nanvar(draws, ddof=1)), percentile_interval(draws)
        else:
            variance = delong_variance(rows.y, a, minus=b)
            interval = _around(difference, variance)
        if variance < 1e-20:
            raise Undefined("the difference does not vary between items, so it cannot be tested")
        inflation = max(inflations)
        z = difference / (variance * inflation) ** 0.5
        p = float(2 * scipy.stats.norm.sf(abs(z)))
        out |= {"difference_ci": widened(interval, difference, inflation), "z": z, "p": p}
    except Undefined as error:
        out["reason"] = str(error)
    return out


def _add_holm(comparisons: list[dict[str, Any]]) -> None:
    tested = sorted((c for c in comparisons if c["p"] is not None), key=lambda c: c["p"])
    highest = 0.0
    for rank, comparison in enumerate(tested):
        highest = max(highest, min(1.0, comparison["p"] * (len(tested) - rank)))
        comparison["p_holm"] = highest
