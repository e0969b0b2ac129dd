"""Choosing the built-in grader for an item."""

from foreknow.records import Item
from foreknow.tasks.graders.numeric import is_mathematics


def grader_for(item: Item, style: str, named: str = "auto") -> str:
    """Return the name of the grader for an item that is put in this style: `named`, unless that is `auto`."""
    if named != "auto":
        return named
    if item.tests:
        return "tests"
    if item.choices:
        return "choice"
    is_sum = style == "reasoning" and bool(item.answers) and all(map(is_mathematics, item.answers))
    return "numeric" if is_sum else "lenient"
