"""The `Study`: what an experiment works with while it runs in a folder."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Generic, TypeVar

from foreknow.activations import Model
from foreknow.config import Settings
from foreknow.config.shared import shared_values
from foreknow.errors import ForeknowError
from foreknow.files import content_key
from foreknow.metrics.results import Result, plain
from foreknow.progress import notice
from foreknow.records import Direction, Item, Row
from foreknow.runner import models
from foreknow.runner.jobs import Job
from foreknow.runner.ledger import Ledger
from foreknow.runner.stages import ConversationStage, Stage, Stored
from foreknow.runner.stored_model import StoredModel
from foreknow.store import Run
from foreknow.store.writer import RunWriter

S = TypeVar("S", bound=Settings, covariant=True)


class Study(Generic[S]):
    """The argument of `Experiment.measure`. It gives the experiment its inputs, and stores its model calls.

    Attributes:
        settings: The checked settings, an instance of the experiment's `Settings`.
        items: The items of the task.
        model: The model. Its calls are stored, so an interrupted run resumes.
        run: The run's folder. A follow-up reads the earlier attempts and activations from it.
    """

    def __init__(self, job: Job, writer: RunWriter, begun: bool = False, merged: Run | None = None) -> None:
        self.settings: S = job.settings  # type: ignore[assignment]
        self.items: list[Item] = list(job.items)
        self.run: Run = writer.run

        # The other attributes are for foreknow's own packages, and may change between releases.
        self.job, self.writer = job, writer
        self.ledger = Ledger(job, writer, begun, merged)
        self.tables: dict[str, list[Row]] = {}
        self.files: dict[str, Any] = {}
        """JSON by file name, written with the result. None stands for no file."""
        self.prompt_failed: Row | None = None
        """What showed that the task's prompt did not work, if anything."""
        self.resolved: Row = {}
        """What a setting of `auto` became, by its dotted key."""
        self.used: dict[str, str] = {}
        """The latest fingerprint of each model that did some of the work, by its name."""
        self._turn = threading.RLock()

    @cached_property
    def model(self) -> StoredModel:
        """The model of the settings, loaded on first use. Its calls are stored."""
        given = self.job.model
        if isinstance(given, StoredModel):
            return self.using(given.live)
        model = self.using(models.with_server(self.settings, models.open_model(self.settings, given)))
        fingerprint = model.as_given.fingerprint
        if self.job.experiment.follows:
            stored = self.run.manifest["model"]
            origin = f"{self.run.path} was collected with ({stored['name']})"
            models.check_model(self.settings.model, fingerprint, stored.get("fingerprint", ""), origin)
        elif self.ledger.begun and "fingerprint" not in self.run.manifest["model"]:
            # The manifest was begun by another model's call, before this one was loaded.
            self.writer.update(**models.describe(self.settings, model, fingerprint))
        return model

    def using(self, model: Model | str, state: str = "") -> StoredModel:
        """Return another model, with its calls stored in this run too.

        Args:
            model: A `Model`, or a name or folder to load on the same hardware.
            state: Names what your own hooks do, with every value that they depend on, as in `f"scale {scale}"`.
                Work under a hook that has no name is never read back.
        """
        if isinstance(model, str) and shared_values(self.settings, "server")["server"].url:
            notice(f"The server writes only for the run's own model, so {model} runs on torch alone.")
        live = models.open_other_model(self.settings, model) if isinstance(model, str) else model
        live = live.live if isinstance(live, StoredModel) else live
        stored = StoredModel(live, self.store, self.settings.part_size, state)
        self.used[stored.name] = stored.as_given.fingerprint
        return stored

    def table(self, name: str, rows: Iterable[Mapping[str, Any] | Result]) -> None:
        """Have tables/NAME.csv written with the result.

        Args:
            name: Letters, digits, spaces, `_` and `-`.
            rows: A DataFrame, or a mapping or `Result` for each line. An `Estimate` called `x` becomes the columns
                `x`, `x_low` and `x_high`, a mapping becomes a column for each key, and a list is written as JSON.
        """
        if not re.fullmatch(r"\w[\w -]*", name):
            raise ForeknowError(f"A table's name becomes a file's, so {name!r} may hold only letters, digits, _ and -.")
        lines = [plain(row) for row in (_records(rows) if hasattr(rows, "iloc") else rows)]
        if not all(isinstance(line, dict) for line in lines):
            raise ForeknowError(
                'A table takes a DataFrame, or a dict for each row, such as [{"dose": 2, "tokens": 9}].'
            )
        self.tables[name] = [dict(zip(_distinct(line), line.values(), strict=True)) for line in lines]

    def keep(self, direction: Direction) -> None:
        """Have a direction written to direction.json with the result, where `Direction.load(folder)` finds it.

        A run has one such file, so only the last direction that is given is kept.
        """
        self.files["direction.json"] = direction.to_json()

    # What follows is for foreknow's own experiments, and may change between releases.

    @property
    def supports(self) -> frozenset[str]:
        """What the study's own model supports. Asking does not load it."""
        return models.supports(self.settings, self.job.model)

    @property
    def loaded_model(self) -> StoredModel | None:
        """The study's own model, or None if it has not been loaded."""
        return vars(self).get("model")

    def begin(self, *inputs: Any, described: Row | None = None) -> None:
        """Write the manifest. Earlier results that came from other items or other inputs are set aside.

        Args:
            inputs: Anything, as JSON, that the results depend on apart from the items.
            described: More entries for the manifest.
        """
        inputs_key = content_key([item.to_json() for item in self.items], inputs)
        self.ledger.begin(inputs_key, self.described() | (described or {}), outdates=True)

    def ensure_begun(self) -> None:
        """Write the manifest unless that has been done. The study's own model, if loaded, is the only input."""
        if not self.ledger.begun:
            self.begin(*([self.loaded_model.key] if self.loaded_model else []))

    def described(self) -> Row:
        """Return the manifest's entries on the settings, the model and the machine."""
        model = self.loaded_model
        return models.describe(self.settings, model, model.as_given.fingerprint if model else "")

    def update_manifest(self) -> None:
        """Record the calls that have been made, and any slower path that the model has had to take."""
        if not self.ledger.begun:
            return
        if self.ledger.calls:
            self.ledger.list_calls()
        fallbacks = self.loaded_model.engine.describe().get("fallbacks") if self.loaded_model else None
        if fallbacks:
            recorded = self.run.manifest.get("fallbacks", [])
            self.writer.update(fallbacks=list(dict.fromkeys([*recorded, *fallbacks])))

    def store(self, stage: Stage | ConversationStage, own: bool = False) -> Stored:
        """Compute whatever a stage still lacks, and return the finished stage.

        Args:
            stage: The model work.
            own: Whether it is the run's one stage of that name, which `Run.records` reads.
        """
        with self._turn:  # Calls from several threads take turns, as they share the manifest and the parts.
            work = stage.as_work()
            self.ensure_begun()
            return self.ledger.store(stage, work, own)


def _records(frame: Any) -> list[Row]:
    """Turn a DataFrame into rows. Its index becomes a column, unless it only numbers the rows or repeats a column."""
    index = frame.index
    is_a_count = index.nlevels == 1 and index.name is None and index.dtype.kind in "iu"
    if not is_a_count and not all(name in list(frame.columns) for name in index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = _distinct(frame.columns)
    return frame.set_axis(columns, axis=1).to_dict("records")


def _distinct(columns: Iterable[Any]) -> list[str]:
    """Give each column a distinct name as text, by adding `_` to a repeated one."""
    names: list[str] = []
    for column in columns:
        name = ".".join(filter(None, map(str, column))) if isinstance(column, tuple) else str(column)
        while name in names:
            name += "_"
        names.append(name)
    return names
