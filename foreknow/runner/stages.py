"""Stages: model work that gives one record for each row, and is stored in parts so that it can resume.

A part is named by a hash of everything that affects it, so stored work is reused only where it would come out the same.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from foreknow.activations import Model
from foreknow.activations.engine import check_context
from foreknow.activations.requests import Query
from foreknow.errors import ForeknowError
from foreknow.files import content_key
from foreknow.progress import progress
from foreknow.records import Row
from foreknow.runner import keys
from foreknow.runner.planning import Holder, Inventory, Output, Planned, Work, plan
from foreknow.store.parts import PROMPTS, WORK_KEY, Part, Parts, packed
from foreknow.store.residuals import Storage, StoredResiduals, read_residuals

if TYPE_CHECKING:
    from foreknow.runner.stored_model import StoredModel

_ByRow = dict[int, tuple[Row, dict[str, np.ndarray]]]
"""Maps a row's index to its record and its activations by name."""

_FEW_ROWS = 4
"""A loop of calls this small gets one progress bar, and not a line for each call."""


@dataclass(frozen=True)
class Stage:
    """A piece of model work with one prompt for each row, where all the prompts are known beforehand.

    Give it to `Study.store`, which computes the rows that are not stored yet.
    """

    name: str
    model: StoredModel
    labels: Sequence[Row]
    """Each row's `item_id`, and its `sample` if there are several. The row's record starts as a copy of this."""
    query: Callable[[int], Query]
    """Makes a row's query on demand, so that memory does not grow with the tokens of a whole task."""
    work: Callable[[Model, list[int], list[Query]], Output]
    """Computes some rows, given the model, their indices and their queries.

    If it sends the model any further text, it must list that in the record's `prompts`.
    """
    settings: Any
    """Everything else that affects a record, as JSON. Stored work is reused only if this is the same."""
    new_tokens: int = 0
    """The most tokens that a reply may have, which a stage that writes any must give. Each prompt must leave room."""
    activations: bool = False
    layers: Sequence[int] = ()
    """The layers whose activations are stored. By default all of the model's."""
    moments: int = 1
    """How many sets of activations each row has."""
    stored_dtype: str = "float32"

    def working(self) -> AbstractContextManager[Any]:
        """Return a context manager inside which the stage's calls may share work, such as a cached prefix."""
        return self.model.engine.working()

    def as_work(self) -> Work:
        """Prepare the stage for the planner, by hashing each row's inputs.

        Each prompt is also checked against the model's context, so that one that is too long fails before any work.
        """
        state = self.model.state_now()
        model_key = state.writing_key if self.new_tokens else state.key
        shared_key = content_key([keys.REVISION, model_key, self.settings, self.stored_dtype])
        lengths = []
        row_keys = []  # These name the parts, and include each row's ids.
        work_keys = []  # These leave the ids out, so a row's work can be reused under another id.
        for index, label in enumerate(self.labels):
            query = self.query(index)
            new = max([self.new_tokens, *map(len, query.options), 1]) - 1
            check_context(self.model.engine, query, new, f"item {label.get('item_id', index + 1)} ({self.name})")
            lengths.append(len(query.tokens))
            row_keys.append(content_key(label, keys.of_query(query)))
            without_ids = {name: value for name, value in label.items() if name not in keys.IDS}
            work_keys.append(content_key(shared_key, without_ids, keys.of_query(query)))

        def part_key(rows: Sequence[int]) -> str:
            key = content_key(shared_key, [row_keys[row] for row in rows])
            return key if state.is_known else f"{keys.ONCE}{key}"

        order = sorted(range(len(lengths)), key=lambda index: (lengths[index], row_keys[index]))
        storage = Storage(tuple(map(int, self.layers)), state.fingerprint, self.stored_dtype)
        return Work(
            self.name,
            self.labels,
            work_keys,
            order,
            self.model.part_size(),
            part_key,
            self._compute,
            self.activations,
            label_fields=keys.IDS,
            storage=storage,
            bytes_per_row=self._values_per_row() * storage.bytes_per_value,
        )

    def _values_per_row(self) -> int:
        if not self.activations:
            return 0
        n_layers = len(self.layers) or self.model.n_layers
        return self.moments * n_layers * self.model.network.config.hidden_size

    def _compute(self, rows: list[int]) -> Output:
        queries = [self.query(row) for row in rows]
        records, activations = self.work(self.model.live, rows, queries)
        for record, query in zip(records, queries, strict=True):
            record[PROMPTS] = [self.model.engine.text_of(query), *record.get(PROMPTS, ())]
        return records, activations


@dataclass(frozen=True)
class ConversationStage:
    """A piece of model work whose prompts are not known beforehand, such as a conversation for each row."""

    name: str
    key: Any
    """Everything that affects a record apart from its case, as JSON. It must include the model's key."""
    cases: Sequence[Any]
    """The input of each row, as JSON."""
    size: int
    """The number of rows in a part."""
    work: Callable[[list[int]], Output]
    """Computes the cases with these indices. Each record must list the text that was sent in its `prompts`."""
    activations: bool = False

    def working(self) -> AbstractContextManager[Any]:
        """Return a context manager that does nothing, since each conversation opens its own block."""
        return nullcontext()

    def as_work(self) -> Work:
        """Prepare the stage for the planner, by hashing each case."""

        def part_key(rows: Sequence[int]) -> str:
            return content_key(shared_key, [self.cases[row] for row in rows])

        shared_key, count = content_key(keys.REVISION, self.key), len(self.cases)
        work_keys = [content_key(shared_key, case) for case in self.cases]
        return Work(self.name, [{}] * count, work_keys, range(count), self.size, part_key, self.work, self.activations)


@dataclass(frozen=True)
class Stored:
    """A finished stage, from which its records and activations can be read."""

    parts: Parts
    name: str
    plan: Sequence[Planned]

    @property
    def listed(self) -> list[Part]:
        """The stage's parts, as the manifest lists them."""
        return [part for part, _ in self.plan]

    @cached_property
    def rows(self) -> list[Row]:
        """The records, in the order of the stage's labels or cases."""
        records = self.parts.records(self.name, self.listed)
        return [records[index] for index in self._order]

    def column(self, name: str) -> np.ndarray:
        """Return one field of every record as an array of numbers, with NaN where it is missing."""
        return np.array([row.get(name) for row in self.rows], dtype=float)

    def residuals(self, name: str = "before") -> StoredResiduals:
        """Return the activations of one moment, as (rows, layers, width). They stay on disk until indexed."""
        return self.parts.residuals(self.name, self.listed, name, self._order)

    @cached_property
    def _order(self) -> list[int]:
        return np.argsort([index for _, rows in self.plan for index in rows]).tolist()


class StageStore:
    """Computes the parts that a folder lacks.

    Args:
        parts: The folder.
        also: Another folder, whose finished rows are used too.
    """

    def __init__(self, parts: Parts, also: Parts | None = None) -> None:
        self.parts, self.inventory = parts, Inventory(parts)
        self._inventories = [self.inventory, *([Inventory(also)] if also else [])]
        self.drawn_on: set[tuple[str, str]] = set()
        """The stage and key of each part whose rows were carried over into another."""
        self._had_a_bar: set[str] = set()

    def store(self, stage: Stage | ConversationStage) -> Stored:
        """Compute whatever a stage still lacks, and return the finished stage."""
        work = stage.as_work()
        planned = plan(work)
        with stage.working():
            self.fill(work, planned)
        return Stored(self.parts, work.name, planned)

    def bytes_needed(self, work: Work, planned: Sequence[Planned]) -> int:
        """Estimate the disk space for the activations of the parts that are not there yet."""
        return work.bytes_per_row * sum(part.rows for part, _ in planned if not self.parts.started(work.name, part))

    def check_space(self, needed: int) -> None:
        """Refuse work that the disk cannot hold."""
        existing = next(folder for folder in (self.parts.folder, *self.parts.folder.parents) if folder.exists())
        free = shutil.disk_usage(existing).free
        if needed > free:
            raise ForeknowError(
                f"The activations need {_size(needed)}, and the disk of {self.parts.folder.parent} has {_size(free)} "
                "free. Free some space, choose another folder or fewer items, or store less of the attempts: "
                "--set attempt.stored_dtype=bfloat16 halves them, and --set 'attempt.layers=[8, 16]' keeps some layers."
            )

    def fill(self, work: Work, planned: Sequence[Planned]) -> None:
        """Write each of these parts that is missing or damaged."""
        waiting = [(part, rows) for part, rows in planned if not self.parts.intact(work.name, part)]
        if not waiting:
            return
        total = sum(part.rows for part, _ in planned)
        left = sum(part.rows for part, _ in waiting)
        self.check_space(work.bytes_per_row * left)
        wanted = [row for _, rows in waiting for row in rows]
        holders = [holder for inventory in self._inventories for holder in inventory.holders(work, wanted)]
        is_another_small_call = total <= _FEW_ROWS and work.name in self._had_a_bar
        self._had_a_bar.add(work.name)
        with progress(None if is_another_small_call else work.name, total, total - left) as bar:
            for part, rows in waiting:
                self._write(work, part, rows, holders)
                bar.update(len(rows))
                left -= len(rows)
                if work.activations and not work.bytes_per_row:  # The size is known only once a part is written.
                    self.check_space(self.parts.file(work.name, part.key, ".h5").stat().st_size * left // len(rows))

    def _write(self, work: Work, part: Part, rows: list[int], holders: Sequence[Holder]) -> None:
        """Write one part, computing only the rows that no other part holds."""
        results = self._carried_over(work, rows, holders)
        if new := [row for row in rows if row not in results]:
            results |= _computed(work, new)
        records = [results[row][0] for row in rows]
        activations = [results[row][1] for row in rows]
        stacked = {name: np.stack([own[name] for own in activations]) for name in activations[0]}
        self.parts.write(work.name, part.key, records, stacked, work.storage)
        self.inventory.add(work.name, part.key, [work.work_keys[row] for row in rows])

    def _carried_over(self, work: Work, rows: list[int], holders: Sequence[Holder]) -> _ByRow:
        """Read the record and activations of each of these rows that another part holds already."""
        results = {}
        for folder, part, lines in holders:
            if not (held := [row for row in rows if row in lines]):
                continue
            self.drawn_on.add((work.name, part.key))
            records = folder.read(work.name, part)
            activations = read_residuals(folder.file(work.name, part.key, ".h5")) if work.activations else {}
            for row in held:
                ids = {name: value for name, value in work.labels[row].items() if name in keys.IDS}
                record = {name: value for name, value in records[lines[row]].items() if name not in work.label_fields}
                results[row] = record | ids, {name: own[lines[row]].copy() for name, own in activations.items()}
        return results


def _computed(work: Work, rows: list[int]) -> _ByRow:
    """Run the model on these rows, and put each record in the form in which it is stored."""
    records, activations = work.compute(rows)
    results = {}
    for index, (row, record) in enumerate(zip(rows, records, strict=True)):
        bookkeeping = {WORK_KEY: work.work_keys[row], PROMPTS: packed(record.get(PROMPTS, ()))}
        own_activations = {name: np.asarray(values)[index] for name, values in activations.items()}
        results[row] = work.labels[row] | record | bookkeeping, own_activations
    return results


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
