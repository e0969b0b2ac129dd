"""Cutting a stage's rows into parts, and finding the rows that some part holds already.

A stage's cut depends on its inputs alone, so a resumed or sharded run puts the same prompts in the same batches
as an uninterrupted one. When the inputs change, the rows that survive are carried over into the new parts.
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
"""A record for each row that was worked on, and their activations by name, if any."""


@dataclass(frozen=True)
class Work:
    """A stage as the planner sees it. Rows are known by their index."""

    name: str
    labels: Sequence[Row]
    work_keys: Sequence[str]
    """Rows with one key give one result."""
    order: Sequence[int]
    size: int
    part_key: Callable[[Sequence[int]], str]
    """Gives the name of a part with these rows."""
    compute: Callable[[list[int]], Output]
    activations: bool
    label_fields: Sequence[str] = ()
    """The fields that a record has from its label alone, and loses when it is carried over to another row."""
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
    """A part that holds some wanted rows."""

    folder: Parts
    part: Part
    lines: dict[int, int]
    """The line of the part in which each of those rows stands."""


class Inventory:
    """An index of the rows in a folder's parts. A stage's parts are read once, and only if it lacks some."""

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
        """Note a part that has been written."""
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
