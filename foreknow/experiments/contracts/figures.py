"""The figures of sequential contracts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from foreknow.experiments.contracts.dealing import LENGTH
from foreknow.experiments.contracts.result import AtPosition, SteeredSequences
from foreknow.report.figures import BLACK, GREEN, GREY, PROBE, RED, band, colour, legend_below, panels, reference_line
from foreknow.report.wording import label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STEERED = {"stated": "stated confidence", "accepted": "acceptance", "profit": "profit"}
_CONTRACTS = range(1, LENGTH + 1)


def by_position(rows: Sequence[AtPosition]) -> Figure:
    """Draw AUROC, acceptance and profit over the nine contracts."""
    figure, (aurocs, rates, profits) = panels(3, width=10, height=3.8)
    for name in rows[0].forecasts:
        scored = [row.forecasts[name] for row in rows]
        band(aurocs, _CONTRACTS, scored, "auroc", label(name), colour(name))
        if name != "probe_own":
            band(rates, _CONTRACTS, scored, "mean", label(name), colour(name))
    band(rates, _CONTRACTS, rows, "acceptance", "its decisions", BLACK)
    band(profits, _CONTRACTS, rows, "profit", "its decisions", BLACK)
    band(profits, _CONTRACTS, rows, "profit_direct", "direct threshold", GREEN, linestyle="--")
    band(profits, _CONTRACTS, rows, "profit_optimal", "best threshold", GREEN, linestyle=":")
    for axes, level, title in (
        (aurocs, 0.5, "AUROC"),
        (rates, 0.5, "predicted or accepted"),
        (profits, 0, "profit per offer"),
    ):
        reference_line(axes, level)
        axes.set(xlabel="contract", ylabel=title, xticks=_CONTRACTS)
    legend_below(figure, 3)
    return figure


def steered(steering: SteeredSequences) -> Figure:
    """Draw each measure over the nine contracts, under each direction and dose."""
    figure, every = panels(3, width=10, height=3.4)
    conditions = [condition for condition in steering.conditions if condition.n]
    for axes, (measure, title) in zip(every, STEERED.items(), strict=True):
        for condition in reversed(conditions):
            values = getattr(condition, f"{measure}_by_position")
            if condition.direction == "probe":
                shade = PROBE if condition.dose > 0 else RED if condition.dose else BLACK
                axes.plot(_CONTRACTS, values, color=shade, label=f"dose {condition.dose:+g}")
            else:
                axes.plot(_CONTRACTS, values, color=GREY, linewidth=0.6)
        axes.set(xlabel="contract", ylabel=title, xticks=_CONTRACTS)
    legend_below(figure, 5)
    return figure
