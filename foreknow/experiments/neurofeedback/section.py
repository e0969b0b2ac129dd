"""The report on the neurofeedback test."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from foreknow.experiments.neurofeedback.result import NeurofeedbackResult, OnDirection
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.figures import GREY, PROBE, dots, legend_below, panels, reference_line
from foreknow.report.tables import Column, tabulate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANELS = (("auroc", "text_auroc", 0.5, "report: AUROC"), ("d", "d_others", 0, "control: Cohen's d"))


def neurofeedback_section(result: NeurofeedbackResult) -> Section:
    """Return the report's section."""
    findings = {
        "Did the manipulation work: does it learn any labelling from the examples?": result.manipulation,
        "Can it report its projection on the probe direction, beyond what the text shows?": result.reports,
        "Can it control it, beyond imitating the examples?": result.controls,
    }
    answers = [Answer(question, found.headline, found.reason) for question, found in findings.items()]
    plot = Plot("neurofeedback", "Report and control, by direction.", partial(_figure, result.directions))
    return Section("Neurofeedback", answers, [_table(result)], [plot])


def _table(result: NeurofeedbackResult) -> Table:
    columns: dict[str, Column] = {
        "direction": "direction",
        "report: AUROC": ("auroc", ".2f"),
        "accuracy": ("accuracy", ".0%"),
        "text: AUROC": ("text_auroc", ".2f"),
        "control: d": ("d", "+.2f"),
        "others: mean |d|": ("d_others", ".2f"),
        "beyond imitation": ("over_imitation", "+.2f"),
        "copies": lambda row: f"{row.n_copied} of {row.n_written}",
    }
    note = (
        f"At layer {result.layer}, with {result.n_examples} examples and {result.n_tested} held-out items. Copies "
        "repeat an example, and are left out. The intervals are not corrected for the number of directions."
    )
    return Table("By direction", tabulate(result.directions, columns), note)


def _figure(rows: Sequence[OnDirection]) -> Figure:
    figure, all_axes = panels(2, width=9.4)
    places = range(len(rows))
    for axes, (field, baseline, level, title) in zip(all_axes, _PANELS, strict=True):
        dots(axes, places, rows, field, "the model", PROBE)
        dots(axes, places, rows, baseline, "baseline: text, or the other directions", GREY, marker="x")
        reference_line(axes, level)
        axes.set_xticks(places, [row.direction for row in rows], rotation=35, ha="right")
        axes.set_ylabel(title)
    legend_below(figure)
    return figure
