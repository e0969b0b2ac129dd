"""Cutting a stage's rows into parts, so that finished work is used again.

A fresh stage's cut depends on its inputs alone, so a resumed or sharded run puts the same prompts in the same
batches as an uninterrupted one. When the inputs change, the parts that still apply are kept as they are, and
the rows that survive in the others are carried over.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from foreknow.errors import Damaged
from foreknow.files import read_json
from foreknow.records import Row
from foreknow.runner.keys import IDS
from foreknow.store.parts import WORK_KEY, Part, Parts
from foreknow.store.residuals import Activations

Output = tuple[list[Row], Activations]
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
    part_keys: Callable[[Sequence[int]], list[str]]
    """The name of a part with these rows, and then any name that an earlier release gave it."""
    compute: Callable[[list[int]], Output]
    activations: bool
    label_fields: Sequence[str] = ()
    """Those that a record has from its label alone, and loses when it is carried over to another."""


class Planned(NamedTuple):
    part: Part
    rows: list[int]


class _Seen(NamedTuple):
    """One row of a part on disk. The first release stored no work key."""

    work_key: str | None
    ids: tuple[Any, ...]


class Inventory:
    """What the parts on disk hold. Each is read once, and only if some stage lacks a part."""

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self._rows: defaultdict[str, dict[str, list[_Seen]]] = defaultdict(dict)

    def of(self, stage: str) -> dict[str, list[_Seen]]:
        known = self._rows[stage]
        for key in set(self.parts.keys(stage)) - set(known):
            with suppress(Damaged, AttributeError):
                records = read_json(self.parts.file(stage, key), lines=True)
                known[key] = [_Seen(record.get(WORK_KEY), _ids(record)) for record in records]
        return dict(sorted(known.items()))

    def work_keys(self, stage: str) -> dict[str, set[str | None]]:
        """Those of each part's rows, by the part's key."""
        found = {}
        for key, lines in self.of(stage).items():
            found[key] = {line.work_key for line in lines}
        return found

    def holders(self, work: Work, rows: Sequence[int]) -> dict[Part, dict[int, int]]:
        """The intact parts that hold some of these rows, each with the lines in which they stand."""
        wanted: defaultdict[str | None, list[int]] = defaultdict(list)
        for row in rows:
            wanted[work.work_keys[row]].append(row)
        found = {}
        for key, lines in self.of(work.name).items():
            part = Part(key, len(lines), work.activations)
            if any(line.work_key in wanted for line in lines) and self.parts.intact(work.name, part):
                found[part] = {row: n for n, line in enumerate(lines) for row in wanted.pop(line.work_key, ())}
        return found


def fresh_plan(work: Work, rows: Sequence[int] | None = None) -> list[Planned]:
    """The cut of all the rows, or of some, when nothing is done yet."""
    rows = list(work.order if rows is None else rows)
    groups = [rows[start : start + work.size] for start in range(0, len(rows), work.size)]
    return [Planned(Part(work.part_keys(group)[0], len(group), work.activations), group) for group in groups]


def plan(work: Work, inventory: Inventory) -> list[Planned]:
    """Finished parts that apply as they are, and new ones for the rows that are left."""
    kept = []
    for part, rows in fresh_plan(work):
        named = (part._replace(key=key) for key in work.part_keys(rows))
        if finished := next((part for part in named if inventory.parts.intact(work.name, part)), None):
            kept.append(Planned(finished, rows))
    left = set(work.order).difference(*(rows for _, rows in kept))
    if left:
        kept += _from_other_cuts(work, inventory, left)
    rest = fresh_plan(work, [row for row in work.order if row in left])
    rank = {row: place for place, row in enumerate(work.order)}
    return sorted(kept + rest, key=lambda planned: rank[planned.rows[0]])


def _from_other_cuts(work: Work, inventory: Inventory, left: set[int]) -> list[Planned]:
    """Parts that were made for more or fewer rows, and all of whose own are still wanted. These leave `left`."""
    candidates: defaultdict[_Seen, list[int]] = defaultdict(list)
    for row in work.order:
        ids, work_key = _ids(work.labels[row]), work.work_keys[row]
        for seen in {_Seen(work_key, ids), _Seen(None, ids)}:
            candidates[seen].append(row)
    kept = []
    for key, lines in inventory.of(work.name).items():
        rows = _matched(lines, candidates, left)
        part = Part(key, len(lines), work.activations)
        if rows and key in work.part_keys(rows) and inventory.parts.intact(work.name, part):
            kept.append(Planned(part, rows))
            left.difference_update(rows)
    return kept


def _matched(lines: Sequence[_Seen], candidates: dict[_Seen, list[int]], left: set[int]) -> list[int] | None:
    rows: dict[int, None] = {}
    for line in lines:
        # The records of an unlabelled stage may carry ids of their own.
        possible = candidates.get(line) or candidates.get(line._replace(ids=_ids({}))) or []
        row = next((row for row in possible if row in left and row not in rows), None)
        if row is None:
            return None
        rows[row] = None
    return list(rows)


def _ids(record: Row) -> tuple[Any, ...]:
    return tuple(record.get(name) for name in IDS)
