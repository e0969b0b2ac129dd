"""Figures and sections as a notebook shows them."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from functools import partial
from html import escape
from typing import TYPE_CHECKING

from foreknow.report.figures import STYLE
from foreknow.report.sections import Section, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def notebook_figure(draw: Callable[[], Figure]) -> Figure:
    """Draw a figure in the report's style, and have a notebook show it as a picture."""
    import matplotlib

    with matplotlib.rc_context(STYLE):
        figure = draw()
    # Without pyplot, a notebook would show only the figure's name.
    figure._repr_png_ = partial(_png, figure)  # type: ignore[attr-defined]
    return figure


def section_html(section: Section, tables: Sequence[Table]) -> str:
    """Lay out a section's answers and cautions, some of its tables, and its coloured texts."""
    parts = [_tag("h4", section.title)]
    for answer in section.answers:
        parts.append(
            f"<p>{_tag('span', answer.question)} {_tag('b', answer.headline)} {_tag('span', answer.detail)}</p>"
        )
    parts += [_tag("p", caution) for caution in section.cautions]
    for table in tables:
        parts.append(f"<table>{_tag('caption', table.title)}")
        for number, row in enumerate(table.rows):
            parts.append(f"<tr>{''.join(_tag('td' if number else 'th', cell) for cell in row)}</tr>")
        parts.append("</table>")
    parts += [text.html() for text in section.texts]
    # The classes keep MathJax from reading dollar signs as formulas.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(str(text))}</{name}>"


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", bbox_inches="tight")
    return buffer.getvalue()
