"""One experiment at work in one folder."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

from foreknow.activations import Model
from foreknow.activations.engine import Identity
from foreknow.config import Settings
from foreknow.errors import ForeknowError
from foreknow.files import content_key
from foreknow.metrics.results import Result, plain
from foreknow.records import Direction, Item, Row
from foreknow.runner import models
from foreknow.runner.jobs import Job
from foreknow.runner.planning import Work, fresh_plan, plan
from foreknow.runner.stages import Cases, Stage, StageStore, Stored
from foreknow.runner.stored_model import StoredModel
from foreknow.store import Run
from foreknow.store.parts import Part
from foreknow.store.run import UNSAVED
from foreknow.store.writer import RunWriter

S = TypeVar("S", bound=Settings, covariant=True)


class ShareDone(BaseException):
    """Ends a shard's `measure` at a call whose other parts are other shards'. A user's `except` must not stop it."""


class Study(Generic[S]):
    """What `Experiment.measure` has: the `settings`, the `items`, a `model` whose calls are stored, and the `run`."""

    def __init__(self, job: Job, writer: RunWriter, begun: bool = False, merged: Run | None = None) -> None:
        self.settings: S = job.settings  # type: ignore[assignment]
        self.items: list[Item] = list(job.items)
        self.run: Run = writer.run

        # The other attributes are for foreknow's own packages, and may change between releases.
        self.job, self.writer = job, writer
        self.stages = StageStore(self.run.parts)
        self.tables: dict[str, list[Row]] = {}
        self.files: dict[str, Any] = {}
        """JSON by file name, written with the result. None removes a file."""
        self.resolved: Row = {}
        """What a setting of `auto` became, by its dotted key."""
        self.used: dict[str, str] = {}
        """The latest fingerprint of each model that did some of the work, by its name."""
        self.calls: dict[str, dict[Part, None]] = {}
        self.begun = begun
        self._merged = merged

    @cached_property
    def model(self) -> StoredModel:
        """The model of the settings, loaded on first use. Its `capture`, `generate` and `score` are stored."""
        given = self.job.model
        if isinstance(given, StoredModel):
            return self.using(given.live, identity=given.identity)
        model = self.using(models.open_model(self.settings, given))
        if self.job.experiment.follows:
            stored = self.run.manifest["model"]
            origin = f"{self.run.path} was collected with ({stored['name']})"
            models.check_weights(self.settings.model, model.fingerprint, stored["fingerprint"], origin)
        return model

    def using(self, model: Model | str, state: str = "", identity: Identity | None = None) -> StoredModel:
        """Another model, with its calls stored in this run too.

        Args:
            model: A `Model`, or a name or folder to load on the same hardware. After changing a model's
                weights, pass it here again, or results of the old weights would be read back.
            state: Names anything that changes the model and not its weights, such as a hook of your own.
            identity: For foreknow's own use: a hash of the weights that is known already.
        """
        live = models.open_other_model(self.settings, model) if isinstance(model, str) else model
        live = live.live if isinstance(live, StoredModel) else live
        stored = StoredModel(live, self.store, identity, self.settings.part_size, state)
        self.used[stored.name] = stored.fingerprint
        return stored

    def table(self, name: str, rows: Iterable[Mapping[str, Any] | Result]) -> None:
        """Have tables/NAME.csv written with the result: a DataFrame, or a line for each mapping or `Result`."""
        if not re.fullmatch(r"\w[\w -]*", name):
            raise ForeknowError(f"A table's name becomes a file's, so {name!r} may hold only letters, digits, _ and -.")
        records = rows.to_dict("records") if hasattr(rows, "iloc") else rows  # type: ignore[attr-defined]
        lines = [plain(row) for row in records]
        if not all(isinstance(line, dict) for line in lines):
            raise ForeknowError(
                'A table takes a DataFrame, or a dict for each row, such as [{"dose": 2, "tokens": 9}].'
            )
        self.tables[name] = lines

    def keep(self, direction: Direction) -> None:
        """Have direction.json written with the result, for `Direction.load(folder)`. The last one given counts."""
        self.files["direction.json"] = direction.to_json()

    # What follows is for foreknow's own experiments, and may change between releases.

    @property
    def loaded_model(self) -> StoredModel | None:
        return vars(self).get("model")

    def begin(self, *inputs: Any, described: Row | None = None) -> None:
        """Write the manifest. Results that came from other items or other `inputs` are set aside."""
        self._begin(content_key([item.to_json() for item in self.items], inputs), described or {})

    def ensure_begun(self) -> None:
        """Unless `begin` has been called, the one input is the study's own model, if that has been loaded."""
        if not self.begun:
            self.begin(*([self.loaded_model.key] if self.loaded_model else []))

    def begin_with(self, stages: Sequence[Stage], described: Row, imported: Sequence[Row] | None = None) -> None:
        """Begin with the run's own stages, which are all known beforehand, and do them or a shard's share."""
        works = [stage.as_work() for stage in stages]
        fresh = {work.name: [part.to_json() for part, _ in fresh_plan(work)] for work in works}
        inputs_key = content_key(fresh, [content_key(item.to_json()) for item in self.items])
        planned = [self._plan(work) for work in works]
        listed = {"imported": [Part(content_key(imported), len(imported))]} if imported else {}
        listed |= {stored.name: stored.listed for stored in planned}
        entries = {name: [part.to_json() for part in parts] for name, parts in listed.items()}
        whatever_the_cut = content_key([work.work_keys for work in works], [item.to_json() for item in self.items])
        self._begin(inputs_key, described | {"stages": entries, "work_key": whatever_the_cut})
        if imported:
            self.writer.write_rows("imported", imported)
        position = 0
        for stage, work, stored in zip(stages, works, planned, strict=True):
            self._fill(stage, work, stored, position)
            position += len(stored.plan)
        if self.job.shard:
            raise ShareDone

    def store(self, stage: Stage | Cases, own: bool = False) -> Stored:
        """Do a stage, or read it back. With `own` it is the run's one stage of that name, which `Run` reads."""
        work = stage.as_work()
        self.ensure_begun()
        stored = self._plan(work)
        if own:
            self.writer.list_stage(stored.name, stored.listed)
        else:
            self.note_parts(stored.name, stored.listed)
        self._fill(stage, work, stored)
        if self._merged and not all(self._merged.parts.intact(stored.name, part) for part in stored.listed):
            raise ShareDone
        return stored

    def note_parts(self, stage: str, parts: Sequence[Part]) -> None:
        """List parts in the manifest, for `status`, `prompts` and `merge`."""
        self.calls.setdefault(stage, {}).update(dict.fromkeys(parts))
        self.writer.list_calls(self.job.experiment.name, {name: list(own) for name, own in self.calls.items()})

    def tidy(self) -> None:
        """Remove the parts whose rows have all moved to others. Finished work that stands nowhere else is kept."""
        in_use = {(stage, part.key) for _, stage, parts in self.run.listed() for part in parts}
        unused = self.stages.drawn_on - in_use
        for stage in {stage for stage, _ in unused}:
            by_part = self.stages.inventory.work_keys(stage)
            held = set().union(*(rows for key, rows in by_part.items() if (stage, key) in in_use))
            for key, rows in by_part.items():
                if (stage, key) in unused and rows <= held:
                    self.run.parts.remove(stage, key)

    def _begin(self, inputs_key: str, described: Row) -> None:
        model = self.loaded_model
        manifest = models.describe(self.settings, model, model.fingerprint if model else "")
        manifest |= {"identity": self.job.identity, "n_items": len(self.items), "inputs_key": inputs_key}
        manifest |= {"moments": [], "stages": {}, "calls": {self.job.experiment.name: {}}} | described
        if self.job.experiment.name != "main":
            manifest[UNSAVED] = True
        if self.job.shard:
            manifest["shard"] = list(self.job.shard)
        for run in filter(None, (self._merged, self.run)):
            models.check_identity(run, self.job.identity, manifest["model"].get("fingerprint"))
        self.writer.begin(manifest, self.items)
        self.begun = True

    def _plan(self, work: Work) -> Stored:
        """A shard plans by what has been merged, so that all the shards make one plan."""
        if self._merged is None:
            return Stored(self.run.parts, work.name, plan(work, self.stages.inventory))
        planned = plan(work, StageStore(self._merged.parts).inventory)
        for part, _ in planned:
            if self._merged.parts.intact(work.name, part):
                self.run.parts.adopt(self._merged.parts, work.name, part)
        return Stored(self.run.parts, work.name, planned)

    def _fill(self, stage: Stage | Cases, work: Work, stored: Stored, position: int = 0) -> None:
        index, count = self.job.shard or (1, 1)
        share = [planned for number, planned in enumerate(stored.plan, position) if number % count == index - 1]
        with stage.working():
            self.stages.fill(work, share)
