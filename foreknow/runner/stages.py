"""Model work with one record per row, kept in parts that are named by everything that affects them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from foreknow.activations import Model
from foreknow.activations.engine import check_context
from foreknow.activations.requests import Query
from foreknow.files import content_key
from foreknow.progress import progress
from foreknow.records import Row
from foreknow.runner import keys
from foreknow.runner.planning import Inventory, Output, Planned, Work, plan
from foreknow.store.parts import PROMPTS, WORK_KEY, Part, Parts, packed
from foreknow.store.residuals import StoredResiduals, read_residuals

if TYPE_CHECKING:
    from foreknow.runner.stored_model import StoredModel


@dataclass(frozen=True)
class Stage:
    """One prompt per row, known beforehand."""

    name: str
    model: StoredModel
    labels: Sequence[Row]
    """What each row is about: its `item_id`, and its `sample` where there are several. Its record starts as this."""
    query: Callable[[int], Query]
    """Made on demand, so that memory does not grow with the tokens of a whole task."""
    work: Callable[[Model, list[int], list[Query]], Output]
    """Gets the model itself, some rows and their queries. Any further text it sends goes in a record's `prompts`."""
    settings: Any
    """All else that affects a record, as JSON."""
    new_tokens: int = 0
    activations: bool = False
    former_settings: Any = None
    """What an earlier release hashed in place of `settings`."""
    logits: bool = True

    def working(self) -> AbstractContextManager[Any]:
        return self.model.engine.working()

    def as_work(self) -> Work:
        """Also checks every prompt against the context, so that a run fails now and not in an hour."""
        # A 16-bit model's log-odds come from a float32 head, which those of the first release did not.
        new_head = self.logits and not self.new_tokens and self.model.in_16_bits
        shared = [keys.REVISION, *self.model.key, self.settings, *(["float32 head"] if new_head else [])]
        names = [shared]
        if self.former_settings is not None and not new_head:
            names.append([keys.REVISION, *self.model.identity.key, self.former_settings])
        lengths, row_keys, work_keys, shared_key = [], [], [], content_key(shared)
        for index, label in enumerate(self.labels):
            query = self.query(index)
            new = max([self.new_tokens, *map(len, query.options), 1]) - 1
            check_context(self.model.engine, query, new, f"item {label.get('item_id', index + 1)} ({self.name})")
            lengths.append(len(query.tokens))
            row_keys.append(content_key(label, keys.of_query(query)))
            without_ids = {name: value for name, value in label.items() if name not in keys.IDS}
            work_keys.append(content_key(shared_key, without_ids, keys.of_query(query)))

        def part_keys(rows: Sequence[int]) -> list[str]:
            return [content_key(name, [row_keys[row] for row in rows]) for name in names]

        order = sorted(range(len(lengths)), key=lambda index: (lengths[index], row_keys[index]))
        size = self.model.part_size()
        return Work(
            self.name, self.labels, work_keys, order, size, part_keys, self._compute, self.activations, keys.IDS
        )

    def _compute(self, rows: list[int]) -> Output:
        queries = [self.query(row) for row in rows]
        records, activations = self.work(self.model.live, rows, queries)
        for record, query in zip(records, queries, strict=True):
            record[PROMPTS] = [self.model.engine.text_of(query), *record.get(PROMPTS, ())]
        return records, activations


@dataclass(frozen=True)
class Cases:
    """One case per row, whose prompts are not known beforehand, as in a conversation."""

    name: str
    key: Any
    """All that affects a record, beside its case, as JSON. It holds the model's key."""
    cases: Sequence[Any]
    """As JSON."""
    size: int
    work: Callable[[list[int]], Output]
    """Gets the indices of some cases. The text that each sent goes in its record's `prompts`."""
    activations: bool = False

    def working(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def as_work(self) -> Work:
        def part_keys(rows: Sequence[int]) -> list[str]:
            return [content_key(keys.REVISION, self.key, [self.cases[row] for row in rows])]

        shared_key, count = content_key(keys.REVISION, self.key), len(self.cases)
        work_keys = [content_key(shared_key, case) for case in self.cases]
        return Work(self.name, [{}] * count, work_keys, range(count), self.size, part_keys, self.work, self.activations)


@dataclass(frozen=True)
class Stored:
    """A finished stage, in the order of its labels or cases."""

    parts: Parts
    name: str
    plan: Sequence[Planned]

    @property
    def listed(self) -> list[Part]:
        return [part for part, _ in self.plan]

    @cached_property
    def rows(self) -> list[Row]:
        records = self.parts.records(self.name, self.listed)
        return [records[index] for index in self._order]

    def column(self, name: str) -> np.ndarray:
        """One field of every record as numbers, with NaN where it is missing."""
        return np.array([row.get(name) for row in self.rows], dtype=float)

    def residuals(self, name: str = "before") -> StoredResiduals:
        return self.parts.residuals(self.name, self.listed, name, self._order)

    @cached_property
    def _order(self) -> list[int]:
        return np.argsort([index for _, rows in self.plan for index in rows]).tolist()


class StageStore:
    """Computes the parts that a folder lacks."""

    def __init__(self, parts: Parts) -> None:
        self.parts, self.inventory = parts, Inventory(parts)
        self.drawn_on: set[tuple[str, str]] = set()
        """The stage and key of each part whose rows were carried over into another."""

    def store(self, stage: Stage | Cases) -> Stored:
        work = stage.as_work()
        planned = plan(work, self.inventory)
        with stage.working():
            self.fill(work, planned)
        return Stored(self.parts, work.name, planned)

    def fill(self, work: Work, planned: Sequence[Planned]) -> None:
        waiting = [(part, rows) for part, rows in planned if not self.parts.intact(work.name, part)]
        if not waiting:
            return
        total = sum(part.rows for part, _ in planned)
        holders = self.inventory.holders(work, [row for _, rows in waiting for row in rows])
        with progress(work.name, total, total - sum(part.rows for part, _ in waiting)) as bar:
            for part, rows in waiting:
                self._write(work, part, rows, holders)
                bar.update(len(rows))

    def _write(self, work: Work, part: Part, rows: list[int], holders: dict[Part, dict[int, int]]) -> None:
        results = self._carried_over(work, rows, holders)
        if new := [row for row in rows if row not in results]:
            records, activations = work.compute(new)
            for index, (row, record) in enumerate(zip(new, records, strict=True)):
                kept = {WORK_KEY: work.work_keys[row], PROMPTS: packed(record.get(PROMPTS, ()))}
                results[row] = work.labels[row] | record | kept, {n: own[index] for n, own in activations.items()}
        stacked = {name: np.stack([results[row][1][name] for row in rows]) for name in results[rows[0]][1]}
        self.parts.write(work.name, part.key, [results[row][0] for row in rows], stacked)

    def _carried_over(
        self, work: Work, rows: list[int], holders: dict[Part, dict[int, int]]
    ) -> dict[int, tuple[Row, dict[str, np.ndarray]]]:
        """The record and activations of each of these rows that another part holds already."""
        results = {}
        for holder, lines in holders.items():
            if not (held := [row for row in rows if row in lines]):
                continue
            self.drawn_on.add((work.name, holder.key))
            records = self.parts.read(work.name, holder)
            activations = read_residuals(self.parts.file(work.name, holder.key, ".h5")) if work.activations else {}
            for row in held:
                ids = {name: value for name, value in work.labels[row].items() if name in keys.IDS}
                record = {name: value for name, value in records[lines[row]].items() if name not in work.label_fields}
                results[row] = record | ids, {n: own[lines[row]].copy() for n, own in activations.items()}
        return results
