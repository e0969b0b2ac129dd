"""Knowing, saying and doing, in the report."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from foreknow.experiments.causal.result import KnowingSayingDoing
from foreknow.report import Answer, Plot, Table
from foreknow.report.figures import GREEN, GREY, ORANGE, PROBE, panels, reference_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def links_answer(links: KnowingSayingDoing) -> Answer:
    """Say which direction moves which readout."""
    moved = [f"{link.direction} moves {link.readout} by {link.effect:+.2f}" for link in links.effects if link.detected]
    headline = f"Steering {'; '.join(moved)}." if moved else "No direction detectably moves another's readout."
    cosines = []
    for pair in links.cosines:
        value = pair.corrected[links.layer]
        cosines.append(f"{pair.first} and {pair.second} {'too noisy' if value is None else f'{value:+.2f}'}")
    detail = (
        f"Effects are in standard deviations of the readout per class gap, at layer {links.layer}. The directions' "
        f"corrected cosines there: {'; '.join(cosines)}."
    )
    return Answer("How are knowing, saying and doing linked?", headline, detail)


def links_table(links: KnowingSayingDoing) -> Table:
    """List every link with its interval."""
    rows = [["direction", "readout", "effect [95%]", "detected"]]
    for link in links.effects:
        rows.append([link.direction, link.readout, f"{link.effect:+.2f}", "yes" if link.detected else "no"])
    note = (
        f"In standard deviations of the readout per class gap. The directions come from {links.n_fitted} items that "
        f"did not choose the layer, and {links.n_steered} were steered. The intervals hold for all the links at once, "
        f"and a link is detected when its interval lies beyond {links.margin:g}."
    )
    return Table("Knowing, saying and doing", rows, note)


def links_plot(links: KnowingSayingDoing) -> Plot:
    """Show the directions' cosines beside the links."""
    caption = (
        "Left: cosines between the directions, corrected for their reliability. A line breaks where a direction is too "
        "noisy. Right: each row shows how far steering one direction moves another readout, with a 95% interval. A "
        "filled point is a detected effect: its interval lies beyond the grey band."
    )
    return Plot("links", caption, partial(_figure, links))


def _figure(links: KnowingSayingDoing) -> Figure:
    figure, (left, right) = panels(2, height=3.8)
    for pair, shade in zip(links.cosines, (ORANGE, PROBE, GREEN), strict=True):
        left.plot(np.array(pair.corrected, float), ".-", color=shade, label=f"{pair.first} and {pair.second}")
    reference_line(left, 0)
    left.axvline(links.layer, color=GREY, linewidth=0.7)
    left.set(xlabel="layer", ylabel="corrected cosine", ylim=(-1.05, 1.05))
    left.locator_params(axis="x", integer=True)
    left.legend(loc="lower left")
    right.axvspan(-links.margin, links.margin, color=GREY, alpha=0.25, linewidth=0)
    for row, link in enumerate(links.effects):
        right.hlines(row, *(link.effect.interval or (0, 0)), color=PROBE)
        right.plot(link.effect.value or 0, row, "o", color=PROBE, markerfacecolor=PROBE if link.detected else "white")
    names = [f"steer {link.direction},\nread {link.readout}" for link in links.effects]
    right.set_yticks(range(len(names)), names, fontsize=8)
    right.invert_yaxis()
    right.set_xlabel("standard deviations per class gap")
    return figure
