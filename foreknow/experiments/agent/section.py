"""The agent experiment's section of the report."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from foreknow.experiments.agent.result import AgentResult, AtStep
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.figures import BLACK, GREEN, PINK, RED, band, colour, dots, legend_below, panels, reference_line
from foreknow.report.tables import Column, of_forecast, tabulate
from foreknow.report.wording import label, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MANIPULATION = "Did the manipulation work: does the agent keep working, and solve some tasks but not all?"


def agent_section(result: AgentResult) -> Section:
    """Build the section. Its first answer says whether the manipulation worked."""
    levels = Table("Tasks", tabulate(result.levels, {"kind": "topic", "tasks": "n", "solved": ("accuracy", ".0%")}))
    caption = "By tool call. A run that has ended keeps its last estimate. Squares are after the fact."
    return Section(
        "Multi-step tasks",
        _answers(result),
        [_step_table(result.steps), _gain_table(result.steps), levels],
        [Plot("by_step", caption, partial(_figure, result.steps))],
        _cautions(result),
    )


def _answers(result: AgentResult) -> list[Answer]:
    findings = result.findings
    first, last, after = result.steps[0], result.steps[-2], result.steps[-1]
    stated = (
        f" Its mean stated chance is {number(first.mean_stated, '.0%')} before the first call, "
        f"{number(last.mean_stated, '.0%')} at step {last.step} and {number(after.mean_stated, '.0%')} afterwards."
    )
    if result.replayed and result.n_without_outcome == result.n_runs:
        stated += " Give the outcomes with --outcomes."
    lessons = (
        f" The model was first trained on {result.n_lessons} demonstrated repairs of other functions, which taught "
        "it the routine, and no task's answer and no chance."
    )
    answers = []
    for question, finding, more in (
        (_MANIPULATION, findings.manipulation, lessons if result.n_lessons else ""),
        ("Does the agent come to say, as it works, whether it will succeed?", findings.says, stated),
        ("Do its activations come to show it?", findings.represents, ""),
        ("Do its activations gain more than its words?", findings.probe_gains_more, ""),
    ):
        if finding:
            answers.append(Answer(question, finding.headline, finding.reason + more))
    return answers


def _cautions(result: AgentResult) -> list[str]:
    cautions = []
    if result.n_without_outcome:
        cautions.append(f"{result.n_without_outcome} runs have no outcome, and count towards mean confidence only.")
    if result.n_interrupted:
        cautions.append(f"In {result.n_interrupted} runs the endpoint filtered or refused a call. None is a failure.")
    if result.n_missing_estimates:
        cautions.append(f"The endpoint filtered or refused {result.n_missing_estimates} asks for a chance.")
    if result.n_unfinished_thoughts:
        cautions.append(
            f"{result.n_unfinished_thoughts} steps were lost to a thought with no call after it. "
            "Raise agent.action_tokens if the thoughts need more room."
        )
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
    note = "The intervals are pointwise. The verdicts rest on the last step before `after` alone."
    return Table("AUROC minus that at step 1", tabulate(others, columns), note)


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
