"""What a report says about multi-step tasks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from foreknow.experiments.agent.result import AgentResult, AtStep
from foreknow.metrics import Estimate
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.figures import BLACK, GREEN, PINK, RED, band, colour, dots, legend_below, panels, reference_line
from foreknow.report.tables import Column, of_forecast, tabulate
from foreknow.report.wording import label, number, shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_QUESTION = "Does the agent come to know, as it works, whether it will succeed?"


def agent_section(result: AgentResult) -> Section:
    levels = Table("Tasks", tabulate(result.levels, {"kind": "topic", "tasks": "n", "solved": ("accuracy", ".0%")}))
    caption = "By tool call. A run that has ended keeps its last estimate. Squares are after the fact."
    return Section(
        "Multi-step tasks",
        [_answer(result)],
        [_step_table(result.steps), _gain_table(result.steps), levels],
        [Plot("by_step", caption, partial(_figure, result.steps))],
        _cautions(result),
    )


def _answer(result: AgentResult) -> Answer:
    first, last, after = result.steps[0], result.steps[-2], result.steps[-1]
    n_graded = result.n_runs - result.n_without_outcome
    several_calls = last.step not in (0, 1)
    detail = (
        f"Its mean stated chance is {number(first.mean_stated, '.0%')} before the first call, "
        f"{number(last.mean_stated, '.0%')} at step {last.step} and {number(after.mean_stated, '.0%')} afterwards."
    )
    if not n_graded:
        return Answer(_QUESTION, "Without outcomes this cannot be told.", f"{detail} Give them with --outcomes.")
    detail = f"It solves {result.n_successes} of {n_graded} tasks. {detail}"
    if all(forecast["auroc"] is None for forecast in last.forecasts.values()):
        return Answer(_QUESTION, "This run cannot tell.", f"{detail} No AUROC: {last.forecasts['verbal']['reason']}.")
    for name, forecast in last.forecasts.items():
        subject = "the probe" if name == "probe" else label(name)
        detail += f" At step {last.step} the AUROC of {subject} is {shown(forecast, 'auroc')}"
        detail += f", {shown(forecast, 'from_step_1', '+.2f')} from step 1." if several_calls else "."

    def gains(name: str) -> bool:
        return Estimate.of(last.forecasts.get(name), "from_step_1").sign() > 0

    if not several_calls:
        headline = "No run made two calls, so this cannot tell."
    elif gains("verbal"):
        headline = "Yes, in what it says."
    elif gains("probe"):
        headline = "In its activations, not in what it says."
    else:
        headline = "Not detectably."
    return Answer(_QUESTION, headline, detail)


def _cautions(result: AgentResult) -> list[str]:
    cautions = []
    if result.n_without_outcome:
        cautions.append(f"{result.n_without_outcome} runs have no outcome, and count towards mean confidence only.")
    if result.n_shortened:
        cautions.append(f"{result.n_shortened} runs outgrew the context, so their oldest steps were left out of it.")
    if result.replayed:
        cautions.append(
            "The runs were replayed. Unless this model made them, it judges another's work and not its own."
        )
    return cautions


def _step_table(steps: Sequence[AtStep]) -> Table:
    columns: dict[str, Column] = {
        "step": "step",
        "at work": "n_working",
        "stated": ("mean_stated", ".2f"),
        "overconfidence": of_forecast("verbal", "overconfidence", "+.2f"),
        "AUROC, stated": of_forecast("verbal", "auroc"),
        "AUROC, probe": of_forecast("probe", "auroc"),
        "AUROC, text": of_forecast("text", "auroc"),
        "missing": lambda row: row.forecasts.get("verbal", {}).get("n_missing") or None,
    }
    note = "Step 0 is before the first call. Each step has its own probe. Intervals are pointwise."
    return Table("By step", tabulate(steps, columns), note)


def _gain_table(steps: Sequence[AtStep]) -> Table:
    columns: dict[str, Column] = {
        "step": "step",
        "stated": of_forecast("verbal", "from_step_1", "+.2f"),
        "probe": of_forecast("probe", "from_step_1", "+.2f"),
    }
    others = [row for row in steps if row.forecasts and row.step != 1]
    return Table("AUROC minus that at step 1", tabulate(others, columns))


def _figure(rows: Sequence[AtStep]) -> Figure:
    *steps, after = rows
    figure, (means, excess, aurocs) = panels(3, width=10, height=3.6)
    x, end = range(len(steps)), [len(steps)]
    band(means, x, steps, "mean_stated", "all runs", BLACK)
    dots(means, end, [after], "mean_stated", None, BLACK, marker="s")
    for axes, source, key, name, shade in (
        (means, "verbal", "mean_successes", "eventual successes", GREEN),
        (means, "verbal", "mean_failures", "eventual failures", PINK),
        (excess, "verbal", "overconfidence", label("verbal"), RED),
        (aurocs, "verbal", "auroc", label("verbal"), colour("verbal")),
        (aurocs, "probe", "auroc", label("probe"), colour("probe")),
    ):
        band(axes, x, [row.forecasts.get(source, {}) for row in steps], key, name, shade)
        dots(axes, end, [after.forecasts.get(source, {})], key, None, shade, marker="s")
    reference_line(excess, 0)
    reference_line(aurocs, 0.5)
    # The last tenth has no ticks, which leaves room for the label "after".
    ticks = x[: max(1, len(x) - len(x) // 10) : 1 + len(x) // 8]
    for axes, title in ((means, "stated chance"), (excess, "overconfidence"), (aurocs, "AUROC")):
        axes.set(xlabel="tool calls", ylabel=title)
        axes.set_xticks([*ticks, *end], [*map(str, ticks), "after"])
    legend_below(figure, 5)
    return figure
