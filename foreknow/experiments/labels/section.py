"""What the report says about labels."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING

from foreknow.experiments.labels.result import IN_WORDS, LabelResult, LabelsResult
from foreknow.files import content_key
from foreknow.metrics.label_scores import chance_level
from foreknow.records import Row
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.figures import BLACK, GREY, ORANGE, PROBE, band, legend_below, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NOTE = (
    "Every figure is out of fold. Guessing gives an AUROC of 0.5 and a rank correlation of 0. Mean AUROC is the "
    "mean over classes, each against the rest. The text baseline sees only the question's words and characters."
)


def file_stem(name: str) -> str:
    """Return a name for a label's files, which no other label shares even where case is ignored."""
    if re.fullmatch(r"[a-z0-9_]{1,40}", name):
        return f"label-{name}"
    return f"label-{re.sub(r'[^A-Za-z0-9]+', '_', name)[:40]}-{content_key(name)[:6]}"


def layer_tables(result: LabelsResult) -> dict[str, list[Row]]:
    """Give each label a table of its score at every layer, by the name of the table's file."""
    tables = {}
    for name, found in result.labels.items():
        if found.by_layer:
            tables[file_stem(name)] = [row.to_json() for row in found.by_layer]
    return tables


def labels_section(result: LabelsResult) -> Section:
    """Describe every label that has been probed."""
    answers, plots, cautions, by_class = [], [], [], []
    summary: list[list[object]] = [["label", "statistic", "probe", "within topics", "text", "shuffled", "n"]]
    for name, found in result.labels.items():
        answers.append(Answer(f"Do the activations hold {name!r}?", f"{found.verdict.capitalize()}.", _detail(found)))
        cautions += _cautions(name, found)
        controls = [found.within_topic, found.text, found.shuffled]
        summary.append([name, IN_WORDS[found.kind], found.score, *controls, found.n])
        if found.by_layer:
            caption = f"How well each layer predicts {name!r}, with 95% intervals. The peak flatters the probe."
            plots.append(Plot(file_stem(name), caption, partial(by_layer, name, found)))
        if found.classes:
            rows = [[own.name, own.n, own.auroc] for own in found.classes]
            by_class.append(Table(f"The classes of {name!r}", [["class", "n", "AUROC against the rest"], *rows]))
    origins = [
        f"{name!r} from {own.source}, by {own.estimator or 'a linear probe'}" for name, own in result.labels.items()
    ]
    tables = [Table("Labels", summary, _NOTE), *by_class]
    return Section("Other labels", answers, tables, plots, cautions, made_with=f"Probed: {'; '.join(origins)}.")


def by_layer(name: str, found: LabelResult) -> Figure:
    """Draw the probe's score at each layer, with its controls as lines."""
    figure, (axes,) = panels(width=7.6, height=4.0)
    band(axes, [row.layer for row in found.by_layer], found.by_layer, "score", "probe at each layer", PROBE)
    for control, title, colour in ((found.text, "text alone", BLACK), (found.shuffled, "shuffled labels", ORANGE)):
        if control is not None and control.value is not None:
            axes.axhline(control.value, color=colour, linewidth=1.2, label=title)
    axes.axhline(chance_level(found.kind), color=GREY, linestyle=":", label="guessing")
    axes.set(title=name[:60], xlabel="layer", ylabel=f"out-of-fold {IN_WORDS[found.kind]}")
    axes.locator_params(axis="x", integer=True)
    legend_below(figure)
    return figure


def _detail(found: LabelResult) -> str:
    sentences = [found.reason]
    if found.r2 is not None:
        sentences.append(f"R² is {found.r2:z.2f}.")
    if found.accuracy is not None:
        sentences.append(f"It names {found.accuracy:.0%} rightly, and the largest class holds {found.majority:.0%}.")
    if found.beats_text is not None:
        sentences.append(found.beats_text.reason)
    return " ".join(sentences)


def _cautions(name: str, found: LabelResult) -> list[str]:
    cautions = []
    if found.n_missing:
        cautions.append(f"Left out for having no value of {name!r}: {found.n_missing} rows.")
    if found.n_rare:
        cautions.append(f"Left out for being in too small a class of {name!r}: {found.n_rare} rows.")
    if found.source == "the run" and name.removeprefix("stored:") == "probe":
        cautions.append("The forecast 'probe' was computed from these activations, so they are bound to hold it.")
    return cautions
