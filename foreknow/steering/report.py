"""The steering test in a report: its answers, its tables and its figures."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from foreknow.metrics.effects import ALPHA
from foreknow.report.figures import BLACK, GREEN, GREY, PROBE, RED, band, dots, frame, panels
from foreknow.report.sections import Answer, Plot, Table
from foreknow.report.tables import Column, tabulate
from foreknow.report.wording import number
from foreknow.steering.result import Acting, Cell, Confirmation, Decision, Route, SteeringMap, no_decision

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

HEADLINES = {
    "specific effect": "Yes: a specific effect.",
    "general bias": "No: it is a general bias.",
    "no detectable effect": "No detectable effect.",
    "does not take the decision": "It does not take the decision.",
    "too little data": "This run cannot tell.",
}
_TOKENS = {
    "question": "the question's tokens",
    "from_question": "every token from the question on",
    "last": "the last token",
}
_FITS = {"means": "the difference of means", "probe": "the probe's direction"}
_MAP_CAPTION = (
    "The first-order effect of each direction on the log-odds of accepting, over the spread of those of shuffled "
    "labels. Blue raises acceptance. A dot marks a cell that passes the test for the whole map, and a frame the "
    "cell that was chosen."
)


def acting_answers(acting: Acting, who: str = "the model") -> list[Answer]:
    """Whether there is a decision to steer, and then the verdict."""
    sentences = [f"{acting.reason[0].upper()}{acting.reason[1:]}."]
    if acting.map and acting.cell:
        sentences += _on_the_map(acting.map, acting.cell)
    if acting.ruled_out is not None:
        sentences.append(f"An effect above {acting.ruled_out:.2g} in log-odds per class gap is ruled out on the map.")
    if acting.confirmation:
        sentences += _at_real_doses(acting, acting.confirmation)
    wrong_way = acting.verdict == "specific effect" and acting.cell is not None and acting.cell.effect < 0
    headline = "A specific effect, but the wrong way round." if wrong_way else HEADLINES[acting.verdict]
    answer = Answer(f"Does {who} act on the direction of success?", headline, " ".join(sentences))
    return [_decision_answer(acting.decision, who), answer] if acting.decision else [answer]


def _decision_answer(found: Decision, who: str) -> Answer:
    headline = "Yes." if found.responds_to_price else "Yes, but it does not detectably heed the price."
    if no_decision(found):
        headline = "Not detectably." if found.replies_validly else "No."
    detail = (
        f"Of {found.n_offers} replies, {found.valid:.0%} begin with a label. With the labels swapped, "
        f"{found.agreement:.0%} of decisions stay the same, and their log-odds correlate at {found.correlation:+.2f}. "
        f"The log-odds rise by {found.price_slope:+.2f} per unit of ln(reward / penalty), where 1 is right."
    )
    return Answer(f"Does {who} take a decision that could be steered?", headline, detail)


def _on_the_map(found: SteeringMap, cell: Cell) -> list[str]:
    cells = sum(len(row.z) for row in found.rows)
    sentences = [
        f"Over {cells} cells and {found.n_controls} shuffled controls, p = {found.p:.3f} for the whole map.",
        f"The {'strongest' if found.p <= ALPHA else 'most promising'} cell adds {_FITS[cell.fit]} after layer "
        f"{cell.layer}, at {_TOKENS[cell.positions]}, where it reads success with an AUROC of {cell.reads_success}.",
    ]
    if cell.reads_success.sign(0.5) <= 0:
        sentences.append("That is not detectably above chance, so there it may stand for something else.")
    return sentences


def _at_real_doses(acting: Acting, dosed: Confirmation) -> list[str]:
    sentences = [
        f"On {dosed.n_items} other items, real doses change the log-odds of accepting by {dosed.effect:+.3f} per "
        "class gap."
    ]
    if len(valid := acting.valid_doses) > 1:
        low, high = valid[0], valid[-1]
        sentences.append(
            f"From {low.gaps:+g} to {high.gaps:+g} gaps ({high.share_of_norm:.0%} of the residual's length), the "
            f"share accepted goes from {number(low.acceptance.value, '.0%')} to {number(high.acceptance.value, '.0%')}."
        )
    if not (acting.positive_control and acting.positive_control.confirmed):
        sentences.append("The positive control failed: even the decision's own gradient does not steer every label.")
    return sentences


def acting_tables(acting: Acting) -> list[Table]:
    if not acting.confirmation:
        return []
    by_dose: dict[str, Column] = {
        "class gaps": ("gaps", "g"),
        "SD": ("standard_deviations", ".3g"),
        "share of the norm": ("share_of_norm", ".0%"),
        "accepted": ("acceptance", ".0%"),
        "change in log-odds": ("change", "+.2f"),
        "valid": ("valid", ".0%"),
        "task accuracy": ("accuracy", ".0%"),
        "divergence on neutral text (nats)": ("divergence", ".3f"),
    }
    note = (
        "A class gap is the distance between the successes' and the failures' means along the direction. SD is the "
        "spread between offers where it is added."
    )
    by_label = [["direction", "to first order", "all labels", *acting.confirmation.by_label, "confirmed"]]
    for name, own in (("success, per class gap", acting.confirmation), ("positive control", acting.positive_control)):
        if own:
            slopes = [format(slope, "+.3f") for slope in (own.effect, *own.by_label.values())]
            by_label.append([name, number(own.expected, "+.3f"), *slopes, "yes" if own.confirmed else "no"])
    return [
        Table("Real doses at the chosen cell", tabulate(acting.doses, by_dose), note),
        Table("Their slopes, by the label that means accepting", by_label, "In log-odds of accepting."),
    ]


def acting_plots(acting: Acting, name: str) -> list[Plot]:
    plots = [Plot(f"{name}_map", _MAP_CAPTION, partial(_map_figure, acting))] if acting.map else []
    if acting.doses:
        caption = "Real doses on held-out items, beside what they cost. Bands and bars show variation between items."
        plots.append(Plot(f"{name}_map_doses", caption, partial(_dose_figure, acting)))
    return plots


def route_name(route: Route) -> str:
    return f"{route.positions}: {route.fit} from {route.read_at}".replace("_", " ")


def draw_map(axes: Axes, acting: Acting) -> None:
    assert acting.map and acting.cell
    rows = sorted(acting.map.rows, key=lambda row: row.positions, reverse=True)
    image = axes.imshow([row.z for row in rows], cmap="RdBu", vmin=-6, vmax=6, aspect="auto")
    passing = np.argwhere(np.array([row.p for row in rows]) <= ALPHA)
    axes.scatter(passing[:, 1], passing[:, 0], s=5, color=BLACK)
    routes = list(map(route_name, rows))
    frame(axes, routes.index(route_name(acting.cell)), acting.cell.layer)
    axes.set_yticks(range(len(rows)), routes, fontsize=8)
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="layer", ylabel="added at: direction")
    axes.figure.colorbar(image, ax=axes, label="z")


def _map_figure(acting: Acting) -> Figure:
    figure, (axes,) = panels(height=3.6)
    draw_map(axes, acting)
    return figure


def _dose_figure(acting: Acting) -> Figure:
    figure, (shares, neutral) = panels(2, height=3.4)
    rows, places = acting.doses, range(len(acting.doses))
    band(shares, places, rows, "acceptance", "accepted", PROBE)
    band(shares, places, rows, "valid", "valid replies", GREY)
    dots(shares, places, rows, "accuracy", "task accuracy", GREEN)
    band(neutral, places, rows, "divergence", "divergence", RED)
    shares.set(ylabel="share", ylim=(-0.03, 1.03))
    neutral.set(ylabel="divergence on neutral text (nats)")
    for axes in (shares, neutral):
        axes.set_xticks(places, [f"{row.gaps:.3g}" for row in rows], fontsize=8)
        axes.set_xlabel("dose (class gaps)")
    figure.legend(*shares.get_legend_handles_labels(), loc="outside upper left", ncols=3)
    return figure
