"""Text whose pieces are coloured by a number, such as a reply coloured by a probe's score at each token."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

_ABOVE, _BELOW = "0,114,178", "213,94,0"
_DARKEST = 0.6
"""The opacity of the strongest colour, under which black text can still be read."""


class Piece(NamedTuple):
    """A piece of text, such as a token."""

    text: str
    shade: float
    """From -1, the strongest orange, to 1, the strongest blue."""
    hint: str = ""
    """What is shown when the pointer rests on it."""
    framed: bool = False


class ColouredText(NamedTuple):
    """A passage of coloured pieces, under a title."""

    title: str
    pieces: Sequence[Piece]

    def html(self) -> str:
        """Return it as HTML, in which all of its text stays text."""
        spans = "".join(_span(Piece(*piece)) for piece in self.pieces)
        return (
            f'<p style="margin:.9rem 0 .1rem;font-size:.9rem">{escape(self.title)}</p>'
            f'<div style="white-space:pre-wrap;overflow-wrap:anywhere;font:.85rem/1.8 monospace">{spans}</div>'
        )


def _span(piece: Piece) -> str:
    shade = float(piece.shade)
    style = f"background:rgba({_ABOVE if shade >= 0 else _BELOW},{_DARKEST * min(abs(shade), 1):.2f})"
    if piece.framed:
        style += ";outline:2px solid #333"
    visible = piece.text.replace("\n", "↵\n")  # A line break has no width to colour.
    return f'<span style="{style}" title="{escape(piece.hint)}">{escape(visible)}</span>'
