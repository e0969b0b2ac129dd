"""`plot()` and notebook tables, for objects that live below the packages that draw."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Looked up by name on first use: an import would point upwards, and would load matplotlib for every command.
_DRAWING = "foreknow.api.notebook"


class Displayed:
    """Gives a class a `plot` method, and a table in notebooks."""

    def plot(self, name: str | None = None) -> Figure:
        """Draw this as a matplotlib figure. A notebook shows it, and its `savefig` saves it.

        Args:
            name: For a run, one of the figures in its figures/ folder. By default the report's first.
        """
        return import_module(_DRAWING).figure_of(self, name)

    def _repr_html_(self) -> str | None:
        return import_module(_DRAWING).html_of(self)
