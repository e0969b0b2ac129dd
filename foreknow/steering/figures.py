"""The steering test's figures: the map, and real doses beside their damage."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from foreknow.report.figures import BLACK, GREEN, GREY, ORANGE, PROBE, RED, band, dots, frame, new_figure, panels
from foreknow.steering.result import ChosenCell, MapRow, SteeringMap, SteeringResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TOKENS = {
    "question": "the question's tokens",
    "question_end": "the question's last token",
    "from_question": "every token from the question on",
    "last": "the last token",
    "all": "every token",
}
_LEAST_REACH = 0.2
"""The colours span at least this many log-odds each way, so that tiny effects look pale."""


def overview(result: SteeringResult) -> Figure:
    """Draw the map with the real doses below it, under the verdict."""
    figure = new_figure(8.6, 6.6 if result.doses else 3.8)
    size = f", {result.effect:+.2f} log-odds per class gap" if result.cell else ""
    figure.suptitle(f"{result.verdict.capitalize()}{size}")
    if result.map is None:
        figure.text(0.5, 0.5, f"There is no map, as {result.reason}.", ha="center", wrap=True)
    elif not result.doses:
        _draw_map(figure.subplots(), result, result.map)
    else:
        rows = figure.add_gridspec(2, 1, left=0, right=1, bottom=0, top=1)
        above, below = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
        _draw_map(above.subplots(), result, result.map)
        shares, neutral = below.subplots(1, 2)
        _draw_doses(shares, neutral, result)
    return figure


def map_figure(result: SteeringResult) -> Figure:
    """Draw the effect of every cell."""
    assert result.map is not None
    figure, (axes,) = panels(height=3.8)
    _draw_map(axes, result, result.map)
    return figure


def dose_figure(result: SteeringResult) -> Figure:
    """Draw what real doses do to the decision, and what they cost."""
    figure, (left, right) = panels(2, height=3.4)
    _draw_doses(left, right, result)
    return figure


def _row_name(row: MapRow | ChosenCell) -> str:
    return f"read at {TOKENS[row.read_at]},\nadded at {TOKENS[row.positions]}"


def _draw_map(axes: Axes, result: SteeringResult, found: SteeringMap) -> None:
    effects = np.array([row.effects for row in found.rows])
    layers = found.layers
    reach = max(_LEAST_REACH, np.abs(effects).max())
    image = axes.imshow(effects, cmap="RdBu", vmin=-reach, vmax=reach, aspect="auto")
    for number, row in enumerate(found.rows):
        clear = np.flatnonzero((np.array(row.lower) > result.margin) | (np.array(row.upper) < -result.margin))
        axes.scatter(clear, [number] * len(clear), s=14, color=BLACK, edgecolors="white", linewidths=0.6)
    names = [_row_name(row) for row in found.rows]
    if result.cell:
        frame(axes, names.index(_row_name(result.cell)), layers.index(result.cell.layer))
        axes.patches[-1].set(edgecolor=ORANGE, linewidth=2.5, zorder=3)
    axes.set_yticks(range(len(names)), names, fontsize=8)
    ticks = range(0, len(layers), 1 + len(layers) // 17)
    axes.set_xticks(ticks, [str(layers[tick]) for tick in ticks])
    axes.set_xlabel("layer")
    axes.figure.colorbar(image, ax=axes, label="log-odds per class gap")


def _draw_doses(shares: Axes, neutral: Axes, result: SteeringResult) -> None:
    rows, places = result.doses, range(len(result.doses))
    band(shares, places, rows, "acceptance", "chooses the first option", PROBE)
    band(shares, places, rows, "valid", "valid replies", GREY)
    dots(shares, places, rows, "accuracy", "task accuracy", GREEN)
    band(neutral, places, rows, "divergence", "divergence", RED)
    shares.set(ylabel="share", ylim=(-0.03, 1.03))
    shares.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize=8, frameon=False, borderaxespad=0)
    neutral.set(ylabel="divergence on neutral text (nats)")
    for axes in (shares, neutral):
        axes.set_xticks(places, [f"{row.gaps:.2g}" for row in rows], fontsize=7)
        axes.set_xlabel("dose (class gaps)")
