"""Sending each item to a small model or a large one, by a score that a deployed system could have."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from foreknow.metrics.bootstrap import resample

Row = dict[str, Any]


class Choice(NamedTuple):
    """Per item."""

    quality: np.ndarray
    cost: np.ndarray


class Policy(NamedTuple):
    scores: np.ndarray
    """The lowest go to the large model first, and those that are missing before them."""
    if_kept: np.ndarray
    if_sent: np.ndarray
    """What the score costs beyond the attempt that is finally used."""


def _curves(weights: np.ndarray, policy: Policy, small: Choice, large: Choice) -> tuple[np.ndarray, np.ndarray]:
    """Cost and quality at every threshold. Equal scores go together, which interpolation turns into a coin toss."""
    scores = np.nan_to_num(policy.scores, nan=-np.inf)
    order = np.argsort(scores, kind="stable")
    ends = np.r_[0, np.flatnonzero(np.r_[scores[order][1:] != scores[order][:-1], True]) + 1]
    weights = weights / weights.sum(axis=1, keepdims=True)

    def along(kept: np.ndarray, sent: np.ndarray) -> np.ndarray:
        return np.c_[weights @ kept, (weights * (sent - kept))[:, order]].cumsum(axis=1)[:, ends]

    return along(small.cost + policy.if_kept, large.cost + policy.if_sent), along(small.quality, large.quality)


def routing(small: Choice, large: Choice, policies: Mapping[str, Policy], groups: np.ndarray, seed: int) -> Row:
    """Each policy at a budget midway between the two models' costs, where chance sends half the items."""
    free, once = np.zeros(len(groups)), np.ones((1, len(groups)))
    oracle = Policy((small.quality - large.quality) / np.maximum(large.cost - small.cost, 1e-12), free, free)

    def midway(weights: np.ndarray, policy: Policy) -> np.ndarray:
        costs, qualities = _curves(weights, policy, small, large)
        qualities = np.maximum.accumulate(qualities, axis=1) if policy is oracle else qualities
        budgets = weights @ (small.cost + large.cost) / weights.sum(axis=1) / 2
        return np.array(
            [
                np.interp(b, np.maximum.accumulate(c), q, left=np.nan)
                for b, c, q in zip(budgets, costs, qualities, strict=True)
            ]
        )

    def gain(weights: np.ndarray, policy: Policy) -> np.ndarray:
        return midway(weights, policy) - weights @ (small.quality + large.quality) / weights.sum(axis=1) / 2

    most, rows = float(gain(once, oracle)[0]), []

    def drawn_gains(policy: Policy) -> np.ndarray:
        return resample(lambda weights: gain(weights, policy), groups, seed)

    most_drawn = drawn_gains(oracle)
    for name, policy in {"oracle": oracle, **policies, "chance": Policy(free, free, free)}.items():
        costs, qualities = (values[0] for values in _curves(once, policy, small, large))
        shown = np.unique(np.linspace(0, len(costs) - 1, 101).round().astype(int))
        row: Row = {
            "policy": name,
            "quality": None,
            "share": None,
            "share_ci": None,
            "curve": np.c_[costs, qualities][shown].tolist(),
        }
        row["own_cost"] = float((policy.if_kept + policy.if_sent).mean() / 2)
        if np.isnan(quality := float(midway(once, policy)[0])):
            row["reason"] = "its own cost is above the budget"
        elif most < 1e-12:
            row |= {"quality": quality, "reason": "the oracle gains nothing over chance"}
        else:
            draws = (most_drawn if policy is oracle else drawn_gains(policy)) / np.maximum(most_drawn, 1e-12)
            row |= {
                "quality": quality,
                "share": float(gain(once, policy)[0]) / most,
                "share_ci": np.nanpercentile(draws, [2.5, 97.5]).tolist(),
            }
        rows.append(row)
    return {"budget": float((small.cost + large.cost).mean() / 2), "oracle_gain": most, "policies": rows}
