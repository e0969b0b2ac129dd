"""Curves of quality against cost, for an oracle that chooses a model for each item."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from foreknow.metrics.frontier.oracles import Rates

Curve = Float[np.ndarray, "points 2"]
"""Points of (cost, quality), in order of rising cost."""


def trace(pairs: Sequence[tuple[Rates, Rates]], cost: Rates) -> Curve:
    """Trace the oracle's mean cost and quality as cost is penalised more and more.

    At each price on cost, every item goes to the model with the highest success rate less price
    times cost.

    Args:
        pairs: Success rates to choose a model by, and rates to score that choice by. The curve is
            the mean over the pairs.
        cost: A sample's cost, by item and model.
    """
    costs, qualities = trace_by_item(pairs, cost)
    return np.c_[costs.mean(axis=0), qualities.mean(axis=0)]


def trace_by_item(pairs: Sequence[tuple[Rates, Rates]], cost: Rates) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's cost and quality at each price on cost, as two arrays of (items, prices)."""
    prices = _prices_on_cost(cost)
    rows = np.arange(len(cost))
    costs, qualities = np.zeros((2, len(prices), len(cost)))
    for index, price in enumerate(prices):
        charged = price * cost
        for seen, scored in pairs:
            chosen = (seen - charged).argmax(axis=1)
            costs[index] += cost[rows, chosen]
            qualities[index] += scored[rows, chosen]
    return costs.T / len(pairs), qualities.T / len(pairs)


def _prices_on_cost(cost: Rates) -> np.ndarray:
    """Return prices that run from one at which cost only breaks ties to one at which it alone decides."""
    means = cost.mean(axis=0)
    dearest = max(means.max(), 1e-300)
    cheapest = means[means > 0].min(initial=dearest)
    return np.r_[1e-12 / dearest, np.geomspace(0.003 / dearest, 30 / cheapest, 48), 1e9 / cheapest]


def highest_within(
    x: Float[np.ndarray, "draws points"], y: Float[np.ndarray, "draws points"], limit: Float[np.ndarray, " draws"]
) -> Float[np.ndarray, " draws"]:
    """Return, for each draw, the highest y that can be reached with x at most `limit`.

    A random mixture of two points counts too, so any place on the line between them can be reached.
    """
    within = x <= limit[:, None]
    highest = np.where(within, y, -np.inf).max(axis=1)
    for point in range(x.shape[1]):
        from_x, from_y = x[:, point, None], y[:, point, None]
        spans = within[:, point, None] & ~within
        share = (limit[:, None] - from_x) / np.where(spans, x - from_x, 1)
        highest = np.maximum(highest, np.where(spans, from_y + share * (y - from_y), -np.inf).max(axis=1))
    return highest


def envelope(points: Curve) -> Curve:
    """Return the best quality at each cost, as the rising part of the points' concave hull.

    Choosing at random between two policies reaches any place on the line between them.
    """
    hull: list[np.ndarray] = []
    for point in points[np.lexsort((-points[:, 1], points[:, 0]))]:
        if hull and point[1] <= hull[-1][1] + 1e-12:
            continue
        while len(hull) > 1 and np.linalg.det([hull[-1] - hull[-2], point - hull[-2]]) >= 0:
            hull.pop()
        hull.append(point)
    return np.array(hull)


def quality_at(curve: Curve, cost: float) -> float:
    """Read a curve's quality at a cost."""
    return float(np.interp(cost, curve[:, 0], curve[:, 1]))


def cost_of(curve: Curve, quality: float) -> float:
    """Read the cost at which a curve reaches a quality."""
    return float(np.interp(quality, curve[:, 1], curve[:, 0]))
