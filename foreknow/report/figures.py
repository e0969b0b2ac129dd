"""The style of the figures, and shared ways to draw.

Nothing here uses pyplot, so no window opens and no global state changes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from foreknow.report.wording import Figures, as_row, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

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
PINK = "#CC79A7"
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


def new_figure(width: float, height: float) -> Figure:
    """Make an empty figure. matplotlib is imported only now, as few commands draw."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def panels(columns: int = 1, width: float = 8.6, height: float = 4.0) -> tuple[Figure, list[Axes]]:
    """Make a figure with one row of panels."""
    figure = new_figure(width, height)
    return figure, list(figure.subplots(1, columns, squeeze=False)[0])


def colour(name: str) -> str:
    """Return the colour of a forecast."""
    return COLOURS.get(name) or (SKY if name.startswith("probe") else GREY)


def series(rows: Sequence[Figures], key: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `key` of each row and the two ends of its interval, with NaN for what is missing."""
    flat = list(map(as_row, rows))
    low, high = np.array([row.get(f"{key}_ci") or (None, None) for row in flat], dtype=float).T
    return np.array([row.get(key) for row in flat], dtype=float), low, high


def band(axes: Axes, x: Sequence[Any], rows: Sequence[Figures], key: str, name: str, shade: str, **style: Any) -> None:
    """Draw a line through one figure of each row, over a band for its interval.

    Args:
        axes: The panel to draw in.
        x: The position of each row.
        rows: The results to draw.
        key: The figure's name in a row. Its interval is under that name with `_ci`.
        name: The line's entry in the legend.
        shade: Its colour.
        style: Further keywords for matplotlib's `plot`.
    """
    values, low, high = series(rows, key)
    if not np.isnan(values).all():
        axes.fill_between(x, low, high, color=shade, alpha=0.12, linewidth=0)
        style = {"marker": "o", "markersize": 3, **style}
        axes.plot(x, values, color=shade, label=name, **style)


def dots(
    axes: Axes, x: Sequence[Any], rows: Sequence[Figures], key: str, name: str | None, shade: str, **style: Any
) -> None:
    """Draw one figure of each row as a point, with its interval as a bar. See `band` for the arguments."""
    values, low, high = series(rows, key)
    if not np.isnan(values).all():
        axes.vlines(x, low, high, color=shade, linewidth=1)
        axes.plot(x, values, style.pop("marker", "o"), color=shade, label=name, **style)


def legend_below(figure: Figure, columns: int = 4) -> None:
    """Add one legend for all the panels."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        lines, names = axes.get_legend_handles_labels()
        entries.update(zip(names, lines, strict=True))
    figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=columns)


def reference_line(axes: Axes, level: float) -> None:
    """Draw a dotted horizontal line, such as the level of chance."""
    axes.axhline(level, color=GREY, linestyle=":")


def frame(axes: Axes, row: int, column: int) -> None:
    """Outline one square of a heat map."""
    from matplotlib.patches import Rectangle

    axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, edgecolor=BLACK, lw=1.5, clip_on=False))


def heat_map(
    axes: Axes,
    cells: Mapping[tuple[Any, Any], float | None],
    centre: float,
    reach: float,
    form: str,
    framed: Sequence[tuple[Any, Any]] = (),
) -> None:
    """Draw a grid of coloured squares.

    Args:
        axes: The panel to draw in.
        cells: The values, by the names of their row and column.
        centre: The value that is drawn white.
        reach: How far from `centre` the colours are strongest.
        form: The format of the number in each square, such as ".2f".
        framed: The squares to outline.
    """
    rows = list(dict.fromkeys(row for row, _ in cells))
    columns = list(dict.fromkeys(column for _, column in cells))
    values = np.full((len(rows), len(columns)), np.nan)
    for (row, column), cell in cells.items():
        values[rows.index(row), columns.index(column)] = cell
    axes.imshow(values, cmap="RdBu", vmin=centre - reach, vmax=centre + reach, aspect="auto")
    for (i, j), value in np.ndenumerate(values):
        if not np.isnan(value) and len(columns) <= 12:
            colour = "white" if abs(value - centre) > 0.6 * reach else "black"
            axes.text(j, i, number(value, form), ha="center", va="center", fontsize=8, color=colour)
    for row, column in framed:
        frame(axes, rows.index(row), columns.index(column))
    names: Sequence[str] = [str(column)[:22] for column in columns]
    slanted: dict[str, Any] = {"rotation": 40, "ha": "right"} if max(map(len, names)) > 4 else {}
    axes.set_xticks(range(len(columns)), names, fontsize=8, **slanted)
    axes.set_yticks(range(len(rows)), [str(row)[:22] for row in rows], fontsize=8)
