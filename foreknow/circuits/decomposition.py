"""The projection on a direction, split into what the embedding and each head and MLP add to it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from pydantic import PrivateAttr

from foreknow.activations import Model
from foreknow.activations.engine import check_context
from foreknow.activations.interventions import checked_position
from foreknow.activations.prompts import PromptLike
from foreknow.activations.requests import Position, require_replies
from foreknow.circuits.components import Kind, binary_labels, check_direction, lead_length
from foreknow.circuits.showing import Shown, draw_bars, draw_components
from foreknow.errors import ForeknowError
from foreknow.metrics import Result
from foreknow.progress import progress
from foreknow.records import Direction
from foreknow.report.figures import panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BARS = 12


class Contribution(Result):
    """What one component adds to the projection."""

    component: str
    kind: Kind
    layer: int | None
    head: int | None
    mean: float
    gap: float | None
    """Its mean on the prompts labelled true, less its mean on the others. None without labels."""

    @property
    def size(self) -> float:
        """The gap if there is one, and otherwise the mean."""
        return self.mean if self.gap is None else self.gap


class Decomposition(Shown):
    """Each component's contribution to the projection on a direction. `decompose` makes one."""

    layer: int
    site: str
    n_prompts: int
    mean: float
    """The mean projection, which the contributions' means sum to."""
    gap: float | None
    """The projection's gap between the two labels, which the contributions' gaps sum to."""
    largest_error: float
    """The most by which the contributions miss the projection of any prompt, through rounding."""
    contributions: list[Contribution]
    """In the order in which the model computes them."""
    _values: np.ndarray | None = PrivateAttr(None)

    @property
    def values(self) -> Float[np.ndarray, "prompts contributions"]:
        """Each prompt's contributions. A row sums to that prompt's projection."""
        if self._values is None:
            raise ForeknowError("A stored decomposition holds means alone. Call `decompose` for each prompt's values.")
        return self._values

    def with_values(self, values: np.ndarray) -> Decomposition:
        """Attach each prompt's contributions, which are not stored with the result."""
        self._values = values
        return self

    def rows(self) -> list[Contribution]:
        """Return the contributions, the largest first."""
        return sorted(self.contributions, key=lambda row: -abs(row.size))

    def _draw(self) -> Figure:
        """Draw every head's and MLP's contribution, beside the largest ones."""
        figure, (squares, bars) = panels(2, width=9.0, height=3.8)
        label = "mean contribution" if self.gap is None else "contribution to the gap"
        draw_components(squares, self.contributions, [row.size for row in self.contributions], label)
        largest = self.rows()[:_BARS]
        draw_bars(bars, [row.component for row in largest], [row.size for row in largest], label)
        return figure


def decompose(
    model: Model,
    prompts: Sequence[PromptLike],
    direction: Direction,
    y: ArrayLike | None = None,
    *,
    positions: Position = "last",
) -> Decomposition:
    """Split the projection on a direction into the contributions of the embedding and each head and MLP.

    They sum to `model.capture(prompts, [direction.layer])[:, 0] @ direction.vector`.

    Args:
        model: A local model.
        prompts: Strings or lists of messages.
        direction: Any direction of this model.
        y: One true or false for each prompt, to split the gap between the two kinds as well.
        positions: The token that is read, or the tokens that are averaged, as for `capture`.
    """
    from foreknow.circuits.contributions import contributing_sublayers, contributions

    check_direction(model, direction)
    position = checked_position(positions)
    queries = model.queries(prompts, [position], answered=True)
    require_replies(queries, [position])
    labels = None if y is None else binary_labels(y, len(queries))
    for query in queries:
        check_context(model.engine, query, 0, "one question")
    spans = [query.averaged_span(position) for query in queries]
    sublayers, lead = contributing_sublayers(model.network, direction), lead_length(queries)
    by_prompt, totals = [], np.empty(len(queries))
    with model.engine.working(), progress("contributions", len(queries)) as bar:
        for row, (query, span) in enumerate(zip(queries, spans, strict=True)):
            parts, totals[row] = contributions(model, sublayers, query, span, lead, direction)
            by_prompt.append(parts)
            bar.update(1)

    # Most families have no biases, and a row of zeros for each would only be clutter.
    components = [one for one in by_prompt[0] if one.kind != "bias" or any(parts[one] for parts in by_prompt)]
    values = np.array([[parts[component] for component in components] for parts in by_prompt])

    def gap(column: np.ndarray) -> float | None:
        return None if labels is None else column[labels].mean() - column[~labels].mean()

    rows = []
    for component, column in zip(components, values.T, strict=True):
        rows.append(Contribution(**component.fields(), mean=column.mean(), gap=gap(column)))
    return Decomposition(
        layer=direction.layer,
        site=direction.site,
        n_prompts=len(queries),
        mean=totals.mean(),
        gap=gap(totals),
        largest_error=np.abs(values.sum(axis=1) - totals).max(),
        contributions=rows,
    ).with_values(values)
