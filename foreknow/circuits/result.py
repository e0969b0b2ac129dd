"""The result of a search for the components that write or read a direction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from foreknow.circuits.components import Kind
from foreknow.circuits.showing import Shown, draw_components
from foreknow.metrics import Estimate, Result
from foreknow.metrics.effects import Effect
from foreknow.report import Section
from foreknow.report.figures import GREY, PROBE, panels
from foreknow.report.notebook import section_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CircuitVerdict = Literal["confirmed", "not confirmed", "no effect to explain"]


class Ranked(Result):
    """One component's estimated effect and, for the top ones, its real effects."""

    component: str
    kind: Kind
    layer: int
    head: int | None
    attribution: float
    """The gradient's estimate of `patched`, on the half of the prompts that ranks."""
    patched: Estimate | None = None
    """How much of the whole effect appears when this component alone is patched, on the other half."""
    ablated: Estimate | None = None
    """How much of the whole effect is lost when this component alone is ablated, on the other half."""


class Circuit(Shown):
    """The components that write or read a direction, ranked and tested. `find_circuit` makes one.

    Effects are in units of the projection for `writes`, and in log-odds for `reads`.
    """

    verdict: CircuitVerdict
    role: Literal["writes", "reads"]
    layer: int
    top: list[str]
    """The names of the components that were tested together."""
    total: Estimate
    """The whole effect: the projection's gap between the labels, or what adding the direction does."""
    patching: Effect
    """How much of `total` patching the top components gives, beside random sets of as many others."""
    ablation: Effect
    """How much of `total` ablating them takes away, beside the same random sets."""
    n_ranking: int
    n_testing: int
    """How many prompts ranked the components, and how many others tested them."""
    ranking: list[Ranked]

    def rows(self) -> list[Ranked]:
        """Return every component, the highest ranked first."""
        return self.ranking

    def share(self, effect: Effect) -> float | None:
        """Return `patching` or `ablation` as a share of `total`, or None if that is not clearly other than 0."""
        if not self.total.sign() or not self.total.value or effect.effect.value is None:
            return None
        return effect.effect.value / self.total.value

    def _draw(self) -> Figure:
        """Draw every component's attribution, beside the real effects of the top ones and of random ones."""
        figure, (squares, tests) = panels(2, width=9.0, height=3.8)
        unit = "projection" if self.role == "writes" else "log-odds"
        draw_components(squares, self.ranking, [row.attribution for row in self.ranking], f"attribution ({unit})")
        for place, test in enumerate((self.patching, self.ablation)):
            spread = place + np.linspace(-0.2, 0.2, len(test.controls))
            tests.scatter(spread, test.controls, s=10, color=GREY, label=None if place else "random components")
            effect = np.nan if test.effect.value is None else test.effect.value
            tests.scatter([place], [effect], color=PROBE, label=None if place else "top components")
            tests.vlines(place, *(test.effect.interval or (0, 0)), color=PROBE)
        tests.axhline(self.total.value or 0, color=GREY, linestyle="--", label="the whole effect")
        tests.set_xticks([0, 1], ["given by patching", "lost by ablation"])
        tests.set(xlim=(-0.6, 1.6), ylabel=f"effect ({unit})")
        figure.legend(loc="outside lower right", ncols=3)
        return figure

    def _repr_html_(self) -> str:
        from foreknow.circuits import report

        answer = report.circuit_answer(f"What {self.role} the direction?", self)
        section = Section("Circuit", [answer], cautions=report.circuit_cautions(self))
        return section_html(section, [report.circuit_table("The top components", self)])
