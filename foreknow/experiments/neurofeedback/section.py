"""The report on the neurofeedback test."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from foreknow.experiments.neurofeedback.result import NeurofeedbackResult, OnDirection
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.figures import GREY, PROBE, dots, legend_below, panels, reference_line
from foreknow.report.tables import Column, tabulate
from foreknow.report.wording import listing, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANELS = (("auroc", "text_auroc", 0.5, "report: AUROC"), ("d", "d_others", 0, "control: Cohen's d"))


def neurofeedback_section(result: NeurofeedbackResult) -> Section:
    plot = Plot("neurofeedback", "Report and control, by direction.", partial(_figure, result.directions))
    return Section("Neurofeedback", [_reports(result), _controls(result)], [_table(result)], [plot])


def _reports(result: NeurofeedbackResult) -> Answer:
    probe, *others = result.directions
    if probe.auroc.sign(0.5) <= 0:
        headline = "Not detectably."
    elif probe.over_text.sign() > 0:
        headline = "Yes."
    else:
        headline = "Yes, but no better than the examples' text allows."
    also = [row.direction for row in others if row.auroc.sign(0.5) > 0]
    detail = (
        f"From {result.n_examples} examples its AUROC is {probe.auroc}, and that of a classifier on their text "
        f"{number(probe.text_auroc)}. {_among_the_others(also)}"
    )
    return Answer("Can it report its projection on the probe direction?", headline, detail)


def _controls(result: NeurofeedbackResult) -> Answer:
    probe, *others = result.directions
    if probe.d.sign() <= 0:
        headline = "Not detectably."
    elif probe.d.sign(probe.d_others or 0) > 0:
        headline = "Yes."
    else:
        headline = "It moves it, but not clearly more than other directions."
    also = [row.direction for row in others if row.d.sign() > 0]
    detail = f"Between questions written for each label, Cohen's d is {probe.d:+.2f}. {_among_the_others(also)}"
    return Answer("Can it control it?", headline, detail)


def _among_the_others(names: Sequence[str]) -> str:
    return f"Of the other directions, it does so for {listing(names) if names else 'none'}."


def _table(result: NeurofeedbackResult) -> Table:
    columns: dict[str, Column] = {
        "direction": "direction",
        "report: AUROC": ("auroc", ".2f"),
        "accuracy": ("accuracy", ".0%"),
        "text: AUROC": ("text_auroc", ".2f"),
        "control: d": ("d", "+.2f"),
        "others: mean |d|": ("d_others", ".2f"),
        "copies": lambda row: f"{row.n_copied} of {row.n_written}",
    }
    note = (
        f"At layer {result.layer}, on {result.n_tested} held-out items. Control here is through the text that it "
        "writes, which imitating the examples can achieve too; copies are replies that repeat one."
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
