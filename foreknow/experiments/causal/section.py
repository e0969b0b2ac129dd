"""The causal test's section of the report."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from foreknow.experiments.causal.chain_section import chain_answer, chain_plot, chain_table
from foreknow.experiments.causal.result import CausalResult
from foreknow.metrics.causal import Verdict
from foreknow.metrics.effects import Effect
from foreknow.report import Answer, Plot, Section, Table, tables
from foreknow.report.figures import GREEN, GREY, ORANGE, PROBE, heat_map, panels
from foreknow.report.tables import Column, tabulate
from foreknow.report.wording import number
from foreknow.steering.report import HEADLINES, acting_answers, acting_plots, acting_tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STAR = "A star marks an effect beyond all the random directions"


def causal_section(result: CausalResult) -> Section:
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
    answers = acting_answers(result.acting) if result.acting else [_answer(result)]
    test_tables, plots = [], [Plot("causal", caption, partial(_figure, result))]
    if result.acting:
        test_tables += acting_tables(result.acting)
        plots = [*acting_plots(result.acting, "causal"), *plots]
    if result.chain:
        answers.append(chain_answer(result.chain))
        test_tables.append(chain_table(result.chain))
        plots.insert(-1, chain_plot(result.chain))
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
        plots,
    )


def _verdicts(result: CausalResult) -> dict[str, Verdict]:
    at_the_layer = result.model_copy(update={"verdict": result.verdict_at_layer or result.verdict})
    return {"probe": at_the_layer, **result.control_verdicts}


def _starred(effect: Effect, form: str = "+.3f") -> str:
    return format(effect.effect, form) + " *" * effect.exceeds_controls


def _answer(result: CausalResult) -> Answer:
    """For results that have no steering test."""
    meaning, bias, specific = result.meaning, result.bias, result.verdict == "specific effect"
    detail = (
        f"At layer {result.layer}, averaged over four labellings, the log-odds of accepting change by "
        f"{meaning.effect:+.3f} per standard deviation (p = {meaning.p:.3f} against random directions). The push on "
        f"tokens is {bias.size:.3f} (p = {bias.p:.3f})."
    )
    if result.verdict == "no detectable effect":
        detail += f" A mean effect above {result.ruled_out:.3f} per standard deviation is ruled out."
    elif specific and meaning.effect.sign() < 0:
        detail += " The effect runs the wrong way: towards success means accepting less."
    if result.control_verdicts["accept minus decline"].verdict != "specific effect":
        advice = "repeat this on more items" if specific else "this test may be unable to find one"
        detail += f" The positive control showed no specific effect, so {advice}."
    detail += " Only one layer was tried: repeat `foreknow causal` for a test of them all."
    if (result.label_agreement or 0) <= 0:
        detail += " Unsteered, the model's choices do not follow the labels' meaning when they are swapped."
    return Answer("Does the model use that direction when it decides?", HEADLINES[result.verdict], detail)


def _by_label(result: CausalResult) -> Table:
    rows = [["direction", *result.by_label, "unrelated Yes", "verdict"]]
    for name, own in _verdicts(result).items():
        slopes = [number(slope, "+.3f") for slope in (*own.by_label.values(), own.bias.unrelated)]
        rows.append([name, *slopes, own.verdict])
    note = (
        f"On {result.n_items} held-out items. Unsteered, the accept log-odds under the Yes and No labellings "
        f"correlate at {number(result.label_agreement, '+.2f')}. Yes and No stand for the contract's reply words."
    )
    return Table(f"The probe's direction at layer {result.layer} alone, by the label that means accepting", rows, note)


def _by_mode(result: CausalResult) -> Table:
    cells: dict[tuple[int, str], list[str]] = {}
    for row in result.effects:
        cells.setdefault((row.layer, row.mode), []).append(_starred(row))
    note = (
        "In log-odds, over the Yes and No labellings; using the direction gives positive values. Add and clamp are "
        "per standard deviation. Ablate is the loss of the gap between solvable and unsolvable items; patch is the "
        f"shift towards a donor with the other outcome. {_STAR}, uncorrected for the size of this table."
    )
    rows = [[*place, *values] for place, values in cells.items()]
    return Table("Add, ablate, clamp and patch", [["layer", "mode", *_verdicts(result)], *rows], note)


def _figure(result: CausalResult) -> Figure:
    figure, (left, right) = panels(2, height=3.6)
    logits = {(row.layer, row.dose): row.accept_logit.value or 0.0 for row in result.doses}
    changes = {(layer, f"{dose:g}"): logit - logits[layer, 0] for (layer, dose), logit in logits.items()}
    heat_map(left, changes, 0, max(0.5, *map(abs, changes.values())), "+.2f")
    left.set(xlabel="dose (standard deviations)", ylabel="layer")
    right.scatter(result.meaning.controls, result.bias.controls, s=14, color=GREY, label="random")
    for shade, (name, own) in zip((PROBE, ORANGE, GREEN), _verdicts(result).items(), strict=True):
        right.scatter(own.meaning.effect.value or 0.0, own.bias.size, s=55, color=shade, label=name)
    right.axvline(0, color=GREY, linestyle=":")
    right.set(xlabel="push on the decision (log-odds per SD)", ylabel="push on tokens")
    right.locator_params(nbins=5)
    figure.legend(loc="outside upper right", ncols=4)
    return figure
