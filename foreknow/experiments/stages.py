"""Model work cut into parts that are named by everything that affects them.

The cut depends on the inputs alone, never on what is already done, so a resumed or sharded run puts the
same prompts in the same batches as an uninterrupted one.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from foreknow.config import Config
from foreknow.progress import progress
from foreknow.store import Run
from foreknow.store.files import content_key
from foreknow.store.residuals import StoredResiduals
from foreknow.store.run import Row

if TYPE_CHECKING:
    from foreknow.activations import Model
    from foreknow.activations.engine import Engine
    from foreknow.activations.requests import Query

REVISION = 1
"""Raise this when a change to foreknow alters what a stage computes, so that old parts are not reused."""
Output = tuple[list[Row], Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class Stage:
    name: str
    labels: Sequence[Row]
    """What each row is about: its item, and its sample where there are several."""
    query: Callable[[int], Query]
    """Made on demand, so that memory does not grow with the tokens of a whole task."""
    work: Callable[[Engine, list[int], list[Query]], Output]
    settings: Any
    new_tokens: int = 0
    residuals: bool = False


Plan = list[tuple[Row, list[int]]]
"""Each part's entry in the manifest, and the rows that it holds."""


@dataclass
class Worker:
    """A model with the settings that it works under."""

    model: Model
    config: Config

    @cached_property
    def hashes(self) -> Any:
        from foreknow.activations.fingerprint import hash_model

        return hash_model(self.model.module)

    @property
    def key(self) -> list[Any]:
        """All that affects what the model computes from a prompt."""
        model = self.model
        return [self.hashes.exact, str(model.dtype), model._backend.name, self.config.engine, sorted(model._end_tokens)]

    def engine(self) -> Engine:
        from foreknow.activations.engine import Engine

        return Engine(self.model, self.config.engine == "tuned", self.config.batch_tokens)

    def plan(self, stage: Stage) -> Plan:
        """Also checks every prompt against the context, so that a run fails now and not in an hour."""
        from foreknow.activations.engine import check_context

        model = self.model
        lengths, keys = [], []
        for index, label in enumerate(stage.labels):
            query = stage.query(index)
            new = max([stage.new_tokens, *map(len, query.options), 1]) - 1
            check_context(model, query, new, f"item {label['item_id']} ({stage.name})")
            lengths.append(len(query.tokens))
            keys.append(content_key(label, vars(query)))
        order = sorted(range(len(keys)), key=lambda index: (lengths[index], keys[index]))
        size = self.config.part_size or (64 if model.device.type == "cpu" else 1024)
        shared = [REVISION, *self.key, stage.settings]
        return [
            (
                {
                    "key": content_key(shared, [keys[i] for i in rows]),
                    "rows": len(rows),
                    "residuals": stage.residuals,
                },
                rows,
            )
            for rows in (order[start : start + size] for start in range(0, len(order), size))
        ]

    def fill(self, run: Run, stage: Stage, plan: Plan) -> None:
        """Compute the parts that the run does not have."""
        waiting = [(part, rows) for part, rows in plan if not run._has(stage.name, part)]
        if not waiting:
            return
        total = sum(part["rows"] for part, _ in plan)
        done = total - sum(part["rows"] for part, _ in waiting)
        with self.engine() as engine, progress(stage.name, total, done) as bar:
            for part, rows in waiting:
                records, residuals = stage.work(engine, rows, [stage.query(index) for index in rows])
                records = [stage.labels[index] | record for index, record in zip(rows, records, strict=True)]
                run._write_part(stage.name, part["key"], records, residuals)
                bar.update(len(rows))

    def rows(self, run: Run, stage: Stage, register: bool = True) -> list[Row]:
        return self.stored(run, stage, register).rows

    def stored(self, run: Run, stage: Stage, register: bool = True) -> Stored:
        """Plan a stage, list it in the manifest and fill it."""
        plan = self.plan(stage)
        if register:
            run._update({stage.name: entries(plan)})
        self.fill(run, stage, plan)
        return Stored(run, stage.name, plan)


@dataclass(frozen=True)
class Stored:
    """A finished stage, in the order of its labels."""

    run: Run
    name: str
    plan: Plan

    @property
    def _order(self) -> np.ndarray:
        return np.argsort([index for _, rows in self.plan for index in rows])

    @cached_property
    def rows(self) -> list[Row]:
        records = self.run._read_parts(self.name, entries(self.plan))
        return [records[index] for index in self._order]

    def residuals(self, moment: str = "before") -> StoredResiduals:
        paths = [self.run._file(self.name, part["key"], ".h5") for part in entries(self.plan)]
        return StoredResiduals(paths, moment, self._order)


def in_parts(
    run: Run,
    name: str,
    key: Any,
    cases: Sequence[Any],
    size: int,
    work: Callable[[list[int]], Output],
    residuals: bool = False,
) -> Stored:
    """A stage whose prompts are not known beforehand, as in a conversation. Each case gives one row."""
    groups = [list(range(start, min(start + size, len(cases)))) for start in range(0, len(cases), size)]
    plan: Plan = [
        ({"key": content_key(REVISION, key, [cases[i] for i in rows]), "rows": len(rows), "residuals": residuals}, rows)
        for rows in groups
    ]
    run._update({name: entries(plan)})
    if waiting := [(part, rows) for part, rows in plan if not run._has(name, part)]:
        with progress(name, len(cases), len(cases) - sum(len(rows) for _, rows in waiting)) as bar:
            for part, rows in waiting:
                run._write_part(name, part["key"], *work(rows))
                bar.update(len(rows))
    return Stored(run, name, plan)


def entries(plan: Plan) -> list[Row]:
    return [part for part, _ in plan]


def open_model(config: Config) -> Model:
    from foreknow.activations import Model

    settings = config.model_dump(include={"device", "dtype", "device_map", "revision", "backend"})
    return Model(config.model, **settings)
