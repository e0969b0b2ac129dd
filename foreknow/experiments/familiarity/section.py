"""The report on knowing what it knows, beside the success direction."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from foreknow.experiments.familiarity.result import Contrast, FamiliarityResult
from foreknow.metrics import Estimate
from foreknow.records import Row
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.figures import GREEN, GREY, PROBE, legend_below, panels
from foreknow.report.tables import Column, of_forecast, tabulate
from foreknow.report.wording import number, p_value, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SAME_FROM, _OTHER_UP_TO = 0.8, 0.5
_CAPTION = "The log-odds of replying Pass. A positive dose points towards knowing; grey lines are random directions."


def familiarity_section(result: FamiliarityResult) -> Section:
    answers = []
    for found in result.contrasts:
        answers += [_same_direction(found), _steering_answer(found)]
    tables = [_auroc_table(result), _directions_table(result), _steering_table(result)]
    plot = Plot("abstention", _CAPTION, partial(_figure, result))
    cautions = ["Answerable against unanswerable questions needs --selfaware."] if len(result.contrasts) == 1 else []
    return Section("I know, or I do not", answers, tables, [plot], cautions)


def _same_direction(found: Contrast) -> Answer:
    aurocs = {name: Estimate.of(scored, "auroc") for name, scored in found.forecasts.items()}
    cosine = found.corrected_cosine
    if aurocs["probe"].sign(0.5) <= 0:
        headline = "No such direction was found."
    elif cosine is None:
        headline = f"This run cannot tell: {found.reason}."
    elif cosine >= _SAME_FROM:
        headline = "The same one."
    elif cosine <= _OTHER_UP_TO:
        headline = "Another one."
    else:
        headline = "They overlap."
    detail = (
        f"Its own probe has an AUROC of {aurocs['probe']}, the success direction {aurocs['success direction']} and "
        f"the text {aurocs['text']}. Corrected for noise, the directions' cosine is {number(cosine, '+.2f')}."
    )
    return Answer(f"Is '{found.contrast}' the success direction, or another one?", headline, detail)


def _steering_answer(found: Contrast) -> Answer:
    own = found.steering[0]
    if own.exceeds_controls:
        headline = "Yes." if own.effect.sign() < 0 else "Yes, but the wrong way round."
    elif not own.testable:
        headline = "There are too few controls for a test."
    else:
        headline = "No more than random directions do."
    detail = (
        f"Unsteered, it passes on {found.abstains_on_known:.0%} of the questions with an answer and "
        f"{found.abstains_on_unknown:.0%} of the others. The log-odds of passing change by {own.effect:+.3f} per "
        f"standard deviation (p = {own.p:.3f}), and the share from {own.abstention[0]:.0%} to "
        f"{own.abstention[-1]:.0%}."
    )
    return Answer(f"Does steering '{found.contrast}' change abstention?", headline, detail)


def _auroc_table(result: FamiliarityResult) -> Table:
    columns: dict[str, Column] = {"contrast": "contrast"}
    columns |= {name: of_forecast(name, "auroc") for name in result.contrasts[0].forecasts}
    return Table("AUROC for having an answer", tabulate(result.contrasts, columns))


def _directions_table(result: FamiliarityResult) -> Table:
    columns: dict[str, Column] = {
        "contrast": "contrast",
        "cosine of the probes": ("cosine", "+.2f"),
        "cosine of the means": ("cosine_of_halves", "+.2f"),
        "its reliability": ("reliability", ".2f"),
        "that of success": ("reliability_success", ".2f"),
        "corrected": ("corrected_cosine", "+.2f"),
        "AUROC for success": lambda found: shown(found.predicts_success, "auroc"),
    }
    note = (
        f"The success probe's own AUROC is {result.success_auroc:.2f}. A reliability is the cosine between halves of "
        "the items."
    )
    return Table(f"The directions at layer {result.layer}", tabulate(result.contrasts, columns), note)


def _steering_table(result: FamiliarityResult) -> Table:
    rows: list[Row] = []
    for found in result.contrasts:
        rows += [{"contrast": found.contrast} | effect.to_json() for effect in found.steering]
    columns: dict[str, Column] = {
        "contrast": "contrast",
        "direction": "direction",
        "log-odds of passing per SD": ("effect", "+.3f"),
        "p": lambda row: p_value(row["p"]),
    }
    return Table("Steering", tabulate(rows, columns), "On held-out questions, with every direction at the same norm.")


def _figure(result: FamiliarityResult) -> Figure:
    figure, all_axes = panels(len(result.contrasts), height=3.8)
    for axes, found in zip(all_axes, result.contrasts, strict=True):
        for curve in found.random_log_odds:
            axes.plot(result.doses, curve, color=GREY, linewidth=0.6)
        for effect, shade in zip(found.steering, (GREEN, PROBE), strict=True):
            axes.plot(result.doses, effect.log_odds, color=shade, marker="o", label=f"{effect.direction} direction")
        axes.set(title=found.contrast, xlabel="dose (standard deviations)", ylabel="log-odds of passing")
    legend_below(figure)
    return figure
