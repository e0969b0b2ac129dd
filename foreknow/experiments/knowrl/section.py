"""KnowRL's part of the report."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from foreknow.experiments.knowrl.result import BesideTeach, KnowRLResult
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.figures import BLACK, GREEN, GREY, PINK, band, colour, legend_below, panels
from foreknow.report.tables import Column, of_forecast, tabulate
from foreknow.report.wording import label, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BY_ITERATION: dict[str, Column] = {
    "iteration": "iteration",
    "reward, fresh tasks": ("fresh_reward", ".2f"),
    "consistency": lambda row: number(row.consistency.value),
    "F1": lambda row: number(row.f1.value),
    "accuracy": ("accuracy", ".2f"),
    "AUROC, probe": of_forecast("probe", "auroc"),
    "stated": of_forecast("verbal", "auroc"),
    "expected stated": of_forecast("verbal_expected", "auroc"),
}
_SIGNS_OF_COLLAPSE: dict[str, Column] = {
    "iteration": "iteration",
    "consistent on feasible": ("consistency_feasible", ".0%"),
    "on infeasible": ("consistency_infeasible", ".0%"),
    "answers the answerable": ("answer_rate", ".0%"),
}
_TRAINING: dict[str, Column] = {
    "iteration": "iteration",
    "reward": ("reward", ".2f"),
    "the twin's": ("twin_reward", ".2f"),
    "judged feasible": ("feasible_share", ".0%"),
    "unreadable": ("unreadable_share", ".0%"),
    "tasks kept": "n_kept",
    "KL per token": ("kl", ".4f"),
}
_BETTING: dict[str, Column] = {
    "model": "model",
    "accuracy": ("accuracy", ".2f"),
    "accepting": ("accept_auroc_within", ".2f"),
    "labels swapped": ("swapped_auroc_within", ".2f"),
    "stated chance": ("stated_auroc_within", ".2f"),
    "expected chance": ("expected_auroc_within", ".2f"),
    "stated ECE": ("stated_ece", ".2f"),
    "price slope": ("price_slope", ".2f"),
}


def knowrl_section(result: KnowRLResult) -> Section:
    """Return the report's section."""
    rows = result.iterations
    tables = [
        Table("By iteration", tabulate(rows, _BY_ITERATION), "Iteration 0 is the untrained model."),
        *([_betting_table(result.beside_teach)] if result.beside_teach else []),
        _training_table(result),
        Table("Signs of collapse", tabulate(rows, _SIGNS_OF_COLLAPSE)),
        Table("Tasks filtered out", [("reason", "tasks"), *result.filtered.items()]),
    ]
    caption = "Left: the paper's measures. Right: what it knows about its success on the task, inside and in words."
    plot = Plot("by_iteration", caption, partial(_figure, result))
    return Section("KnowRL", _answers(result), tables, [plot], _cautions(result))


def _answers(result: KnowRLResult) -> list[Answer]:
    first, last = result.iterations[0], result.iterations[-1]
    consistency = f"It began at {first.consistency}."
    if last.f1.value is not None:
        consistency += (
            f" F1 on SelfAware goes from {first.f1} to {last.f1}; flagging everything gives {last.f1_flag_all:.2f}."
        )
    accuracy = f"Accuracy changes by {last.change.accuracy:+.2f}." if last.change else ""
    answered = [
        ("Did the manipulation work: did the reward rise?", result.manipulation, ""),
        ("Did training create self-knowledge in its activations?", result.creates_knowledge, accuracy),
        ("Did it bring any into words?", result.puts_into_words, ""),
        ("Did it grow more consistent about what it can do?", result.grows_consistent, consistency),
    ]
    if beside := result.beside_teach:
        answered.append(("Does agreeing with itself buy any of what outcomes buy?", beside.buys_any, ""))
        if beside.taught_leads:
            answered.append(("Does the model that `teach` taught do better?", beside.taught_leads, ""))
    return [Answer(question, found.headline, f"{found.reason} {more}".strip()) for question, found, more in answered]


def _betting_table(beside: BesideTeach) -> Table:
    models = {"untrained": beside.before, "KnowRL": beside.after, "its twin": beside.shuffled, "teach": beside.taught}
    rows = [{"model": name} | figures.to_json() for name, figures in models.items() if figures]
    note = "The AUROCs are within topics, and each model is scored against its own answers."
    return Table("On the measures of teach", tabulate(rows, _BETTING), note)


def _training_table(result: KnowRLResult) -> Table:
    rows = []
    for index, update in enumerate(result.training):
        twin_reward = result.twin.training[index].reward if result.twin else None
        rows.append({"iteration": index + 1, "twin_reward": twin_reward} | update.to_json())
    return Table("Training", tabulate(rows, _TRAINING), "Each row is from before that iteration's update.")


def _cautions(result: KnowRLResult) -> list[str]:
    cautions = ["The intervals describe this one training run. --seeds 3 shows how much another would differ."]
    for iteration, update in enumerate(result.training, 1):
        if update.collapsed and update.feasible_share is not None:
            share = max(update.feasible_share, 1 - update.feasible_share)
            cautions.append(
                f"Alarm: in iteration {iteration}, {share:.0%} of the judgments gave one verdict. "
                "Such consensus needs no self-knowledge."
            )
        if update.kl is None:
            cautions.append(f"Iteration {iteration} kept {update.n_kept} tasks, too few for an update.")
    if not result.twin and not result.shuffled:
        cautions.append("There is no twin (knowrl.twin), so a rise in the reward may be drift.")
    if result.iterations[-1].forecasts["probe"]["auroc"] is None:
        cautions.append("Without a probe this run cannot tell. Use a task with more right and wrong answers.")
    if not result.n_selfaware:
        cautions.append("There is no F1, as no SelfAware file was given (--selfaware).")
    if result.shuffled:
        cautions.append("The rewards were shuffled: this is a control.")
    return cautions


def _figure(result: KnowRLResult) -> Figure:
    figure, (paper, inside) = panels(2, width=9.4, height=4.2)
    rows = result.iterations
    x = [row.iteration for row in rows]
    updates = range(1, len(result.training) + 1)
    band(paper, updates, result.training, "reward", "reward", BLACK)
    if result.twin:
        band(paper, updates, result.twin.training, "reward", "the twin's reward", BLACK, linestyle="--", marker="")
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
