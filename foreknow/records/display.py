"""`plot()` and notebook tables, for objects that live below the packages that draw."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Artist(Protocol):
    """Draws and lays out every kind of `Displayed` object."""

    def figure_of(self, shown: Any, name: str | None) -> Figure:
        """Draw an object."""

    def html_of(self, shown: Any) -> str | None:
        """Lay out an object's answers and tables."""


class Displayed:
    """Gives a class a `plot` method, and a table in notebooks."""

    _load_artist: ClassVar[Callable[[], Artist]]
    """Set by `foreknow/__init__.py`, which stands above both these objects and the code that draws them."""

    def plot(self, name: str | None = None) -> Figure:
        """Draw this as a matplotlib figure. A notebook shows it, and its `savefig` saves it.

        Args:
            name: For a run, one of the figures in its figures/ folder. By default the report's first.
        """
        return Displayed._load_artist().figure_of(self, name)

    def _repr_html_(self) -> str | None:
        return Displayed._load_artist().html_of(self)
