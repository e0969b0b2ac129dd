"""Sending each item to a small model or a large one, by a score that a deployed system could have."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from foreknow.metrics.bootstrap import resample
from foreknow.metrics.frontier.sampling import FEWEST_GROUPS, MATERIAL_SUCCESS
from foreknow.metrics.intervals import widened
from foreknow.metrics.results import Estimate
from foreknow.metrics.verdicts import Finding, judge, too_little_data

Row = dict[str, Any]


class Choice(NamedTuple):
    """One model's success and cost on each item."""

    quality: np.ndarray
    cost: np.ndarray


class Policy(NamedTuple):
    """A rule that sends items to the large model in the order of a score."""

    scores: np.ndarray
    """Items with the lowest scores go to the large model first, and those with none before them."""
    if_kept: np.ndarray
    """The policy's own cost on an item that stays with the small model, beyond that attempt."""
    if_sent: np.ndarray
    """Its own cost on an item that goes to the large model, beyond that attempt."""


def _curves(weights: np.ndarray, policy: Policy, small: Choice, large: Choice) -> tuple[np.ndarray, np.ndarray]:
    """Return a policy's cost and quality at every threshold, with a row for each draw.

    Items with equal scores are sent together. Interpolating between two thresholds then stands for
    sending a random share of them.
    """
    scores = np.nan_to_num(policy.scores, nan=-np.inf)
    order = np.argsort(scores, kind="stable")
    ends = np.r_[0, np.flatnonzero(np.r_[scores[order][1:] != scores[order][:-1], True]) + 1]
    weights = weights / weights.sum(axis=1, keepdims=True)

    def along(kept: np.ndarray, sent: np.ndarray) -> np.ndarray:
        return np.c_[weights @ kept, (weights * (sent - kept))[:, order]].cumsum(axis=1)[:, ends]

    return along(small.cost + policy.if_kept, large.cost + policy.if_sent), along(small.quality, large.quality)


def _midway(
    weights: np.ndarray, policy: Policy, small: Choice, large: Choice, may_spend_less: bool = False
) -> np.ndarray:
    """Return a policy's success at a budget midway between the models' costs, or NaN if it cannot keep to that."""
    costs, qualities = _curves(weights, policy, small, large)
    costs = np.maximum.accumulate(costs, axis=1)
    qualities = np.maximum.accumulate(qualities, axis=1) if may_spend_less else qualities
    budgets = weights @ (small.cost + large.cost) / weights.sum(axis=1) / 2
    draws = zip(budgets, costs, qualities, strict=True)
    return np.array([np.interp(budget, cost, quality, left=np.nan) for budget, cost, quality in draws])


def cost_routers(known_cost: np.ndarray) -> dict[str, Policy]:
    """Return the routers that know only what each item will cost, such as by its prompt's length."""
    free = np.zeros(len(known_cost))
    return {
        "router: cheapest items first": Policy(known_cost, free, free),
        "router: dearest items first": Policy(-known_cost, free, free),
    }


def lead(
    small: Choice,
    large: Choice,
    policy: Policy,
    rivals: Sequence[Policy],
    groups: np.ndarray,
    seed: int,
    inflation: float,
) -> Estimate:
    """Estimate a policy's lead in success over the best of some rivals, at the midway budget.

    The interval is above 0 only if the paired interval against every rival is. `inflation`
    multiplies its variance, for scores that come from cross-validation.
    """

    def leads(weights: np.ndarray) -> np.ndarray:
        own = _midway(weights, policy, small, large)
        return np.column_stack([own - _midway(weights, rival, small, large) for rival in rivals])

    values = leads(np.ones((1, len(groups))))[0]
    if np.isnan(values).any():
        return Estimate(None, reason="its own cost is above the budget")
    bounds = np.nanpercentile(resample(leads, groups, seed), [2.5, 97.5], axis=0).T
    wide = np.array([widened(own, value, inflation) for own, value in zip(bounds, values, strict=True)])
    return Estimate(values.min(), tuple(wide.min(axis=0)))


def routing_finding(
    small: Choice,
    large: Choice,
    probe: Policy,
    known_cost: np.ndarray,
    groups: np.ndarray,
    seed: int,
    inflation: float = 1,
) -> Finding:
    """Decide whether the probe's router beats chance and both routers that know only the costs.

    Args:
        small, large: Each model's success and cost on each item.
        probe: The router to judge.
        known_cost: What is known in advance of each item's cost, such as that of its prompt.
        groups: Items that are not independent share a value.
        seed: Fixes the bootstrap.
        inflation: Multiplies the variance, for scores that come from cross-validation.
    """
    free = np.zeros(len(groups))
    rivals = [Policy(free, free, free), *cost_routers(known_cost).values()]
    what = "Its lead in success over the best router that knows only the costs"
    return judged_lead(lead(small, large, probe, rivals, groups, seed, inflation), what, groups)


def judged_lead(effect: Estimate, what: str, groups: np.ndarray) -> Finding:
    """Turn a lead into a verdict, unless there are so few groups that the bootstrap is too narrow."""
    if (count := len(np.unique(groups))) < FEWEST_GROUPS:
        return too_little_data(f"There are {count} independent items, and a verdict needs {FEWEST_GROUPS}.")
    return judge(effect, what, material=MATERIAL_SUCCESS, form="+.3f")


def routing(small: Choice, large: Choice, policies: Mapping[str, Policy], groups: np.ndarray, seed: int) -> Row:
    """Score each policy at a budget midway between the two models' costs, where chance sends half the items.

    Returns:
        The `budget`, the `oracle_gain` over chance, and `policies`: a row for the oracle, for each
        policy and for chance. A row's `share` is the part of the oracle's gain that it achieves.
    """
    free, once = np.zeros(len(groups)), np.ones((1, len(groups)))
    oracle = Policy((small.quality - large.quality) / np.maximum(large.cost - small.cost, 1e-12), free, free)

    def midway(weights: np.ndarray, policy: Policy) -> np.ndarray:
        return _midway(weights, policy, small, large, may_spend_less=policy is oracle)

    def gain(weights: np.ndarray, policy: Policy) -> np.ndarray:
        return midway(weights, policy) - weights @ (small.quality + large.quality) / weights.sum(axis=1) / 2

    def drawn_gains(policy: Policy) -> np.ndarray:
        return resample(lambda weights: gain(weights, policy), groups, seed)

    oracle_gain = float(gain(once, oracle)[0])
    oracle_gains = drawn_gains(oracle)
    rows = []
    for name, policy in {"oracle": oracle, **policies, "chance": Policy(free, free, free)}.items():
        row: Row = {
            "policy": name,
            "quality": None,
            "share": None,
            "share_ci": None,
            "curve": _curve_to_show(policy, small, large),
            "own_cost": float((policy.if_kept + policy.if_sent).mean() / 2),
        }
        quality = float(midway(once, policy)[0])
        if np.isnan(quality):
            row["reason"] = "its own cost is above the budget"
        elif oracle_gain < 1e-12:
            row |= {"quality": quality, "reason": "the oracle gains nothing over chance"}
        else:
            gains = oracle_gains if policy is oracle else drawn_gains(policy)
            shares = gains / np.maximum(oracle_gains, 1e-12)
            row["quality"] = quality
            row["share"] = float(gain(once, policy)[0]) / oracle_gain
            row["share_ci"] = np.nanpercentile(shares, [2.5, 97.5]).tolist()
        rows.append(row)
    return {"budget": float((small.cost + large.cost).mean() / 2), "oracle_gain": oracle_gain, "policies": rows}


def _curve_to_show(policy: Policy, small: Choice, large: Choice) -> list[list[float]]:
    """Return a policy's cost and quality at up to 101 evenly spaced thresholds."""
    costs, qualities = _curves(np.ones((1, len(policy.scores))), policy, small, large)
    points = np.c_[costs[0], qualities[0]]
    shown = np.unique(np.linspace(0, len(points) - 1, 101).round().astype(int))
    return points[shown].tolist()
