"""The causal test's section of the report."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from foreknow.experiments.causal.links_section import links_answer, links_plot, links_table
from foreknow.experiments.causal.result import CausalResult
from foreknow.experiments.causal.statistics import AcrossLabellings
from foreknow.forecasts.steering_answer import price_sentence
from foreknow.metrics.effects import Effect
from foreknow.report import Plot, Section, Table, tables
from foreknow.report.figures import GREEN, GREY, ORANGE, PROBE, heat_map, panels
from foreknow.report.tables import Column, tabulate
from foreknow.report.wording import number
from foreknow.steering import report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STAR = "A star marks an effect beyond all the random directions"


def causal_section(result: CausalResult) -> Section:
    """Describe the steering test, the links and the interventions along the probe's direction."""
    at_the_layer = [row for row in result.doses if row.layer == result.layer]
    confidence: dict[str, Column] = {
        "direction": "direction",
        "change per SD, on a scale of 0 to 1": lambda row: _starred(row, "+.4f"),
    }
    prices: dict[str, Column] = {
        "dose (SD)": ("dose", "g"),
        "log-odds per log of reward/penalty": ("slope", "+.3f"),
        "reward/penalty at indifference": lambda row: f"none: {row.reason}" if row.reason else row.ratio,
    }
    damage: dict[str, Column] = {
        "dose (SD)": ("dose", "g"),
        "task accuracy": ("accuracy", ".0%"),
        "divergence on neutral text (nats)": ("divergence", ".4f"),
        "the same, random directions": ("divergence_random", ".4f"),
    }
    caption = (
        "The probe's direction at a few layers. Left: the change in accept log-odds. Right: a specific effect lies "
        "far to one side, and a token bias high up."
    )
    answers = [report.verdict_answer(result.acting, "Does the model act on the direction of success?")]
    test_tables, plots = report.tables(result.acting), report.plots(result.acting, "causal")
    if result.links:
        answers.append(links_answer(result.links))
        test_tables.append(links_table(result.links))
        plots.append(links_plot(result.links))
    return Section(
        "Whether the model uses it",
        answers,
        [
            *test_tables,
            _by_label(result),
            _by_mode(result),
            Table("Acceptance and profit", tables.doses(at_the_layer), "Pooled over the Yes and No labellings."),
            Table("Stated confidence", tabulate(result.confidence, confidence), f"{_STAR}."),
            Table("The price of indifference", tabulate(result.prices, prices)),
            Table("Damage", tabulate(result.damage, damage), "Accuracy is measured unsteered and at the extremes."),
        ],
        [*plots, Plot("causal", caption, partial(_figure, result))],
        intro=price_sentence(result.acting),
    )


def _by_direction(result: CausalResult) -> dict[str, AcrossLabellings]:
    return {"probe": result, **result.control_directions}


def _starred(effect: Effect, form: str = "+.3f") -> str:
    return format(effect.effect, form) + " *" * effect.exceeds_controls


def _by_label(result: CausalResult) -> Table:
    rows = [["direction", *result.by_label, "unrelated Yes", "mean over labellings"]]
    for name, own in _by_direction(result).items():
        slopes = [number(slope, "+.3f") for slope in (*own.by_label.values(), own.bias.unrelated)]
        rows.append([name, *slopes, _starred(own.meaning)])
    note = (
        f"On {result.n_items} held-out items. Unsteered, the accept log-odds under the Yes and No labellings "
        f"correlate at {number(result.label_agreement, '+.2f')}. Yes and No stand for the contract's reply words. "
        f"{_STAR}."
    )
    return Table(f"The probe's direction at layer {result.layer} alone, by the label that means accepting", rows, note)


def _by_mode(result: CausalResult) -> Table:
    cells: dict[tuple[int, str], list[str]] = {}
    for row in result.effects:
        mode = "mean-ablate" if row.mode == "ablate" else row.mode
        cells.setdefault((row.layer, mode), []).append(_starred(row))
    note = (
        "In log-odds, over the Yes and No labellings; using the direction gives positive values. Add and clamp are "
        "per standard deviation. Mean-ablate is the loss of the gap between solvable and unsolvable items; patch is "
        f"the shift towards a donor with the other outcome. {_STAR}, uncorrected for the size of this table."
    )
    rows = [[*place, *values] for place, values in cells.items()]
    return Table("Add, mean-ablate, clamp and patch", [["layer", "mode", *_by_direction(result)], *rows], note)


def _figure(result: CausalResult) -> Figure:
    figure, (left, right) = panels(2, height=3.6)
    logits = {(row.layer, row.dose): row.accept_logit.value or 0.0 for row in result.doses}
    changes = {(layer, f"{dose:g}"): logit - logits[layer, 0] for (layer, dose), logit in logits.items()}
    heat_map(left, changes, 0, max(0.5, *map(abs, changes.values())), "+.2f")
    left.set(xlabel="dose (standard deviations)", ylabel="layer")
    right.scatter(result.meaning.controls, result.bias.controls, s=14, color=GREY, label="random")
    for shade, (name, own) in zip((PROBE, ORANGE, GREEN), _by_direction(result).items(), strict=True):
        right.scatter(own.meaning.effect.value or 0.0, own.bias.size, s=55, color=shade, label=name)
    right.axvline(0, color=GREY, linestyle=":")
    right.set(xlabel="push on the decision (log-odds per SD)", ylabel="push on tokens")
    right.locator_params(nbins=5)
    figure.legend(loc="outside upper right", ncols=4)
    return figure
