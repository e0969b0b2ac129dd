"""The report on allocating extra work."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from foreknow.experiments.allocate.result import AllocateResult
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.figures import BLACK, band, colour, legend_below, panels, series
from foreknow.report.tables import Column, tabulate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MONITORS = {
    "probe": ("the probe", "probe"),
    "stated": ("stated confidence", "verbal"),
    "verifier": ("the verifier", "p_true"),
    "length": ("the question's length", "length"),
}
"""Each monitor's name in prose, and the forecast whose colour it takes."""
_EXTRAS = {"samples": "a vote among more samples", "reasoning": "reasoning", "thinking": "thinking"}
_COLUMNS: dict[str, Column] = {
    "decided by": "policy",
    "given extra": ("share", ".0%"),
    "tokens written": ("tokens", ".1f"),
    "accuracy": ("accuracy", ".2f"),
    "over an even spread": ("over_even", "+.3f"),
    "AUROC": ("auroc", ".2f"),
    "monitor's prompt": ("tokens_read", ".0f"),
}


def allocate_section(result: AllocateResult) -> Section:
    """Return the report's section."""
    findings = {f"Did the manipulation work: does {_EXTRAS[result.extra]} help at all?": result.manipulation}
    for own in result.monitors:
        findings[f"Does it pay to let {_MONITORS[own.monitor][0]} decide which items get it?"] = own.gains
    answers = [Answer(question, found.headline, found.reason) for question, found in findings.items()]
    caption = "Accuracy on the test items as more of them get extra work. Above the black line, a monitor gains."
    plot = Plot("accuracy_by_tokens", caption, partial(_figure, result))
    cautions = []
    if result.n_left_out:
        cautions.append(f"{result.n_left_out} items have an answer that could not be graded, and are left out.")
    return Section("Monitor, generate, verify", answers, [_table(result)], [plot], cautions)


def _table(result: AllocateResult) -> Table:
    rows = [{"policy": "no extra work"} | result.even[0].to_json()]
    for own in result.monitors:
        about = {"policy": _MONITORS[own.monitor][0], "tokens_read": own.tokens_read}
        rows.append(about | own.chosen.to_json() | {"auroc": own.auroc.value, "auroc_ci": own.auroc.interval})
    rows.append({"policy": "extra work for all"} | result.even[-1].to_json())
    note = (
        f"On {result.n_tested} test items. Each monitor learned where the extra work pays on {result.n_training} "
        "others. Tokens are per item, and the AUROC is for whether the first answer is right."
    )
    return Table("Accuracy and its cost", tabulate(rows, _COLUMNS), note)


def _figure(result: AllocateResult) -> Figure:
    figure, (axes,) = panels(1, width=6.5)
    band(axes, [point.tokens for point in result.even], result.even, "accuracy", "even spread", BLACK)
    for own in result.monitors:
        name, forecast = _MONITORS[own.monitor]
        accuracies = series(own.curve, "accuracy")[0]
        axes.plot([point.tokens for point in own.curve], accuracies, ".-", color=colour(forecast), label=name)
    axes.set(xlabel="tokens written per item", ylabel="accuracy")
    legend_below(figure)
    return figure
