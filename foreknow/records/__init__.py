"""The small frozen records that every part of foreknow passes around."""

from typing import Any

from foreknow.records.direction import Direction
from foreknow.records.items import Attempt, Forecast, Item, Timing

Row = dict[str, Any]
"""One line of a table or of a JSONL file."""

__all__ = ["Attempt", "Direction", "Forecast", "Item", "Row", "Timing"]
