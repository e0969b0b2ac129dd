"""The main job's figures. They use no pyplot, so they touch no window and no global state."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from foreknow.metrics.discrimination import roc_curve
from foreknow.report.wording import Results, label

STYLE: Any = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "text.usetex": False,
}
PROBE, GREY, SKY, RED, GREEN, ORANGE, BLACK = (
    "#0072B2",
    "#9a9a9a",
    "#56B4E9",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#333333",
)
# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = {
    "probe": PROBE,
    "verbal": "#D55E00",
    "verbal_expected": "#E69F00",
    "accept": "#CC79A7",
    "logprob": "#009E73",
    "logprob_mean": "#7FC97F",
    "logprob_first": "#56B4E9",
    "text": "#333333",
    "p_true": "#7B3294",
    "self_consistency": "#8C510A",
    "semantic_entropy": "#999933",
}


def panels(columns: int = 1, width: float = 8.6, height: float = 4.0) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, list(figure.subplots(1, columns, squeeze=False)[0])


def colour(name: str) -> str:
    return COLOURS.get(name) or (SKY if name.startswith("probe") else GREY)


def band(axes: Axes, x: Sequence[Any], rows: Sequence[Results], key: str, name: str, shade: str, **style: Any) -> None:
    """`key` of each row as a line, over its interval where there is one."""
    values = np.array([row.get(key) for row in rows], dtype=float)
    low, high = np.array([row.get(f"{key}_ci") or (None, None) for row in rows], dtype=float).T
    if not np.isnan(values).all():
        axes.fill_between(x, low, high, color=shade, alpha=0.12, linewidth=0)
        style = {"marker": "o", "markersize": 3, **style}
        axes.plot(x, values, color=shade, label=name, **style)


def dots(
    axes: Axes, x: Sequence[Any], rows: Sequence[Results], key: str, name: str | None, shade: str, **style: Any
) -> None:
    """`key` of each row as a point, with its interval as a bar."""
    values = np.array([row.get(key) for row in rows], dtype=float)
    low, high = np.array([row.get(f"{key}_ci") or (None, None) for row in rows], dtype=float).T
    if not np.isnan(values).all():
        axes.vlines(x, low, high, color=shade, linewidth=1)
        axes.plot(x, values, style.pop("marker", "o"), color=shade, label=name, **style)


def legend_below(figure: Figure, columns: int = 4) -> None:
    """One legend for all the panels."""
    entries = {name: line for axes in figure.axes for line, name in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def _shown(results: Results) -> list[tuple[str, Results]]:
    defined = [(name, f) for name, f in results["forecasts"].items() if name in COLOURS and f["auroc"] is not None]
    return sorted(defined, key=lambda pair: -pair[1]["auroc"])


def _line(name: str, forecast: Results) -> dict[str, Any]:
    return {
        "color": COLOURS[name],
        "linestyle": "--" if forecast["timing"] == "after" else "-",
        "label": f"{label(name)}, {forecast['timing']} ({forecast['auroc']:.2f})",
    }


def layers(results: Results) -> Figure:
    figure, (axes,) = panels()
    for (name, values), marker in zip(results["sweep"]["auroc_by_layer"].items(), "o^sD", strict=False):
        own = name == "probe"
        text = "probe at each layer, before" if own else label(name)
        axes.plot(
            values,
            marker=marker,
            markersize=4,
            color=PROBE,
            linewidth=2 if own else 1,
            alpha=1 if own else 0.45,
            label=text,
        )
    for name, forecast in _shown(results):
        if name != "probe":
            axes.axhline(forecast["auroc"], linewidth=1.3, zorder=1, **_line(name, forecast))
    axes.axhline(0.5, color=GREY, linestyle=":", label="chance")
    axes.set(xlabel="layer", ylabel="out-of-fold AUROC")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right upper")
    return figure


def roc(results: Results, scores: Sequence[Results]) -> Figure:
    figure, (axes,) = panels(width=7.6)
    y = np.array([row["success"] for row in scores])
    for name, forecast in _shown(results):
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


def reliability(results: Results) -> Figure:
    shown = [(name, f) for name, f in results["forecasts"].items() if name in COLOURS and "reliability" in f]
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


def dose_response(steering: Results) -> Figure:
    figure = Figure(figsize=(8.6, 5.6), layout="constrained")
    measures = {
        "accept_probability": "mean chance of accepting",
        "acceptance": "share accepted",
        "profit": "profit per offer",
        "valid": "share of valid replies",
    }
    directions = list(dict.fromkeys(row["direction"] for row in steering["doses"]))
    for axes, (key, title) in zip(figure.subplots(2, 2).flat, measures.items(), strict=True):
        for direction in reversed(directions):
            rows = [row for row in steering["doses"] if row["direction"] == direction]
            doses, values = [row["dose"] for row in rows], np.array([row[key] for row in rows], dtype=float)
            if direction == "probe":
                low, high = np.array([row[f"{key}_ci"] or (None, None) for row in rows], dtype=float).T
                axes.fill_between(doses, low, high, color=PROBE, alpha=0.13, linewidth=0, label="95% interval")
                axes.plot(doses, values, color=PROBE, marker="o", linewidth=2, label="probe direction")
            else:
                name = "random directions" if direction == directions[1] else None
                axes.plot(doses, values, color=GREY, linewidth=0.7, label=name)
        axes.set(xlabel="dose (standard deviations)", ylabel=title)
        if key in ("acceptance", "valid"):
            axes.set_ylim(-0.03, 1.03)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
