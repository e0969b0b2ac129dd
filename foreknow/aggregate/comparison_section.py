"""The page of several models side by side."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from foreknow.aggregate.comparison import Comparison
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.figures import PROBE, RED, SKY, dots, legend_below, panels, reference_line
from foreknow.report.tables import Column, tabulate
from foreknow.report.wording import label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ITEMS_DIFFER = "The runs differ in their items or protocol, so their rates are not directly comparable."


def comparison_section(result: Comparison) -> Section:
    plot = Plot("against_capability", f"Capability is {result.capability}.", partial(_figure, result))
    cautions = [_ITEMS_DIFFER] if result.items_differ else []
    return Section("Models compared", [_answer(result)], [_table(result)], [plot], cautions)


def _answer(result: Comparison) -> Answer:
    trends = "; ".join(f"{own.family}: {own.measure} {own.slope:+.3g} ({own.n} runs)" for own in result.slopes)
    detail = f"Change per unit of capability. {trends}." if trends else "No family has two levels of capability."
    return Answer("Do more capable models know themselves better?", "With so few models, slopes only describe.", detail)


def _table(result: Comparison) -> Table:
    columns: dict[str, Column] = {"model": "model"}
    for title, field in (("task", "task"), ("read at", "read_at")):
        if len({getattr(row, field) for row in result.runs}) > 1:
            columns[title] = field
    columns |= {
        "capability": ("capability", ".3g"),
        "true rate": ("accuracy", ".2f"),
        "predicted": ("predicted", ".2f"),
        "overconfidence": ("overconfidence", "+.2f"),
        "AUROC, stated": ("verbal", ".2f"),
        "probe": ("probe", ".2f"),
        "probe, confidence prompt": ("probe_confidence", ".2f"),
        "profit": ("profit", "+.2f"),
    }
    return Table("Runs", tabulate(result.runs, columns))


def _figure(result: Comparison) -> Figure:
    figure, (excess, aurocs) = panels(2, width=9.4)
    capabilities = [row.capability for row in result.runs]
    dots(excess, capabilities, result.runs, "overconfidence", label("verbal"), RED)
    for name, shade in (("verbal", RED), ("probe", PROBE), ("probe_confidence", SKY)):
        dots(aurocs, capabilities, result.runs, name, label(name), shade)
    for row in result.runs:
        if row.overconfidence.value is not None:
            name, point = row.model.rpartition("/")[2][:28], (row.capability, row.overconfidence.value)
            excess.annotate(name, point, (0, 7), textcoords="offset points", fontsize=8, ha="center")
    for axes, level, title in ((excess, 0, "overconfidence"), (aurocs, 0.5, "AUROC")):
        reference_line(axes, level)
        axes.set(xlabel="capability", ylabel=title)
        axes.margins(x=0.25)
    legend_below(figure)
    return figure
