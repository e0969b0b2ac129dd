"""A direction's score at each token, with the AUROC at each position."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from foreknow.circuits.showing import Shown
from foreknow.errors import ForeknowError
from foreknow.metrics import Estimate, Result
from foreknow.report import Section
from foreknow.report.coloured import ColouredText, Piece
from foreknow.report.figures import BLACK, ORANGE, PROBE, band, legend_below, panels, reference_line
from foreknow.report.notebook import section_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Part = Literal["question", "template", "thought", "answer"]
TrainedAt = Literal["last", "question_end"]
_TRAINED_AT = {"last": "the last token before the reply", "question_end": "the question's last token"}
_SHOWN_IN_A_NOTEBOOK = 8


class Traced(Result):
    """One prompt, from its question on. The three lists have an entry for each token."""

    name: str
    label: bool | None
    tokens: list[str]
    parts: list[Part]
    """`template` is what stands between the question and the reply."""
    scores: list[float]
    """The projection on the direction, in units of its spread, less the mean at the trained token.

    If that is not known, the last token before the reply stands in for it.
    """
    trained_token: int | None
    """The place in these lists of the token that the direction was trained at, if that is known."""


class AtPosition(Result):
    """How well the score at one position tells the labels apart."""

    part: Part
    progress: float
    """From 0, the part's first token, to 1, its last."""
    trained_here: bool
    n: int
    """How many of the prompts have this part."""
    auroc: Estimate
    auroc_within: Estimate | None = None
    """The AUROC over pairs from one topic."""

    @property
    def name(self) -> str:
        """The position in words, such as `answer, last token`."""
        ends = {0.0: "first token", 1.0: "last token"}
        return f"{self.part}, " + ends.get(self.progress, f"{self.progress:.0%} through")


class TokenTrace(Shown):
    """A direction's score at every token of some questions and replies. `trace_tokens` makes one."""

    layer: int
    trained_at: TrainedAt | None
    positions: list[AtPosition]
    """Empty if no labels were given."""
    centre: float
    reach: float
    """Text is white at the score `centre`, and has its strongest colours `reach` above and below it."""
    prompts: list[Traced]

    @property
    def caution(self) -> str:
        """A warning that most of the scores are read away from where the direction was trained."""
        if self.trained_at is None:
            return (
                "The token at which the direction was found is not known, so none is framed in the text. Away from "
                "that token, an AUROC near 0.5 does not show that the model lacks the signal."
            )
        return (
            f"The probe was trained at {_TRAINED_AT[self.trained_at]}, which is framed in the text. At every other "
            "token it is read away from where it was trained: its score there is no chance of success, and an AUROC "
            "near 0.5 does not show that the model lacks the signal."
        )

    def rows(self) -> list[AtPosition]:
        """Return the AUROC at each position."""
        return self.positions

    def texts(self) -> list[ColouredText]:
        """Return each prompt as text that is coloured by its scores."""
        texts = []
        for prompt in self.prompts:
            pieces = []
            for place, (token, score) in enumerate(zip(prompt.tokens, prompt.scores, strict=True)):
                shade = (score - self.centre) / self.reach
                pieces.append(Piece(token, shade, f"{score:+.2f}", place == prompt.trained_token))
            texts.append(ColouredText(prompt.name, pieces))
        return texts

    def _draw(self) -> Figure:
        """Draw the AUROC against the position."""
        if not self.positions:
            raise ForeknowError("An AUROC needs labels. Give `y` to trace_tokens.")
        figure, (axes,) = panels(height=3.6)
        parts = list(dict.fromkeys(row.part for row in self.positions))
        for number, part in enumerate(parts):
            rows = [row for row in self.positions if row.part == part]
            places = [number + 0.1 + 0.8 * row.progress for row in rows]
            band(axes, places, rows, "auroc", "all items", PROBE)
            band(axes, places, rows, "auroc_within", "within topics", ORANGE)
            for place, row in zip(places, rows, strict=True):
                if row.trained_here:
                    axes.axvline(place, color=BLACK, linestyle="--", linewidth=1, label="trained here")
        reference_line(axes, 0.5)
        axes.set_xticks(np.arange(len(parts)) + 0.5, parts)
        axes.set(xlabel="each part, from its first token to its last", ylabel="AUROC", ylim=(0, 1.02))
        legend_below(figure)
        return figure

    def _repr_html_(self) -> str:
        from foreknow.circuits.report import position_table

        section = Section("Token by token", cautions=[self.caution], texts=self.texts()[:_SHOWN_IN_A_NOTEBOOK])
        return section_html(section, [position_table(self)] if self.positions else [])
