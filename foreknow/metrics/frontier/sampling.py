"""Intervals for the frontier's figures: how they would vary with another sample of items.

Items are drawn with replacement, and the best single model is chosen again in each draw. The latent
models are not fitted again, so the estimates that rest on them borrow the spread of the others,
and gain a term for the error of the correction itself.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from foreknow.metrics.bootstrap import resample_sums
from foreknow.metrics.frontier import curves, oracles
from foreknow.metrics.frontier.oracles import Counts, Rates
from foreknow.metrics.intervals import clopper_pearson
from foreknow.metrics.results import Estimate
from foreknow.metrics.verdicts import Finding, judge, too_little_data

Errors = dict[tuple[str, str], np.ndarray]
"""Each bootstrap draw's value less the whole sample's, under keys such as ("oracle", "naive")."""
Pairs = Mapping[str, Sequence[tuple[Rates, Rates]]]
"""Rates to choose a model by and rates to score the choice by, under each estimate's name."""

MATERIAL_SUCCESS = 0.02
"""The smallest gain in success rate that matters. A "no" must rule out one of this size."""
FEWEST_GROUPS = 20
SAVINGS = ("error_reduction", "error_reduction_at_equal_cost", "cost_saved_at_equal_quality")


def sampling_errors(x: Counts, n: Counts, cost: Rates | None, pairs: Pairs, groups: np.ndarray, seed: int) -> Errors:
    """Bootstrap the oracles and the savings. `pairs` holds `naive`, and `cross_fit` if there are samples enough."""
    if len(np.unique(groups)) < 2:
        return {}

    def means(by_item: np.ndarray) -> np.ndarray:
        """Average columns over the whole sample, in row 0, and then over each draw."""
        sums = resample_sums(np.c_[by_item, np.ones(len(x))], groups, seed)
        return np.vstack([by_item.reshape(len(x), -1).mean(axis=0), sums[:, :-1] / sums[:, -1:]])

    qualities = means(x / n)
    costs = None if cost is None else means(cost)
    best = (qualities - (0 if costs is None else 1e-12 * costs / max(costs.max(), 1e-300))).argmax(axis=1)[:, None]
    best_quality = np.take_along_axis(qualities, best, axis=1)[:, 0]
    drawn = {("best_single", "quality"): best_quality}
    for name in ("naive", "cross_fit"):
        if name not in pairs:
            continue
        drawn["oracle", name] = means(oracles.scored_choices(pairs[name]))[:, 0]
        drawn["gain", name] = drawn["oracle", name] - best_quality
        if cost is not None and costs is not None:
            traced_cost, traced_quality = map(means, curves.trace_by_item(pairs[name], cost))
            best_cost = np.take_along_axis(costs, best, axis=1)[:, 0]
            point_costs, point_qualities = np.c_[traced_cost, best_cost], np.c_[traced_quality, best_quality]
            at_equal_cost = curves.highest_within(point_costs, point_qualities, best_cost)
            needed = -curves.highest_within(-point_qualities, -point_costs, -best_quality)
            drawn["error_reduction_at_equal_cost", name] = _saved(1 - at_equal_cost, 1 - best_quality)
            drawn["cost_saved_at_equal_quality", name] = _saved(needed, best_cost)
    if "cross_fit" in pairs and (by_item := oracles.extrapolated_by_item(x, n)) is not None:
        within = np.maximum(means(by_item)[:, 0], drawn["oracle", "cross_fit"])
        drawn["oracle", "extrapolated"] = np.minimum(within, drawn["oracle", "naive"])
    for name in [name for figure, name in drawn if figure == "oracle"]:
        drawn["error_reduction", name] = _saved(1 - drawn["oracle", name], 1 - best_quality)

    errors = {key: values[1:] - values[0] for key, values in drawn.items()}
    for figure in ("oracle", *SAVINGS):
        if (figure, "cross_fit") in errors:
            wider = max(errors[figure, "naive"], errors[figure, "cross_fit"], key=lambda own: np.nan_to_num(own).var())
            # The correction may be off by up to half the gap between the two estimates that bracket the truth.
            # The offsets are the same in every benchmark, as that error does not average away.
            gap = drawn[figure, "naive"][0] - drawn[figure, "cross_fit"][0]
            offsets = np.linspace(-0.5, 0.5, len(wider))
            errors[figure, "corrected"] = errors[figure, "graphical"] = wider + gap * offsets
    return errors


def _saved(left: np.ndarray, of: np.ndarray) -> np.ndarray:
    return 1 - left / np.where(of > 1e-12, of, np.nan)


def interval(value: float | None, errors: np.ndarray | None) -> list[float] | None:
    """Return the 95% interval of a figure that cannot pass 1, or None where most draws leave it undefined."""
    if value is None or errors is None or np.isnan(errors).mean() > 0.5:
        return None
    return np.minimum(value + np.nanpercentile(errors, [2.5, 97.5]), 1).tolist()


def add_intervals(results: dict[str, Any], errors: Errors, n_groups: int) -> None:
    """Put each estimate's interval beside it, under its name with `_ci`."""
    for figure in ("best_single", "oracle", *SAVINGS):
        values = results.get(figure) or {}
        for name in [name for own, name in errors if own == figure and name in values]:
            bounds = interval(values[name], errors[figure, name])
            if figure not in SAVINGS and values[name] in (0, 1):
                # No draw can differ from a perfect score, although another sample could.
                bounds = clopper_pearson(values[name] * n_groups, n_groups)
            values[f"{name}_ci"] = bounds


def gain_finding(cross_fit: float | None, best: float, errors: Errors, n_groups: int) -> Finding:
    """Decide whether choosing a model for each item beats the best single model.

    The verdict rests on the cross-fitted oracle, which luck cannot raise.

    Args:
        cross_fit: That oracle's success rate, or None with one sample per item.
        best: The best single model's success rate.
        errors: The bootstrap's draws, from `sampling_errors`.
        n_groups: How many independent items there are.
    """
    if cross_fit is None:
        return too_little_data("With one sample per item, luck cannot be told from skill.")
    if n_groups < FEWEST_GROUPS:
        return too_little_data(f"There are {n_groups} independent items, and a verdict needs {FEWEST_GROUPS}.")
    low, high = cross_fit - best + np.percentile(errors["gain", "cross_fit"], [2.5, 97.5])
    what = "The cross-fitted oracle's gain"
    found = judge(Estimate(cross_fit - best, (low, high)), what, material=-np.inf, form="+.3f")
    # Cross-fitting understates the gain, so it can show one and can never rule one out.
    reason = f"{what} is {found.effect:+.3f}; this estimate errs low."
    return found.model_copy(update={"ruled_out": None, "reason": reason})
