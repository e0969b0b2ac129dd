"""Cuts a stage's rows into parts, and finds the rows that some stored part holds already.

How a stage is cut depends on its inputs alone, so a resumed or sharded run puts the same prompts in the same batches
as an uninterrupted one. When the inputs change, the rows that are still wanted are copied into the new parts.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from foreknow.errors import Damaged
from foreknow.files import read_json
from foreknow.records import Row
from foreknow.store.parts import WORK_KEY, Part, Parts
from foreknow.store.residuals import Moments, Storage

Output = tuple[list[Row], Moments]
"""What computing some rows gives: a record for each, and their activations by name, if any."""


@dataclass(frozen=True)
class Work:
    """A stage in the form that the planner needs. Rows are known by their index."""

    name: str
    labels: Sequence[Row]
    """What each row is about. Its record starts as a copy of this."""
    work_keys: Sequence[str]
    """A hash of each row's inputs. Rows with the same key have the same result."""
    order: Sequence[int]
    """The rows in the order in which they are put into parts."""
    size: int
    """The number of rows in a full part."""
    part_key: Callable[[Sequence[int]], str]
    """Returns the key of the part that holds these rows."""
    compute: Callable[[list[int]], Output]
    activations: bool
    label_fields: Sequence[str] = ()
    """The fields that only name a row. They are not copied when its record is reused for another row."""
    storage: Storage = field(default_factory=Storage)
    bytes_per_row: int = 0
    """The size of a row's activations on disk, where that is known beforehand."""


class Planned(NamedTuple):
    """A part, and the rows that it is to hold."""

    part: Part
    rows: list[int]


def plan(work: Work) -> list[Planned]:
    """Cut a stage's rows into parts."""
    order, planned = list(work.order), []
    for start in range(0, len(order), work.size):
        rows = order[start : start + work.size]
        planned.append(Planned(Part(work.part_key(rows), len(rows), work.activations), rows))
    return planned


class Holder(NamedTuple):
    """A stored part that holds some of the rows that are wanted."""

    folder: Parts
    part: Part
    lines: dict[int, int]
    """Maps the index of each such row to its line in the part."""


class Inventory:
    """An index of the rows in a folder's parts. A stage is read into it once, when it is first asked for."""

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self._work_keys: dict[str, dict[str, list[str]]] = {}
        self._places: defaultdict[tuple[str, str], list[tuple[str, int]]] = defaultdict(list)

    def work_keys(self, stage: str) -> dict[str, list[str]]:
        """Map the key of each part of a stage to the work keys of its rows."""
        if stage not in self._work_keys:
            self._work_keys[stage] = {}
            for key in self.parts.keys(stage):
                with suppress(Damaged, AttributeError):
                    records = read_json(self.parts.file(stage, key), lines=True)
                    self.add(stage, key, [record.get(WORK_KEY, "") for record in records])
        return self._work_keys[stage]

    def add(self, stage: str, key: str, work_keys: list[str]) -> None:
        """Add a part to the index, with the work key of each of its rows."""
        self.work_keys(stage)[key] = work_keys
        for line, work_key in enumerate(work_keys):
            self._places[stage, work_key].append((key, line))

    def holders(self, work: Work, rows: Sequence[int]) -> list[Holder]:
        """Find the intact parts that hold some of these rows."""
        known = self.work_keys(work.name)
        found: dict[str, Holder | None] = {}
        for row in rows:
            for key, line in self._places.get((work.name, work.work_keys[row]), ()):
                if key not in found:
                    part = Part(key, len(known[key]), work.activations)
                    found[key] = Holder(self.parts, part, {}) if self.parts.intact(work.name, part) else None
                if holder := found[key]:
                    holder.lines[row] = line
                    break
        return [holder for holder in found.values() if holder]
