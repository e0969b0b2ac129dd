"""Knowing, saying and doing, in the report."""

from __future__ import annotations

from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from foreknow.experiments.causal.result import Chain
from foreknow.report import Answer, Plot, Table
from foreknow.report.figures import GREEN, GREY, ORANGE, PROBE, heat_map, panels, reference_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def chain_answer(chain: Chain) -> Answer:
    held = [link for link in chain.links if link.exceeds_controls]
    moved = [f"{link.direction} moves {link.readout} ({link.effect.value:+.2f} SD)" for link in held]
    headline = f"Steering {'; '.join(moved)}." if moved else "No direction detectably moves another's readout."
    cosines = []
    for pair in chain.cosines:
        value = pair.corrected[chain.layer]
        cosines.append(f"{pair.first} and {pair.second} {'too noisy' if value is None else f'{value:+.2f}'}")
    detail = (
        f"That is at layer {chain.layer}, beyond all the controls, and uncorrected for looking at six links. The "
        f"directions' corrected cosines there: {'; '.join(cosines)}."
    )
    return Answer("How are knowing, saying and doing linked?", headline, detail)


def chain_table(chain: Chain) -> Table:
    rows = [[link.direction, link.readout, f"{link.effect:+.2f}", f"{link.p:.3f}"] for link in chain.links]
    note = "In standard deviations of the readout. Each p is against that direction's own shuffled labels."
    return Table("Knowing, saying and doing", [["direction", "readout", "effect", "p"], *rows], note)


def chain_plot(chain: Chain) -> Plot:
    caption = (
        "Left: cosines between the directions, corrected for their reliability; a line breaks where a direction is too "
        "noisy. Right: how far steering each moves each readout, in its standard deviations between items. A frame "
        "marks an effect beyond all the controls, and no link was detected where it is missing."
    )
    return Plot("chain", caption, partial(_figure, chain))


def _figure(chain: Chain) -> Figure:
    figure, (left, right) = panels(2, height=3.8)
    for pair, shade in zip(chain.cosines, (ORANGE, PROBE, GREEN), strict=True):
        left.plot(np.array(pair.corrected, float), ".-", color=shade, label=f"{pair.first} and {pair.second}")
    reference_line(left, 0)
    left.axvline(chain.layer, color=GREY, linewidth=0.7)
    left.set(xlabel="layer", ylabel="corrected cosine", ylim=(-1.05, 1.05))
    left.legend(loc="lower left")
    if effects := {(link.direction, link.readout): link.effect.value or 0.0 for link in chain.links}:
        names = list(dict.fromkeys(name for pair in chain.cosines for name in (pair.first, pair.second)))
        cells = {pair: effects.get(pair) for pair in product(names, names)}
        framed = [(link.direction, link.readout) for link in chain.links if link.exceeds_controls]
        heat_map(right, cells, 0, max(0.5, *map(abs, effects.values())), "+.2f", framed)
    right.set(xlabel="readout", ylabel="direction steered")
    return figure
