"""What a section of a report is made of."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from foreknow.errors import ForeknowError
from foreknow.records import Row
from foreknow.report.coloured import ColouredText

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Answer(NamedTuple):
    """A question, its answer in a few words, and the figures behind that."""

    question: str
    headline: str
    detail: str = ""


@dataclass(frozen=True)
class Table:
    """A table of the report. Its first row is the header.

    A float shows four digits, an `Estimate` its interval, and None nothing.
    """

    title: str
    rows: Sequence[Sequence[Any]]
    note: str = ""

    def __post_init__(self) -> None:
        rows = list(self.rows)
        if not all(isinstance(row, list | tuple) and len(row) == len(rows[0]) for row in rows):
            raise ForeknowError(
                f"The table {self.title!r} needs a list for each row, as long as the first, its header."
            )
        object.__setattr__(self, "rows", [list(map(_cell, row)) for row in rows])


@dataclass(frozen=True)
class Plot:
    """A figure, saved as figures/NAME.png and .pdf. `draw` takes nothing and gives a matplotlib `Figure`."""

    name: str
    caption: str
    draw: Callable[[], Figure] | None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w -]*", self.name):
            raise ForeknowError(
                f"A plot's name becomes a file's, so {self.name!r} may hold only letters, digits, _ and -."
            )
        if self.draw is not None and not callable(self.draw):
            raise ForeknowError(f"The plot {self.name!r} takes a function that draws it, such as lambda: figure.")


@dataclass(frozen=True)
class Section:
    """An experiment's part of the report. The terminal shows its answers, its first table and its cautions.

    Attributes:
        title: Its heading.
        answers, tables, plots: Its `Answer`s, `Table`s and `Plot`s.
        cautions: Sentences that warn the reader of a limit of the result.
        intro: Text that introduces the section.
    """

    title: str
    answers: Sequence[Answer] = ()
    tables: Sequence[Table] = ()
    plots: Sequence[Plot] = ()
    cautions: Sequence[str] = ()
    intro: str = ""

    # The other fields are for foreknow's own experiments, and may change between releases.
    overview: str = field(default="", repr=False)
    """In place of the line that names the model and the task."""
    brief: Table | None = field(default=None, repr=False)
    """What the terminal shows in place of the first table."""
    made_with: str = field(default="", repr=False)
    report_only: bool = field(default=False, repr=False)
    """Whether its answers stay out of the terminal."""
    texts: Sequence[ColouredText] = field(default=(), repr=False)
    """Coloured passages, which follow the tables."""

    def __post_init__(self) -> None:
        for name, kind in (("answers", Answer), ("tables", Table), ("plots", Plot), ("cautions", str)):
            given = getattr(self, name)
            if isinstance(given, kind) or not all(isinstance(entry, kind) for entry in given):
                raise ForeknowError(f"A section's {name} must be a list of {kind.__name__}.")

    def to_json(self) -> Row:
        """Return all but how its plots are drawn."""
        return {
            "title": self.title,
            "intro": self.intro,
            "answers": [list(map(str, answer)) for answer in self.answers],
            "tables": [[table.title, table.rows, table.note] for table in self.tables],
            "plots": [[plot.name, plot.caption] for plot in self.plots],
            "cautions": list(self.cautions),
            "overview": self.overview,
            "brief": self.brief and [self.brief.title, self.brief.rows],
            "made_with": self.made_with,
            "texts": list(self.texts),
        }

    @classmethod
    def from_json(cls, row: Row) -> Section:
        """The reverse of `to_json`. Its plots cannot be drawn again."""
        return replace(
            cls(row["title"], cautions=row["cautions"], intro=row["intro"]),
            answers=[Answer(*answer) for answer in row["answers"]],
            tables=[Table(*table) for table in row["tables"]],
            plots=[Plot(name, caption, None) for name, caption in row["plots"]],
            overview=row.get("overview", ""),
            brief=Table(*row["brief"]) if row.get("brief") else None,
            made_with=row.get("made_with", ""),
            texts=[ColouredText(*text) for text in row.get("texts", ())],
        )


def cautions(sections: Sequence[Section]) -> list[str]:
    """List the cautions of some sections, each once."""
    return list(dict.fromkeys(text for section in sections for text in section.cautions))


def _cell(value: Any) -> str:
    if value is None:
        return ""
    is_fraction = isinstance(value, float) or getattr(getattr(value, "dtype", None), "kind", "") == "f"
    return f"{value:.4g}" if is_fraction and getattr(value, "ndim", 0) == 0 else str(value)
