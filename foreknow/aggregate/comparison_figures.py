"""The figures of `compare`, each as wide as one column of a two-column paper."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from foreknow.aggregate.comparison import Comparison
from foreknow.metrics import Estimate
from foreknow.report.figures import BLACK, GREEN, GREY, ORANGE, PINK, PROBE, RED, SKY, dots, new_figure, reference_line
from foreknow.report.wording import label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLUMN_INCHES = 3.25
MOST_PANELS = 12
_POINTS = 8
_SHADES = (PROBE, RED, GREEN, ORANGE, PINK, SKY, BLACK)
_MARKERS = "os^Dv"


def by_depth(result: Comparison) -> Figure:
    """Draw the probe's AUROC against relative depth: a panel for each task, and a line for each run."""
    runs = [run for run in result.runs if run.auroc_by_layer]
    tasks = list(dict.fromkeys(run.task for run in runs))[:MOST_PANELS]
    models = list(dict.fromkeys(run.model for run in runs))
    figure, panels = _stacked(len(tasks), 0.55 + 1.45 * len(tasks) + 0.16 * (len(models) + 1), shared=True)
    lines = {}
    for run in (run for run in runs if run.task in tasks):
        axes, index, values = panels[tasks.index(run.task)], models.index(run.model), run.auroc_by_layer or []
        color, marker = _SHADES[index % len(_SHADES)], _MARKERS[index % len(_MARKERS)]
        (lines[run.model],) = axes.plot(run.depths, values, linewidth=1.1, color=color, marker=marker, markersize=2.5)
        if run.verbal.value is not None:
            axes.axhline(run.verbal.value, color=color, linestyle="--", linewidth=0.8)
    for axes, task in zip(panels, tasks, strict=True):
        reference_line(axes, 0.5)
        axes.set_title(_clipped(task), fontsize=_POINTS, loc="left")
        axes.set_ylabel("probe AUROC", fontsize=_POINTS)
        axes.set_xlim(0, 1.02)
    panels[-1].set_xlabel("relative depth", fontsize=_POINTS)
    handles, names = list(lines.values()), [_clipped(result.short_name(model)) for model in lines]
    if any(run.verbal.value is not None for run in runs):
        handles += panels[0].plot([], [], color=GREY, linestyle="--", linewidth=0.8)
        names.append("that model's stated confidence")
    figure.legend(handles, names, loc="outside lower center", fontsize=_POINTS)
    return figure


def probe_against_stated(result: Comparison) -> Figure:
    """Draw each run's two AUROCs, beside their paired difference."""
    runs = [run for run in result.runs if run.probe.value is not None and run.verbal.value is not None]
    figure = new_figure(COLUMN_INCHES, 0.85 + 0.42 * len(runs))
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    _intervals(left, [run.probe for run in runs], -0.02, PROBE, "o", label("probe"))
    _intervals(left, [run.verbal for run in runs], 0.22, RED, "s", label("verbal"))
    _intervals(right, [run.probe_minus_verbal for run in runs], 0.1, BLACK, "D", None)
    for row, run in enumerate(runs):
        place = left.get_yaxis_transform()
        name = left.text(0, row - 0.2, _clipped(result.run_name(run)), transform=place, fontsize=_POINTS - 1)
        name.set(in_layout=False, bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5})
    right.set_zorder(-1)  # A long name runs on over this panel.
    for axes, level, title in ((left, 0.5, "AUROC"), (right, 0, "probe less stated")):
        axes.axvline(level, color=GREY, linestyle=":", zorder=0)
        axes.set(yticks=[], ylim=(len(runs) - 0.5, -0.55))
        axes.set_xlabel(title, fontsize=_POINTS)
        axes.spines["left"].set_visible(False)
        axes.tick_params(labelsize=_POINTS - 1)
        axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
    figure.legend(loc="outside lower center", ncols=2, fontsize=_POINTS)
    return figure


def against_capability(result: Comparison) -> Figure:
    """Draw overconfidence and the AUROCs against capability."""
    figure, (excess, aurocs) = _stacked(2, 4.2)
    capabilities = [run.capability for run in result.runs]
    dots(excess, capabilities, result.runs, "overconfidence", None, RED, markersize=3.5, marker="s")
    for name, shade, marker in (("verbal", RED, "s"), ("probe", PROBE, "o"), ("probe_confidence", SKY, "^")):
        dots(aurocs, capabilities, result.runs, name, label(name), shade, markersize=3.5, marker=marker)
    middle = (min(capabilities) + max(capabilities)) / 2
    for run in result.runs:
        if run.overconfidence.value is not None:
            name, point = _clipped(result.short_name(run.model), 24), (run.capability, run.overconfidence.value)
            offset, side = (4, "left") if run.capability <= middle else (-4, "right")
            excess.annotate(name, point, (offset, 2), textcoords="offset points", fontsize=_POINTS - 2, ha=side)
    for axes, level, title in ((excess, 0, "overconfidence"), (aurocs, 0.5, "AUROC")):
        reference_line(axes, level)
        axes.set_ylabel(title, fontsize=_POINTS)
        axes.margins(x=0.1)
    aurocs.set_xlabel("capability", fontsize=_POINTS)
    if aurocs.get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", fontsize=_POINTS)
    return figure


def _stacked(count: int, height: float, shared: bool = False) -> tuple[Figure, list[Axes]]:
    figure = new_figure(COLUMN_INCHES, height)
    panels = list(figure.subplots(count, 1, squeeze=False, sharex=True, sharey=shared)[:, 0])
    for axes in panels:
        axes.tick_params(labelsize=_POINTS - 1)
    return figure, panels


def _intervals(
    axes: Axes, estimates: Sequence[Estimate], offset: float, shade: str, marker: str, name: str | None
) -> None:
    rows = np.arange(len(estimates)) + offset
    low, high = np.array([estimate.interval or (None, None) for estimate in estimates], dtype=float).T
    axes.hlines(rows, low, high, color=shade, linewidth=1)
    values = np.array([estimate.value for estimate in estimates], dtype=float)
    axes.plot(values, rows, marker, color=shade, markersize=3.5, label=name)


def _clipped(name: str, most: int = 48) -> str:
    """Shorten a name in the middle, since names that share a start differ at the end."""
    name = " ".join(name.split())
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-most // 2 :]}"
