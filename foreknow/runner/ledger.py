"""Which stored work an experiment stands on. It has stages done, or a shard's share of them, and lists their parts."""

from __future__ import annotations

from collections.abc import Sequence

from foreknow.files import content_key
from foreknow.records import Row
from foreknow.runner import models
from foreknow.runner.jobs import Job
from foreknow.runner.planning import Work, fresh_plan, plan
from foreknow.runner.stages import Cases, Stage, StageStore, Stored
from foreknow.store import Run
from foreknow.store.parts import Part
from foreknow.store.run import UNSAVED
from foreknow.store.writer import RunWriter, readable_manifest


class ShareDone(BaseException):
    """Ends a shard's `measure` at a call whose other parts are other shards'. A user's `except` must not stop it."""


class Ledger:
    def __init__(self, job: Job, writer: RunWriter, begun: bool = False, merged: Run | None = None) -> None:
        """`begun` says that the manifest stands already. A shard gives the run into which it will be `merged`."""
        self.begun = begun
        self.calls: dict[str, dict[Part, None]] = {}
        """By stage, the parts that the experiment's calls have used."""
        self._job, self._writer, self._run, self._merged = job, writer, writer.run, merged
        self._stages = StageStore(self._run.parts)

    def begin(self, inputs_key: str, described: Row) -> None:
        """Write the manifest, with what is `described`. Results that came from other inputs are set aside."""
        job = self._job
        manifest = {"identity": job.identity, "n_items": len(job.items), "inputs_key": inputs_key}
        manifest |= {"moments": [], "stages": {}, "calls": {job.experiment.name: {}}} | described
        if job.experiment.name != "main":
            manifest[UNSAVED] = True
        if job.shard:
            manifest["shard"] = list(job.shard)
        for run in filter(None, (self._merged, self._run)):
            models.check_identity(run, job.identity, described["model"].get("fingerprint"))
        self._writer.begin(manifest, job.items)
        self.begun = True

    def begin_with(self, stages: Sequence[Stage], described: Row, imported: Sequence[Row] | None = None) -> None:
        """Begin with the run's own stages, which are all known beforehand, and do them or a shard's share."""
        items = [item.to_json() for item in self._job.items]
        works = [stage.as_work() for stage in stages]
        item_keys = [content_key(item) for item in items]
        inputs_key, former_key = (_inputs_key(works, item_keys, naming) for naming in (0, -1))
        if (readable_manifest(self._run) or {}).get("inputs_key") == former_key:
            inputs_key = former_key
        planned = [self._plan(work) for work in works]
        listed = {"imported": [Part(content_key(imported), len(imported))]} if imported else {}
        listed |= {stored.name: stored.listed for stored in planned}
        entries = {name: [part.to_json() for part in parts] for name, parts in listed.items()}
        whatever_the_cut = content_key([work.work_keys for work in works], items)
        self.begin(inputs_key, described | {"stages": entries, "work_key": whatever_the_cut})
        if imported:
            self._writer.write_rows("imported", imported)
        position = 0
        for stage, work, stored in zip(stages, works, planned, strict=True):
            self._fill(stage, work, stored, position)
            position += len(stored.plan)
        if self._job.shard:
            raise ShareDone

    def store(self, stage: Stage | Cases, work: Work, own: bool) -> Stored:
        """Do a stage, or read it back. With `own` it is the run's one stage of that name, which `Run` reads."""
        stored = self._plan(work)
        if own:
            self._writer.list_stage(stored.name, stored.listed)
        else:
            self.note_parts(stored.name, stored.listed)
        self._fill(stage, work, stored)
        if self._merged and not all(self._merged.parts.intact(stored.name, part) for part in stored.listed):
            raise ShareDone
        return stored

    def note_parts(self, stage: str, parts: Sequence[Part]) -> None:
        """List parts in the manifest, for `status`, `prompts` and `merge`."""
        self.calls.setdefault(stage, {}).update(dict.fromkeys(parts))
        self.list_calls()

    def list_calls(self) -> None:
        self._writer.list_calls(self._job.experiment.name, {name: list(own) for name, own in self.calls.items()})

    def keep_listed_calls(self) -> None:
        """Go on listing what the experiment's last run listed, without making those calls again."""
        for owner, stage, parts in self._run.listed():
            if owner == self._job.experiment.name:
                self.calls[stage] = dict.fromkeys(parts)

    def tidy(self) -> None:
        """Remove the parts whose rows have all moved to others. Finished work that stands nowhere else is kept."""
        in_use = {(stage, part.key) for _, stage, parts in self._run.listed() for part in parts}
        unused = self._stages.drawn_on - in_use
        for stage in {stage for stage, _ in unused}:
            by_part = self._stages.inventory.work_keys(stage)
            held = set().union(*(rows for key, rows in by_part.items() if (stage, key) in in_use))
            for key, rows in by_part.items():
                if (stage, key) in unused and rows <= held:
                    self._run.parts.remove(stage, key)

    def _plan(self, work: Work) -> Stored:
        """A shard plans by what has been merged, so that all the shards make one plan."""
        if self._merged is None:
            return Stored(self._run.parts, work.name, plan(work, self._stages.inventory))
        planned = plan(work, StageStore(self._merged.parts).inventory)
        for part, _ in planned:
            if self._merged.parts.intact(work.name, part):
                self._run.parts.adopt(self._merged.parts, work.name, part)
        return Stored(self._run.parts, work.name, planned)

    def _fill(self, stage: Stage | Cases, work: Work, stored: Stored, position: int = 0) -> None:
        index, count = self._job.shard or (1, 1)
        share = [planned for number, planned in enumerate(stored.plan, position) if number % count == index - 1]
        with stage.working():
            self._stages.fill(work, share)


def _inputs_key(works: Sequence[Work], item_keys: Sequence[str], naming: int) -> str:
    """`naming` picks among each part's keys: today's is the first, and the oldest release's the last."""
    fresh = {}
    for work in works:
        parts = [part._replace(key=work.part_keys(rows)[naming]) for part, rows in fresh_plan(work)]
        fresh[work.name] = [part.to_json() for part in parts]
    return content_key(fresh, item_keys)
