"""A task's items as `foreknow items` shows them."""

from collections.abc import Sequence

from foreknow.config import Settings
from foreknow.forecasts.styles import choose_style
from foreknow.records import Item, Row
from foreknow.tasks.graders.choosing import grader_for


def item_rows(items: Sequence[Item]) -> list[Row]:
    """Return a row for each item, with the `style` and `grader` that a run would choose for it."""
    style = choose_style(Settings(), items)
    return [item.to_json() | {"style": style, "grader": grader_for(item, style)} for item in items]
