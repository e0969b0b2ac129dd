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
from foreknow.report.wording import p_value, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WHICH = {"yes": "The same one.", "no": "Another one.", "not detectably": "This run cannot tell."}
_CAPTION = (
    "The log-odds of replying Pass. A positive dose points towards knowing. "
    "Grey lines are directions from shuffled labels."
)


def familiarity_section(result: FamiliarityResult) -> Section:
    """Return the report's section."""
    answers = []
    for found in result.contrasts:
        answers += [_manipulation(found), _same_direction(found), _steering_answer(found)]
    tables = [_auroc_table(result), _directions_table(result), _steering_table(result)]
    plot = Plot("abstention", _CAPTION, partial(_figure, result))
    cautions = ["Answerable against unanswerable questions needs --selfaware."] if len(result.contrasts) == 1 else []
    return Section("I know, or I do not", answers, tables, [plot], cautions)


def _manipulation(found: Contrast) -> Answer:
    question = f"Did the manipulation work: do its activations tell '{found.contrast}'?"
    text = Estimate.of(found.forecasts["text"], "auroc")
    return Answer(question, found.manipulation.headline, f"{found.manipulation.reason} The text alone gives {text}.")


def _same_direction(found: Contrast) -> Answer:
    finding = found.same_direction
    question = f"Is '{found.contrast}' the success direction, or another one?"
    return Answer(question, _WHICH.get(finding.verdict, finding.headline), finding.reason)


def _steering_answer(found: Contrast) -> Answer:
    finding, shares = found.lowers_abstention, found.steering[0].abstention
    detail = (
        f"{finding.reason} Unsteered, it passes on {found.abstains_on_known:.0%} of the questions with an answer "
        f"and {found.abstains_on_unknown:.0%} of the others. From the lowest dose to the highest, that share goes "
        f"from {shares[0]:.0%} to {shares[-1]:.0%}."
    )
    return Answer(f"Does steering '{found.contrast}' towards knowing make it pass less?", finding.headline, detail)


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
