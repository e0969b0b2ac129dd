"""Quality against cost."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

from foreknow.metrics.frontier.oracles import Rates

Curve = Float[np.ndarray, "points 2"]
"""Cost and quality, by rising cost."""


def trace(pairs: Iterable[tuple[Rates, Rates]], cost: Rates) -> Curve:
    """Choose by the first rates less a price on cost, score by the second, and average over the pairs."""
    means = cost.mean(axis=0)
    lowest = means[means > 0].min(initial=max(means.max(), 1e-300))
    prices = np.r_[
        1e-12 / max(means.max(), 1e-300), np.geomspace(0.003 / max(means.max(), lowest), 30 / lowest, 48), 1e9 / lowest
    ]
    rows, points = np.arange(len(cost)), []
    for seen, scored in pairs:
        chosen = ((seen - price * cost).argmax(axis=1) for price in prices)
        points.append([(cost[rows, own].mean(), scored[rows, own].mean()) for own in chosen])
    return np.mean(points, axis=0)


def envelope(points: Curve) -> Curve:
    """The rising part of the concave hull: between two points one can toss a coin."""
    hull: list[np.ndarray] = []
    for point in points[np.lexsort((-points[:, 1], points[:, 0]))]:
        if hull and point[1] <= hull[-1][1] + 1e-12:
            continue
        while len(hull) > 1 and np.linalg.det([hull[-1] - hull[-2], point - hull[-2]]) >= 0:
            hull.pop()
        hull.append(point)
    return np.array(hull)


def quality_at(curve: Curve, cost: float) -> float:
    return float(np.interp(cost, curve[:, 0], curve[:, 1]))


def cost_of(curve: Curve, quality: float) -> float:
    return float(np.interp(quality, curve[:, 1], curve[:, 0]))
