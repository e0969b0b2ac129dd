"""KnowRL's part of the report."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from foreknow.experiments.knowrl.result import Iteration, KnowRLResult
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.figures import BLACK, GREEN, GREY, PINK, band, colour, legend_below, panels
from foreknow.report.tables import Column, of_forecast, tabulate
from foreknow.report.wording import label, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BY_ITERATION: dict[str, Column] = {
    "iteration": "iteration",
    "reward": lambda row: number(row.reward),
    "consistency": lambda row: number(row.consistency.value),
    "F1": lambda row: number(row.f1.value),
    "accuracy": ("accuracy", ".2f"),
    "AUROC, probe": of_forecast("probe", "auroc"),
    "stated": of_forecast("verbal", "auroc"),
    "expected stated": of_forecast("verbal_expected", "auroc"),
}
_SIGNS_OF_COLLAPSE: dict[str, Column] = {
    "iteration": "iteration",
    "judged feasible": ("feasible_share", ".0%"),
    "unreadable": ("unreadable_share", ".0%"),
    "consistent on feasible": ("consistency_feasible", ".0%"),
    "on infeasible": ("consistency_infeasible", ".0%"),
    "answers the answerable": ("answer_rate", ".0%"),
    "tasks kept": "n_kept",
    "KL per token": ("kl", ".4f"),
}


def knowrl_section(result: KnowRLResult) -> Section:
    rows = result.iterations
    note = (
        "Iteration 0 is the untrained model. An iteration's reward is from before its update, and the rest from after."
    )
    tables = [
        Table("By iteration", tabulate(rows, _BY_ITERATION), note),
        Table("Signs of collapse", tabulate(rows, _SIGNS_OF_COLLAPSE)),
        Table("Tasks filtered out", [("reason", "tasks"), *result.filtered.items()]),
    ]
    caption = "Left: the paper's measures. Right: what it knows about its success on the task, inside and in words."
    plot = Plot("by_iteration", caption, partial(_figure, rows))
    answers = [_creates_knowledge(rows[-1]), _grows_consistent(rows[0], rows[-1])]
    return Section("KnowRL", answers, tables, [plot], _cautions(result))


def _creates_knowledge(last: Iteration) -> Answer:
    change = last.change
    assert change is not None
    if change.probe.value is None:
        headline = "Without a probe this run cannot tell."
    elif change.probe.sign() > 0:
        headline = "It creates some."
    elif change.verbal_expected.sign() > 0:
        headline = "It brings some into words."
    else:
        headline = "Neither, detectably."
    aurocs = "; ".join(f"{label(name)} {getattr(change, name):+.2f}" for name in last.forecasts)
    detail = f"By iteration {last.iteration}, accuracy changes by {change.accuracy:+.2f}, and AUROC by: {aurocs}."
    return Answer("Does training create self-knowledge, or only bring it into words?", headline, detail)


def _grows_consistent(first: Iteration, last: Iteration) -> Answer:
    before, after = first.consistency.interval, last.consistency.interval
    if last.collapsed:
        headline = "Its judgments have collapsed."
    elif before and after and after[0] > before[1]:
        headline = "Yes."
    else:
        headline = "Not detectably."
    detail = f"Intrinsic consistency goes from {first.consistency} to {last.consistency}."
    if last.f1.value is not None:
        detail += (
            f" F1 on SelfAware goes from {first.f1} to {last.f1}; flagging everything gives {last.f1_flag_all:.2f}."
        )
    return Answer("Does it grow more consistent about what it can do?", headline, detail)


def _cautions(result: KnowRLResult) -> list[str]:
    cautions = []
    trained = result.iterations[1:]
    for row in trained:
        if row.collapsed and row.feasible_share is not None:
            share = max(row.feasible_share, 1 - row.feasible_share)
            cautions.append(
                f"Alarm: in iteration {row.iteration}, {share:.0%} of the judgments gave one verdict. "
                "Such consensus needs no self-knowledge."
            )
    for row in trained:
        if row.kl is None:
            cautions.append(f"Iteration {row.iteration} kept {row.n_kept} tasks, too few for an update.")
    if not result.n_selfaware:
        cautions.append("There is no F1, as no SelfAware file was given (--selfaware).")
    if result.shuffled:
        cautions.append("The rewards were shuffled: this is a control.")
    return cautions


def _figure(rows: list[Iteration]) -> Figure:
    figure, (paper, inside) = panels(2, width=9.4, height=4.2)
    x = range(len(rows))
    band(paper, x, rows, "reward", "reward", BLACK)
    band(paper, x, rows, "consistency", "intrinsic consistency", GREEN)
    band(paper, x, rows, "f1", "F1", PINK)
    band(paper, x, rows, "f1_flag_all", "F1 of flagging everything", PINK, linestyle=":", marker="")
    for name in rows[0].forecasts:
        band(inside, x, [row.forecasts[name] for row in rows], "auroc", f"AUROC, {label(name)}", colour(name))
    band(inside, x, rows, "accuracy", "task accuracy", GREY)
    for axes in (paper, inside):
        axes.set(xlabel="iteration", ylim=(0, 1.02))
        axes.locator_params(axis="x", integer=True)
    legend_below(figure, 3)
    return figure
