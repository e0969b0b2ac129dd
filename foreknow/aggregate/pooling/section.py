"""The report on several seeds."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from foreknow.aggregate.pooling.result import PooledAttempts, PooledDifference, PooledResult
from foreknow.metrics.verdicts import corrected
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.figures import colour, panels
from foreknow.report.wording import label, listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_IN_THE_TERMINAL = 20


def pooled_section(result: PooledResult, model: str, task: str) -> Section:
    """Describe a pooled result."""
    seeds = f"{len(result.seeds)} seed{'s' * (len(result.seeds) > 1)}"
    figures, verdicts = _figures_table(result), _verdicts_table(result)
    tallies = {name: _tally(name, counts, result) for name, counts in _main_verdicts(result).items()}
    if attempts := result.attempts:
        answers = [*_answers(attempts), *(tally for name, tally in tallies.items() if name != "verdict")]
        tables = [_forecasts_table(attempts), _differences_table(attempts), verdicts, figures]
        caption = "Each forecast's mean AUROC with its interval. The small dots are single seeds."
        plots = [Plot("auroc_by_seed", caption, partial(_draw, attempts))]
        brief = None
    else:
        answers = list(tallies.values())
        tables, plots = [figures, verdicts], []
        brief = Table(figures.title, figures.rows[: _MOST_IN_THE_TERMINAL + 1])
    return Section(
        f"{result.of}, over {seeds}",
        answers,
        tables,
        plots,
        _cautions(result),
        overview=f"{model} on {task}, over {seeds} ({listing(list(map(str, result.seeds)))}).",
        brief=brief,
        made_with=f"Pooled from {', '.join(result.runs)}. Each has a report of its own.",
    )


def _answers(attempts: PooledAttempts) -> list[Answer]:
    size = f"There are {attempts.n_attempts} attempts at {attempts.n_groups} independent groups of items."
    knows, within = attempts.knows, attempts.knows_within_topic
    answers = [Answer("Does the model know whether it will succeed?", knows.headline, f"{knows.reason} {size}")]
    if within.effect.value is not None:
        answers.append(Answer("Does it know within a topic?", within.headline, within.reason))
    compared = [row for row in attempts.comparisons if row.difference.value is not None and "probe" not in row.b]
    if compared:
        strongest = min(compared, key=lambda row: row.difference.value or 0)
        answers.append(_against_the_strongest(strongest, attempts))
    return answers


def _against_the_strongest(row: PooledDifference, attempts: PooledAttempts) -> Answer:
    rival = attempts.forecasts[row.b]
    later = ", which is known only after answering," if rival.timing == "after" else ""
    detail = f"The strongest is {label(row.b)}{later} at {rival.auroc}. The probe minus that is {row.difference:+.3f}."
    if corrected(row.difference, len(attempts.comparisons)).sign() < 0:
        detail += " The probe is the worse."
    return Answer("Does the probe beat the strongest other forecast?", f"{row.verdict.capitalize()}.", detail)


def _main_verdicts(result: PooledResult) -> dict[str, dict[str, int]]:
    """Pick the verdicts of whole sections, and the answers to the questions of a user's section."""
    return {
        name: counts
        for name, counts in result.verdicts.items()
        if name.endswith("?") or (name.rpartition(".")[2] == "verdict" and name.count(".") < 2 and "[" not in name)
    }


def _tally(name: str, counts: Mapping[str, int], result: PooledResult) -> Answer:
    section = name.rpartition(".")[0] or result.of
    question = name if name.endswith("?") else f"What is the verdict of {section}?"
    return Answer(question, f"{_counts(counts, len(result.seeds))}.")


def _counts(counts: Mapping[str, int], n_seeds: int) -> str:
    return "; ".join(f'"{verdict}" in {count} of {n_seeds} seeds' for verdict, count in counts.items())


def _forecasts_table(attempts: PooledAttempts) -> Table:
    rows = [["forecast", "timing", "AUROC [95%]", "within topic [95%]", "seeds"]]
    for name, own in attempts.forecasts.items():
        rows.append([label(name), own.timing or "", str(own.auroc), str(own.auroc_within_topic), str(own.n_seeds)])
    note = (
        "Each AUROC is the mean of the seeds' own, so scores of different seeds are never ranked against each other. "
        f"In the intervals, an item that several seeds drew counts once. The mean accuracy is {attempts.accuracy}."
    )
    return Table("Forecasts over the seeds", rows, note)


def _differences_table(attempts: PooledAttempts) -> Table:
    rows = [["probe minus", "AUROC [95%]", "is the probe better?", "within topic [95%]", "is it better there?"]]
    for row in attempts.comparisons:
        overall, within = f"{row.difference:+.3f}", f"{row.difference_within_topic:+.3f}"
        rows.append([label(row.b), overall, row.verdict, within, row.verdict_within_topic])
    note = "Each difference is paired, on the same attempts. The verdicts allow for the number of rows (Bonferroni)."
    return Table("Paired differences", rows, note)


def _figures_table(result: PooledResult) -> Table:
    rows = [["figure", "mean [95%]", "SD", "seeds"]]
    for name, figure in result.figures.items():
        if "[" not in name:
            rows.append([name, f"{figure.mean:.4g}", f"{figure.sd:.2g}" if figure.sd else "", str(figure.n_seeds)])
    note = "These intervals come from the spread between seeds alone. tables/figures.csv also has the entries of lists."
    return Table("Figures over the seeds", rows, note)


def _verdicts_table(result: PooledResult) -> Table:
    rows = [[name, _counts(counts, len(result.seeds))] for name, counts in result.verdicts.items() if "[" not in name]
    return Table("Each seed's own verdicts", [["verdict", "seeds"], *rows])


def _cautions(result: PooledResult) -> list[str]:
    cautions = []
    if failed := result.figures.get("prompt_failed.n_copied"):
        cautions.append(f"The prompt failed in {failed.n_seeds} of the seeds: many replies copy a worked example's.")
    if result.attempts is None and result.shared_items:
        cautions.append(
            f"{result.shared_items:.0%} of the seeds' items also occur in another seed. So these intervals show how "
            "much the seed matters, and understate how far the figures would move on new items."
        )
    if result.attempts and (lacking := len(result.seeds) - result.attempts.forecasts["probe"].n_seeds):
        cautions.append(
            f"{lacking} of the seeds have too few successes or failures for a probe, and add nothing to it."
        )
    cautions += [f"{name} is not pooled, as its settings differ between the seeds." for name in result.left_out]
    return cautions


def _draw(attempts: PooledAttempts) -> Figure:
    shown = {name: own for name, own in attempts.forecasts.items() if own.auroc.value is not None}
    figure, (axes,) = panels(height=1.2 + 0.35 * len(shown))
    for row, (name, own) in enumerate(shown.items()):
        by_seed = [value for value in own.auroc_by_seed if value is not None]
        axes.plot(by_seed, [row + 0.22] * len(by_seed), ".", color=colour(name), alpha=0.5)
        axes.plot(own.auroc.interval or (), [row] * len(own.auroc.interval or ()), color=colour(name))
        axes.plot(own.auroc.value or 0, row, "o", color=colour(name))
    axes.axvline(0.5, color="grey", linestyle=":")
    axes.set_yticks(range(len(shown)), list(map(label, shown)))
    axes.set_xlabel("AUROC")
    axes.invert_yaxis()
    return figure
