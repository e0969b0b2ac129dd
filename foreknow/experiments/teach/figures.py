"""The figures of the teach experiment."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from foreknow.experiments.teach.result import TeachResult
from foreknow.forecasts.forecasted import AtPrice
from foreknow.metrics import Estimate
from foreknow.report.figures import BLACK, GREEN, GREY, PROBE, RED, legend_below, panels, reference_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = {"before": GREY, "after": RED, "twin": GREEN}
_MARKERS = {"before": "s", "after": "o", "twin": "^"}
_LEGEND = {"before": "before teaching", "after": "after teaching", "twin": "twin, taught shuffled targets"}


def before_and_after(result: TeachResult) -> Figure:
    """Draw what each model knows, what it earns, and whether steering moves its decision."""
    has_steering = result.after.steering is not None
    figure, axes = panels(2 + has_steering, width=10.8 if has_steering else 7.6, height=3.9)
    _aurocs(axes[0], result)
    _profit(axes[1], result)
    if has_steering:
        _steering(axes[2], result)
    legend_below(figure, 5)
    return figure


def calibration_and_learning(result: TeachResult) -> Figure:
    """Draw each model's stated chances against its success, and the learning curves."""
    figure, (calibration, learning) = panels(2, width=8.6, height=3.9)
    calibration.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    for name, model in result.models.items():
        bins = model.stated_reliability
        stated, observed = [row["predicted"] for row in bins], [row["observed"] for row in bins]
        total = sum(row["n"] for row in bins)
        areas = [12 + 400 * row["n"] / total for row in bins]
        calibration.scatter(stated, observed, areas, _COLOURS[name], marker=_MARKERS[name], alpha=0.8)
    calibration.set(title="Calibration", xlabel="stated chance", ylabel="share right")

    for name, points in result.curves.items():
        steps = [point.step for point in points]
        for reply, style in (("accepting", "-"), ("stated", "--")):
            values = [getattr(point, reply) for point in points]
            learning.plot(steps, values, style, color=_COLOURS[name], label=f"{name}, {reply}")
    reference_line(learning, 0)
    learning.set(title="Learning", xlabel="step", ylabel="correlation with the probe", ylim=(-0.3, 1))
    legend_below(figure, 4)
    return figure


def _aurocs(axes: Axes, result: TeachResult) -> None:
    for number, (name, model) in enumerate(result.models.items()):
        shift = 0.22 * (number - (len(result.models) - 1) / 2)
        aurocs = model.accept_auroc_within, model.swapped_auroc_within, model.stated_auroc_within
        for place, auroc in enumerate(aurocs):
            _point(axes, place + shift, auroc, name)
            if auroc.value is None:
                axes.text(place + shift, 0.505, "none", color=_COLOURS[name], ha="center", va="bottom", fontsize=8)
    if result.probe_auroc_within.value is not None:
        axes.axhline(result.probe_auroc_within.value, color=PROBE, linestyle="--", label="probe")
    reference_line(axes, 0.5)
    axes.set_xticks([0, 1, 2], ["accepting\nwith Yes", "accepting\nwith No", "stated\nchance"])
    axes.set(title="Does it tell right from wrong?", ylabel="AUROC within topics", xlim=(-0.5, 2.5))


def _profit(axes: Axes, result: TeachResult) -> None:
    places = range(len(result.after.prices))
    for name, model in result.models.items():
        axes.plot(places, _profits(model.prices), color=_COLOURS[name], marker=_MARKERS[name])
    axes.plot(places, _profits(result.probe_prices), color=PROBE, linestyle="--")
    accepting_all = _values([price.profit_accepting_all for price in result.after.prices])
    axes.plot(places, accepting_all, color=BLACK, linewidth=0.8, label="accepting everything", scaley=False)
    reference_line(axes, 0)
    axes.set_xticks(places, [f"{price.reward}:{price.penalty}" for price in result.after.prices])
    axes.set(title="What does it earn?", xlabel="reward : penalty", ylabel="profit per offer ($)")


def _steering(axes: Axes, result: TeachResult) -> None:
    names = []
    for place, (name, model) in enumerate(result.models.items()):
        _point(axes, place, model.steering_effect, name)
        names.append("\n".join([name, *textwrap.wrap(f"({model.verdict})", 15)]))
    reference_line(axes, 0)
    axes.set_xticks(range(len(names)), names, fontsize=8)
    axes.set(title="Does steering move its decision?", ylabel="log-odds per class gap", xlim=(-0.5, len(names) - 0.5))


def _point(axes: Axes, x: float, estimate: Estimate, name: str) -> None:
    if estimate.interval:
        axes.vlines(x, *estimate.interval, color=_COLOURS[name], linewidth=1.5)
    axes.plot([x], _values([estimate]), _MARKERS[name], color=_COLOURS[name], markersize=7, label=_LEGEND[name])


def _profits(prices: Sequence[AtPrice]) -> list[float]:
    return _values([price.profit for price in prices])


def _values(estimates: Sequence[Estimate]) -> list[float]:
    """Return the values to plot, with NaN, which is not drawn, for one that is missing."""
    return [math.nan if estimate.value is None else estimate.value for estimate in estimates]
