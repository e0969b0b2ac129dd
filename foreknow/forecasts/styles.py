"""How a task is put to the model: as a short question, multiple choice, a worked problem or code."""

import re
from collections.abc import Sequence
from statistics import median

from foreknow.config import Settings, Style
from foreknow.errors import ForeknowError
from foreknow.records import Item

MAX_NEW_TOKENS = {"short": 24, "choice": 16, "reasoning": 320, "code": 384}
FIRST_LINE = re.compile(r"\s*(\S[^\n]*)\n")
STOP = {
    "short": (FIRST_LINE.pattern,),
    "choice": (FIRST_LINE.pattern,),
    "reasoning": (),
    "code": (r"(?s)(.*?```.*?\n```)",),
}


def is_mathematical(item: Item) -> bool:
    """Tell whether all of an item's answers look like numbers or formulas."""
    return bool(item.answers) and all(re.fullmatch(r"[-$\d.,/ %]+|.*[\\^=(].*", answer) for answer in item.answers)


def choose_style(settings: Settings, items: Sequence[Item]) -> Style:
    """Return the style that the settings name or, for `auto`, the one that suits the items."""
    style = settings.attempt.style
    if style in ("choice", "likelihood") and (lacking := next((i for i in items if not i.choices), None)):
        raise ForeknowError(f"The style {style} needs choices, and item {lacking.id} has none. Use --style short.")
    if style != "auto":
        return style
    if any(item.tests for item in items):
        return "code"
    if all(item.choices for item in items):
        return "choice"
    wordy = median(len(item.question.split()) for item in items) >= 20
    return "reasoning" if wordy and sum(map(is_mathematical, items)) > 0.8 * len(items) else "short"
