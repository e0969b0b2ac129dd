"""The steering test in a report: its answer, its tables and its plots."""

import textwrap
from functools import partial

from foreknow.records import Row
from foreknow.report.sections import Answer, Plot, Table
from foreknow.report.tables import Column, tabulate
from foreknow.report.wording import number
from foreknow.steering import figures
from foreknow.steering.figures import TOKENS
from foreknow.steering.result import ChosenCell, Confirmation, Decision, SteeringResult

_HEADLINES = {
    "specific effect": "Yes: a specific effect",
    "wrong way": "It goes the wrong way",
    "no detectable effect": "No detectable effect",
    "too little data": "There is too little data to tell",
    "general bias": "No: it is a general bias",
    "does not take the decision": "It does not take the decision",
}
_CLASS_GAP = (
    "A class gap is the distance between the mean activations of the two classes of items, such as successes and "
    "failures, adjusted for topic and question length."
)
_MAP_CAPTION = (
    "Each square shows how far adding the direction at one layer would move the decision, to first order. Blue "
    "favours the first option, such as accepting. A dot marks an effect whose interval clears the margin, and an "
    f"orange outline the square that got real doses. {_CLASS_GAP}"
)


def headline(result: SteeringResult) -> str:
    """Return the verdict as a sentence, with the size of the effect wherever one was measured."""
    words = _HEADLINES[result.verdict]
    if result.ruled_out is not None:
        return f"{words}: more than {result.ruled_out:.2g} log-odds per class gap is ruled out."
    if result.cell and result.verdict in ("specific effect", "wrong way", "general bias"):
        return f"{words}, with {result.effect:+.2f} log-odds per class gap on the decision."
    return f"{words}."


def details(result: SteeringResult) -> str:
    """Return the reason for the verdict, and the figures behind it, as sentences."""
    sentences = [f"{result.reason[0].upper()}{result.reason[1:]}."]
    if result.cell and result.confirmation and result.verdict != "does not take the decision":
        sentences += _about_the_cell(result.cell)
        sentences += _about_real_doses(result, result.confirmation)
    return " ".join(sentences)


def in_words(result: SteeringResult) -> str:
    """Return the whole finding as a paragraph."""
    return textwrap.fill(" ".join([headline(result), details(result), *cautions(result)]), 100)


def verdict_answer(result: SteeringResult, question: str) -> Answer:
    """Answer a question, such as "Does the model act on it?", with the verdict and its figures."""
    return Answer(question, headline(result), details(result))


def cautions(result: SteeringResult) -> list[str]:
    """Return what a reader must know before trusting the verdict."""
    return [result.caution] if result.caution else []


def _about_the_cell(cell: ChosenCell) -> list[str]:
    sentences = [
        f"The direction is read at {TOKENS[cell.read_at]} and added after layer {cell.layer}, at "
        f"{TOKENS[cell.positions]}."
    ]
    if cell.token_push:
        pushes = " and ".join(f"{push:+.2f} for {words}" for words, push in cell.token_push.items())
        sentences.append(f"Its push on the words themselves, whatever they mean, is {pushes}.")
    if cell.reads_labels.value is not None:
        sentences.append(f"At those tokens it predicts held-out labels with an AUROC of {cell.reads_labels}.")
    return sentences


def _about_real_doses(result: SteeringResult, dosed: Confirmation) -> list[str]:
    sentences = [f"On {dosed.n_items} held-out items, real doses change the log-odds by {dosed.effect:+.2f} per gap."]
    if len(valid := result.valid_doses) > 1:
        low, high = (number(dose.acceptance.value, ".0%") for dose in (valid[0], valid[-1]))
        sentences.append(
            f"From {valid[0].gaps:+g} to {valid[-1].gaps:+g} gaps, the share of replies that choose the first "
            f"option goes from {low} to {high}."
        )
    if result.cell and not result.cell.token_push:
        lacking = "With one labelling" if len(dosed.by_label) == 1 else "With no labelling that swaps the words"
        sentences.append(f"{lacking}, a push on the decision cannot be told from a push on its word.")
    if not (result.positive_control and result.positive_control.confirmed):
        sentences.append("The positive control failed: even the decision's own gradient does not steer it.")
    return sentences


def tables(result: SteeringResult) -> list[Table]:
    """Return tables of the decision check and of the real doses."""
    found = [_decision_table(result.decision)] if result.decision else []
    if result.confirmation:
        found += [_dose_table(result), _slope_table(result, result.confirmation)]
    return found


def _decision_table(decision: Decision) -> Table:
    rows = [["check", "result [95%]"], ["replies that begin with one of the two words", f"{decision.valid:.0%}"]]
    if decision.agreement and decision.correlation:
        rows.append(["decisions that stay the same when the words swap meanings", f"{decision.agreement:.0%}"])
        rows.append(["correlation of the log-odds across that swap", f"{decision.correlation:+.2f}"])
    return Table("Is there a decision to steer?", rows, f"From {decision.n_offers} unsteered offers.")


def _dose_table(result: SteeringResult) -> Table:
    columns: dict[str, Column] = {
        "class gaps": ("gaps", "g"),
        "SD": ("standard_deviations", ".3g"),
        "share of the norm": ("share_of_norm", ".0%"),
        "chooses the first option": ("acceptance", ".0%"),
        "change in log-odds": ("change", "+.2f"),
        "valid": ("valid", ".0%"),
        "task accuracy": ("accuracy", ".0%"),
        "divergence on neutral text (nats)": ("divergence", ".3f"),
    }
    note = f"{_CLASS_GAP} SD is the spread between offers where the direction is added."
    return Table("Real doses on held-out items", tabulate(result.doses, columns), note)


def _slope_table(result: SteeringResult, dosed: Confirmation) -> Table:
    rows = [["direction", "expected from the gradient", "all labellings", *dosed.by_label, "same sign throughout"]]
    for name, own in (("the class gap", dosed), ("positive control", result.positive_control)):
        if own:
            slopes = [format(slope, "+.3f") for slope in (own.effect, *own.by_label.values())]
            rows.append([name, number(own.expected, "+.3f"), *slopes, "yes" if own.confirmed else "no"])
    note = (
        "The change in log-odds per dose. Each labelling is named by the word that means the first option. The "
        "positive control is the decision's own gradient."
    )
    return Table("Real doses under each labelling", rows, note)


def plots(result: SteeringResult, name: str) -> list[Plot]:
    """Return the map as NAME_map, and the real doses as NAME_map_doses."""
    found = [Plot(f"{name}_map", _MAP_CAPTION, partial(figures.map_figure, result))] if result.map else []
    if result.doses:
        caption = "Real doses on held-out items, beside what they cost. Bands and bars are 95% intervals."
        found.append(Plot(f"{name}_map_doses", caption, partial(figures.dose_figure, result)))
    return found


def map_lines(result: SteeringResult) -> list[Row]:
    """Return the map with a line for each cell, for a CSV file."""
    if result.map is None:
        return []
    lines = []
    for row in result.map.rows:
        for layer, effect, lower, upper in zip(result.map.layers, row.effects, row.lower, row.upper, strict=True):
            cell = {"read_at": row.read_at, "positions": row.positions, "layer": layer}
            lines.append(cell | {"effect": effect, "lower": lower, "upper": upper})
    return lines
