"""The report on metacognition under different ways of asking."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from foreknow.experiments.metacognition.result import MetacognitionResult, ScoredForecast
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.figures import GREY, colour, legend_below, panels
from foreknow.report.tables import METACOGNITION, METACOGNITION_NOTE, Column, tabulate
from foreknow.report.wording import label, listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHORT = {"verbal": "stated", "verbal_expected": "expected", "logprob": "log-probability"}
_PANELS = (("auroc", "AUROC", 0.5), ("meta_i2r", "meta-I2r", 0), ("m_ratio", "M-ratio", 1))
_CAPTION = "Each forecast under each condition. Dotted lines mark chance, no information and the ideal observer."


def metacognition_section(result: MetacognitionResult) -> Section:
    """Return the report's section."""
    plot = Plot("conditions", _CAPTION, partial(_figure, result.conditions))
    return Section("Metacognition", _answers(result), _tables(result), [plot], _cautions(result))


def _condition(row: ScoredForecast) -> str:
    return f"{row.factor}: {row.level.rpartition('/')[2][:24]}"


def _answers(result: MetacognitionResult) -> list[Answer]:
    reference = [row for row in result.conditions if row.factor == "reference"]
    how = "scored as answers to the open question" if result.choice == "open" else "offered in the question"
    accuracy = f"With the two options {how}, it gets {reference[0].accuracy:.0%} right."
    ratios = [f"{label(row.forecast)} {row.m_ratio}" for row in reference if row.m_ratio.value is not None]
    listed = f"M-ratios: {'; '.join(ratios)}." if ratios else ""
    answered = [
        ("Did the manipulation work: does it tell the two options apart?", result.manipulation, accuracy),
        ("Does its stated confidence tell its right choices from its wrong ones?", result.informative, ""),
        ("Does it fall short of an ideal observer?", result.short_of_ideal, listed),
        ("Does the worth of its stated confidence depend on how it is asked?", result.depends_on_asking, ""),
    ]
    return [Answer(question, found.headline, f"{found.reason} {more}".strip()) for question, found, more in answered]


def _domains_table(result: MetacognitionResult) -> Table:
    columns: dict[str, Column] = {
        "domain": "domain",
        "forecast": lambda row: _SHORT.get(row.forecast, row.forecast),
        "items": "n_items",
        "right": ("accuracy", ".0%"),
        "AUROC": ("auroc", ".2f"),
        "d'": METACOGNITION["d'"],
        "M-ratio": METACOGNITION["M-ratio"],
        "why no M-ratio": lambda row: row.m_ratio.reason,
    }
    note = "Under the reference condition. The intervals are not corrected for the number of domains."
    return Table("By domain", tabulate(result.domains, columns), note)


def _tables(result: MetacognitionResult) -> list[Table]:
    names: dict[str, Column] = {"condition": _condition, "forecast": lambda row: _SHORT.get(row.forecast, row.forecast)}
    efficiency: dict[str, Column] = {
        "AUROC": ("auroc", ".2f"),
        "meta-I2r": METACOGNITION["meta-I2r"],
        "M-ratio": METACOGNITION["M-ratio"],
    }
    sensitivity: dict[str, Column] = {
        "d'": METACOGNITION["d'"],
        "meta-d'": METACOGNITION["meta-d'"],
        "mean": ("mean", ".2f"),
        "values used": lambda row: row.n_distinct if row.forecast == "verbal" else None,
        "ECE": ("ece", ".2f"),
        "AURC": ("aurc", ".2f"),
        "on the scale": ("mass", ".0%"),
        "why no M-ratio": lambda row: row.reason if row.m_ratio.value is None else None,
    }
    note = f"Each condition changes one thing in the reference, which asks: {result.wording}? {METACOGNITION_NOTE}"
    return [
        Table("By condition", tabulate(result.conditions, names | efficiency), note),
        Table("Sensitivity and use of the scale", tabulate(result.conditions, names | sensitivity)),
        *([_domains_table(result)] if result.domains else []),
    ]


def _cautions(result: MetacognitionResult) -> list[str]:
    cautions = []
    if result.base_reason:
        cautions.append(f"No base model is compared: {result.base_reason}.")
    if result.n_left_out:
        cautions.append(f"{result.n_left_out} items have no distractor and are left out.")
    thin = [_condition(row) for row in result.conditions if row.mass is not None and row.mass < 0.5]
    if thin:
        cautions.append(f"Most of the probability lies off the scale under {listing(list(dict.fromkeys(thin)))}.")
    return cautions


def _figure(rows: Sequence[ScoredForecast]) -> Figure:
    names = {(row.factor, row.level): _condition(row) for row in rows}
    conditions, sources = list(names), list(dict.fromkeys(row.forecast for row in rows))
    figure, all_axes = panels(3, width=10.5, height=1.6 + 0.45 * len(conditions))
    for axes, (field, title, level) in zip(all_axes, _PANELS, strict=True):
        for row in rows:
            estimate, shade = getattr(row, field), colour(row.forecast)
            if estimate.value is None:
                continue
            y = conditions.index((row.factor, row.level)) + 0.16 * (sources.index(row.forecast) - 1)
            axes.plot(estimate.value, y, "o", color=shade, markersize=4, label=label(row.forecast))
            axes.plot(estimate.interval or [estimate.value] * 2, [y, y], color=shade, linewidth=1)
        axes.axvline(level, color=GREY, linestyle=":")
        axes.set(xlabel=title, ylim=(len(conditions) - 0.3, -0.6))
        ticks = list(names.values()) if axes is all_axes[0] else [""] * len(names)
        axes.set_yticks(range(len(conditions)), ticks, fontsize=8)
    legend_below(figure, 3)
    return figure
