"""Has an experiment's stages computed, and records in the manifest which parts the experiment uses."""

from __future__ import annotations

from collections.abc import Sequence

from foreknow.errors import ForeknowError
from foreknow.files import content_key
from foreknow.records import Row
from foreknow.runner import keys, models
from foreknow.runner.jobs import Job
from foreknow.runner.planning import Planned, Work, plan
from foreknow.runner.stages import ConversationStage, Stage, StageStore, Stored
from foreknow.store import Run
from foreknow.store.parts import Part
from foreknow.store.writer import RunWriter

_GROWTH = 1.125
"""The manifest is rewritten when the number of parts has grown by this factor, so many small calls stay cheap."""


class ShareDone(BaseException):
    """Raised to end a shard's `measure` when it can go no further without the other shards' parts.

    It is not an `Exception`, so that an `except Exception` in a user's experiment does not catch it.
    """


class Ledger:
    """Does an experiment's stages, and keeps the manifest's list of their parts up to date.

    Args:
        job: The experiment, with its settings and items.
        writer: The folder to work in.
        begun: Whether the manifest has been written already, as it has for a follow-up.
        merged: For a shard, the run into which it will be merged.
    """

    def __init__(self, job: Job, writer: RunWriter, begun: bool = False, merged: Run | None = None) -> None:
        self.begun = begun
        self.calls: dict[str, dict[Part, None]] = {}
        """The parts that the experiment's calls have used, by stage."""
        self._job, self._writer, self._run, self._merged = job, writer, writer.run, merged
        self._stages = StageStore(self._run.parts, merged.parts if merged else None)
        self._n_listed = 0

    def begin(self, inputs_key: str, described: Row, outdates: bool = False) -> None:
        """Write the manifest, after checking that the folder does not hold a different run.

        Args:
            inputs_key: A hash of all that the results are made from. Results with another key are set aside.
            described: More entries for the manifest, as `models.describe` gives them.
            outdates: Whether earlier results count as out of date even if their inputs and settings are the same.
        """
        job = self._job
        manifest: Row = {
            "identity": job.identity,
            "n_items": len(job.items),
            "inputs_key": inputs_key,
            "moments": [],
            "stages": {},
            "calls": {job.experiment.name: {}},
        }
        manifest |= described
        if job.shard:
            manifest["shard"] = list(job.shard)
        for run in filter(None, (self._merged, self._run)):
            models.check_identity(run, job.identity, described["model"].get("fingerprint"))
        self._writer.begin(manifest, job.items, outdates)
        self.begun = True

    def begin_with(self, stages: Sequence[Stage], described: Row, imported: Sequence[Row] | None = None) -> None:
        """Write a manifest that lists these stages, and then do them. A shard does only its share.

        As all the stages are known beforehand, the disk space is checked before any work starts.

        Args:
            stages: The run's own stages.
            described: More entries for the manifest, as `models.describe` gives them.
            imported: The records of attempts that were made elsewhere, to be stored beside the stages.
        """
        works = [stage.as_work() for stage in stages]
        planned = [self._plan(work) for work in works]
        shares, position = [], 0
        for stored in planned:
            shares.append(self._share(stored.plan, position))
            position += len(stored.plan)
        self._stages.check_space(sum(map(self._stages.bytes_needed, works, shares)))

        listed = {"imported": [Part(content_key(imported), len(imported))]} if imported else {}
        listed |= {stored.name: stored.listed for stored in planned}
        entries = {name: [part.to_json() for part in parts] for name, parts in listed.items()}
        # The key hashes the rows and not the parts, because another part size changes no result.
        inputs_key = content_key([work.work_keys for work in works], [item.to_json() for item in self._job.items])
        self.begin(inputs_key, described | {"stages": entries})
        if imported:
            self._writer.write_rows("imported", imported)
        for stage, work, share in zip(stages, works, shares, strict=True):
            with stage.working():
                self._stages.fill(work, share)
        if self._job.shard:
            raise ShareDone

    def store(self, stage: Stage | ConversationStage, work: Work, own: bool) -> Stored:
        """Compute whatever a stage still lacks, and return the finished stage.

        Args:
            stage: The stage.
            work: What its `as_work` gave.
            own: Whether it is the run's one stage of that name, which `Run.records` reads. If not, it is listed
                among the experiment's calls.
        """
        stored = self._plan(work)
        if own:
            self._writer.list_stage(stored.name, stored.listed)
        else:
            self.note_parts(stored.name, stored.listed)
        with stage.working():
            self._stages.fill(work, self._share(stored.plan))
        if self._merged and not all(self._merged.parts.intact(stored.name, part) for part in stored.listed):
            raise ShareDone
        return stored

    def note_parts(self, stage: str, parts: Sequence[Part]) -> None:
        """Record that a call used these parts, so that `status`, `prompts` and `merge` can find them."""
        self.calls.setdefault(stage, {}).update(dict.fromkeys(parts))
        if self._n_parts() >= _GROWTH * self._n_listed:
            self.list_calls()

    def list_calls(self) -> None:
        """Write the list of all the calls' parts to the manifest now."""
        self._writer.list_calls(self._job.experiment.name, {name: list(own) for name, own in self.calls.items()})
        self._n_listed = self._n_parts()

    def _n_parts(self) -> int:
        return sum(map(len, self.calls.values()))

    def keep_listed_calls(self) -> None:
        """Keep the calls of the experiment's last run listed in the manifest, without making them again."""
        for owner, stage, parts in self._run.listed():
            if owner == self._job.experiment.name:
                self.calls[stage] = dict.fromkeys(parts)

    def tidy(self) -> None:
        """Delete the parts that no command can use again. Finished work that is stored nowhere else is kept."""
        in_use = {(stage, part.key) for _, stage, parts in self._run.listed() for part in parts}
        self._remove_carried_over(in_use)
        self._remove_unrepeatable(in_use)

    def _remove_carried_over(self, in_use: set[tuple[str, str]]) -> None:
        """Remove each unlisted part that rows were copied from, if the listed parts now hold all of its rows."""
        unused = self._stages.drawn_on - in_use
        for stage in {stage for stage, _ in unused}:
            by_part = self._stages.inventory.work_keys(stage)
            held = set().union(*(rows for key, rows in by_part.items() if (stage, key) in in_use))
            for key, rows in by_part.items():
                if (stage, key) in unused and held.issuperset(rows):
                    self._run.parts.remove(stage, key)

    def _remove_unrepeatable(self, in_use: set[tuple[str, str]]) -> None:
        """Remove the unlisted parts that were made under an unnamed hook, as such work is never read back."""
        for file in list(self._run.parts.folder.glob(f"*/{keys.ONCE}*.jsonl")):
            if (file.parent.name, file.stem) not in in_use:
                self._run.parts.remove(file.parent.name, file.stem)

    def _plan(self, work: Work) -> Stored:
        """Cut a stage into parts. A shard takes over those that have been merged already."""
        planned = plan(work)
        if self._merged is not None:
            for part, _ in planned:
                if part.key.startswith(keys.ONCE):
                    raise ForeknowError(
                        "Shards cannot share work under a hook that has no name. Name it with "
                        "study.using(model, state=...), or run without --shard."
                    )
                if self._merged.parts.intact(work.name, part):
                    self._run.parts.adopt(self._merged.parts, work.name, part)
        return Stored(self._run.parts, work.name, planned)

    def _share(self, planned: Sequence[Planned], position: int = 0) -> list[Planned]:
        """Pick this shard's parts, or all of them. `position` counts the parts of the stages before this one."""
        index, count = self._job.shard or (1, 1)
        return [own for number, own in enumerate(planned, position) if number % count == index - 1]
