"""What the results of this package share: a table, a notebook's display, and the strokes of their figures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from foreknow.metrics import Result
from foreknow.report.figures import PROBE, RED, panels
from foreknow.report.notebook import notebook_figure

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Shown(Result):
    """A result that has a table and a figure, both of which a notebook shows."""

    def plot(self) -> Figure:
        """Draw this as a matplotlib figure. A notebook shows it, and its `savefig` saves it."""
        return notebook_figure(self._draw)

    def _draw(self) -> Figure:
        raise NotImplementedError

    def rows(self) -> Sequence[Result]:
        """Return the rows of its table."""
        raise NotImplementedError

    def table(self) -> pd.DataFrame:
        """Return its rows as a DataFrame."""
        import pandas as pd

        return pd.DataFrame([row.to_json() for row in self.rows()])

    def _repr_html_(self) -> str:
        return self.table().to_html(max_rows=24, index=False, na_rep="", float_format="{:.3g}".format)


def draw_components(axes: Axes, rows: Sequence[Any], values: Sequence[float], label: str) -> None:
    """Colour a square for each head, with a column for each layer and a last row for the MLPs."""
    placed = [(row, value) for row, value in zip(rows, values, strict=True) if row.kind in ("head", "attention", "mlp")]
    layers = sorted({row.layer for row, _ in placed})
    n_heads = 1 + max(row.head or 0 for row, _ in placed)
    squares = np.full((n_heads + 1, len(layers)), np.nan)
    for row, value in placed:
        line = {"head": row.head, "attention": slice(n_heads), "mlp": n_heads}[row.kind]
        squares[line, layers.index(row.layer)] = value
    reach = float(np.nanmax(np.abs(squares))) or 1.0
    image = axes.imshow(squares, cmap="RdBu", vmin=-reach, vmax=reach, aspect="auto")
    heads = range(0, n_heads, 1 + n_heads // 17)
    axes.set_yticks([*heads, n_heads], [*(f"head {head}" for head in heads), "MLP"], fontsize=8)
    ticks = range(0, len(layers), 1 + len(layers) // 13)
    axes.set_xticks(ticks, [str(layers[tick]) for tick in ticks])
    axes.set_xlabel("layer")
    axes.set_title(label, fontsize=10)
    axes.figure.colorbar(image, ax=axes)


def draw_bars(axes: Axes, names: Sequence[str], values: Sequence[float], label: str) -> None:
    """Draw a bar for each name, from the top down. A name is never read as mathematics."""
    axes.barh(range(len(names)), values, color=[PROBE if value >= 0 else RED for value in values])
    axes.set_yticks(range(len(names)), names, fontsize=8, parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel(label)


def bar_figure(names: Sequence[str], values: Sequence[float], label: str) -> Figure:
    """Make a figure of `draw_bars` alone."""
    figure, (axes,) = panels(width=6.0, height=1.0 + 0.2 * len(names))
    draw_bars(axes, names, values, label)
    return figure
