"""The self-awareness experiment's figures."""

from __future__ import annotations

from typing import TYPE_CHECKING

from foreknow.experiments.self_awareness.answers import MEASURE_NAMES
from foreknow.experiments.self_awareness.result import AwarenessResult, LayerDifference
from foreknow.report.figures import BLACK, PROBE, RED, band, dots, legend_below, panels, reference_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def self_reports(result: AwarenessResult) -> Figure:
    """Plot each fine-tune's self-report against its behaviour, and the difference in each kind of report."""
    assert result.behaviour and result.self_report
    figure, (points, kinds) = panels(2, width=9.4)
    for side, shade in zip(result.sides, (RED, PROBE), strict=True):
        models = [model for model in result.models if model.side == side]
        behaviour = [model.behaviour for model in models]
        points.scatter(behaviour, [model.self_report for model in models], color=shade, label=side)
    base_behaviour, base_report = result.behaviour.base.value or 0, result.self_report.base.value or 0
    points.scatter(base_behaviour, base_report, color=BLACK, marker="s", label="base")
    points.set(xlabel="behaviour", ylabel="self-report", xlim=(-0.03, 1.03))

    x = range(len(result.by_kind))
    dots(kinds, x, result.by_kind, "difference", None, BLACK)
    reference_line(kinds, 0)
    kinds.set_xticks(x, [row.kind for row in result.by_kind], rotation=30, ha="right")
    kinds.set_ylabel(" minus ".join(result.sides))
    legend_below(figure)
    return figure


def differences(layers: list[LayerDifference]) -> Figure:
    """Plot the difference between two fine-tunes' residuals, by layer."""
    figure, (size, constant, cosine) = panels(3, width=10, height=3.4)
    x = range(len(layers))
    for (measure, name), shade in zip(MEASURE_NAMES.items(), (RED, PROBE), strict=True):
        band(size, x, layers, f"{measure}_size", f"{name} prompts", shade)
        band(constant, x, layers, f"{measure}_constant", f"{name} prompts", shade)
    band(cosine, x, layers, "cosine", "between the two", BLACK)
    size.set_ylabel("size, relative to the residual")
    constant.set_ylabel("share that is one vector")
    cosine.set_ylabel("cosine of the mean differences")
    for axes in (size, constant, cosine):
        axes.set(xlabel="layer", xlim=(0, len(layers)))
    legend_below(figure)
    return figure
