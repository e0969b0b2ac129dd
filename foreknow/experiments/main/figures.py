"""The main job's figures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from foreknow.experiments.main.result import MainResult, SweepSummary
from foreknow.experiments.main.rules import STATED, strongest_rival
from foreknow.metrics.discrimination import roc_curve
from foreknow.records import Row
from foreknow.report.figures import BLACK, COLOURS, GREY, PROBE, SKY, colour, panels
from foreknow.report.wording import label

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _by_auroc(result: MainResult) -> list[tuple[str, Row]]:
    defined = [(name, f) for name, f in result.forecasts.items() if name in COLOURS and f["auroc"] is not None]
    return sorted(defined, key=lambda pair: -pair[1]["auroc"])


def _line(name: str, forecast: Row) -> dict[str, Any]:
    when = ", after answering" if forecast["timing"] == "after" else ""
    return {
        "color": colour(name),
        "linestyle": "--" if forecast["timing"] == "after" else "-",
        "label": f"{label(name)}{when} ({forecast['auroc']:.2f})",
    }


def layers(result: MainResult, sweep: SweepSummary) -> Figure:
    """Draw the probe's AUROC at each layer, with its interval, and at most three rivals as lines."""
    figure, (axes,) = panels(width=7.6, height=4.4)
    own = sweep.auroc_by_layer["probe"]
    numbers = sweep.layers or list(range(len(own)))
    axes.plot(numbers, own, marker="o", markersize=4, color=PROBE, linewidth=2, label="probe at each layer")
    if sweep.auroc_by_layer_ci:
        low, high = np.transpose(sweep.auroc_by_layer_ci)
        axes.fill_between(numbers, low, high, color=PROBE, alpha=0.13, linewidth=0, label="95% interval")
    ring: dict[str, Any] = {"marker": "o", "markersize": 11, "fillstyle": "none", "linestyle": "none", "color": BLACK}
    axes.plot(sweep.best_layer, own[numbers.index(sweep.best_layer)], label=f"best layer: {sweep.best_layer}", **ring)

    later_probes = {name: values for name, values in sweep.auroc_by_layer.items() if name != "probe"}
    for (name, values), marker in zip(later_probes.items(), "^sD", strict=False):
        axes.plot(numbers, values, marker=marker, markersize=4, color=SKY, linewidth=1, label=label(name))
    for name in _rivals_to_draw(result):
        forecast = result.forecasts[name]
        axes.axhline(forecast["auroc"], linewidth=1.3, zorder=1, **_line(name, forecast))
    axes.axhline(0.5, color=GREY, linestyle=":", label="guessing")
    axes.set(xlabel="layer", ylabel="out-of-fold AUROC")
    axes.locator_params(axis="x", integer=True)
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _rivals_to_draw(result: MainResult) -> list[str]:
    stated = strongest_rival({name: result.forecasts[name] for name in STATED})
    names = dict.fromkeys([strongest_rival(result.forecasts), "text", stated])
    return [name for name in names if name is not None and result.forecasts[name]["auroc"] is not None]


def roc(result: MainResult, scores: Sequence[Row]) -> Figure:
    """Draw the ROC curve of each forecast."""
    figure, (axes,) = panels(width=7.6)
    y = np.array([row["success"] for row in scores])
    for name, forecast in _by_auroc(result):
        values = np.array([row["scores"][name] for row in scores], dtype=float)
        known = ~np.isnan(values)
        axes.plot(
            *roc_curve(y[known], values[known]),
            linewidth=2.2 if name == "probe" else 1.2,
            **_line(name, forecast),
        )
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    axes.set(xlabel="share of failures above the threshold", ylabel="share of successes above it", aspect="equal")
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1))
    return figure


def reliability(result: MainResult) -> Figure:
    """Draw how often the model was right at each level of each forecast that is a probability."""
    shown = [(name, f) for name, f in result.forecasts.items() if name in COLOURS and "reliability" in f]
    figure, axes = panels(len(shown), width=min(11, 2.3 * len(shown) + 0.6), height=2.9)
    for panel, (name, forecast) in zip(axes, shown, strict=True):
        x, y, n = ([b[key] for b in forecast["reliability"]] for key in ("predicted", "observed", "n"))
        panel.plot([0, 1], [0, 1], color=GREY, linestyle=":")
        panel.scatter(x, y, 6 + 350 * np.array(n) / sum(n), color=COLOURS[name], alpha=0.8, clip_on=False, linewidths=0)
        panel.set(
            xlabel="forecast",
            xlim=(0, 1),
            ylim=(0, 1),
            xticks=[0, 0.5, 1],
            yticks=[0, 0.5, 1],
            aspect="equal",
        )
        panel.set_title(label(name), fontsize=9, pad=10)
    axes[0].set_ylabel("share right")
    return figure
