"""The frontier's figures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from foreknow.experiments.frontier.result import ESTIMATES, FrontierResult, Routing
from foreknow.report.figures import BLACK, GREEN, GREY, ORANGE, PINK, PROBE, RED, SKY, legend_below, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SHADES = {
    "oracle": BLACK,
    "chance": GREY,
    "cheapest": ORANGE,
    "dearest": "#999933",
    "probe, trained": SKY,
    "text, trained": "#8C510A",
    "probe": PROBE,
    "text": PINK,
    "stated": RED,
    "log-probability": GREEN,
}
"""A policy takes the colour of the first of these that its name holds."""


def frontier_figure(result: FrontierResult) -> Figure:
    """Draw success against cost, beside the simulation of topic entropy."""
    figure, (success, simulation) = panels(2, width=9.6, height=4.2)
    if result.by_cost:
        _against_cost(success, result)
    else:
        _estimates(success, result)
    entropies = [row["entropy"] for row in result.topic_entropy]
    gains = [row["gain"] for row in result.topic_entropy]
    simulation.plot(entropies, gains, color=BLACK, marker=".", label="simulation")
    simulation.set(xlabel="topic entropy (nats)", ylabel="oracle minus best single model")
    legend_below(figure, 3)
    return figure


def routing_figure(routing: Routing, cost_unit: str) -> Figure:
    """Draw each policy's success against its cost."""
    figure, (axes,) = panels(width=9.6, height=4.6)
    for row in routing.policies:
        name = row["policy"]
        shade = next(shade for words, shade in _SHADES.items() if words in name)
        axes.plot(*np.array(row["curve"]).T, color=shade, linestyle="--" if "cascade" in name else "-", label=name)
    axes.axvline(routing.budget, color=GREY, linestyle=":")
    axes.set(xlabel=cost_unit, ylabel="mean success")
    figure.legend(loc="outside right upper")
    return figure


def _against_cost(axes: Axes, result: FrontierResult) -> None:
    for (estimate, curve), shade in zip((result.curves or {}).items(), (RED, GREEN, PROBE), strict=False):
        axes.plot(*np.array(curve).T, color=shade, marker=".", label=f"oracle, {ESTIMATES[estimate]}")
    most = result.post_hoc[-1]
    if most["k"] > 1:
        axes.plot(*np.array(most["curve"]).T, color=ORANGE, linestyle="--", label=f"post hoc, best of {most['k']}")
    costs = [row["cost"] for row in result.models]
    axes.scatter(costs, [row["quality"] for row in result.models], color=BLACK, s=18, label="single models")
    wide_range = min(costs) > 0 and most["cost"] > 10 * min(costs)
    axes.set(xlabel=result.cost_unit, ylabel="mean success", xscale="log" if wide_range else "linear")


def _estimates(axes: Axes, result: FrontierResult) -> None:
    values = {"best single model": result.best_single["quality"]}
    for estimate, name in ESTIMATES.items():
        if result.oracle[estimate] is not None:
            values[name] = result.oracle[estimate]
    bars = axes.barh(list(values), list(values.values()), color=[GREY] + [PROBE] * (len(values) - 1))
    axes.bar_label(bars, fmt="%.3f", padding=3)
    axes.set(xlabel="mean success", xlim=(0, 1.1))
