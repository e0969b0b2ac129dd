"""Writes one run folder, in such a way that the run can resume after a kill at any moment."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from foreknow.errors import Damaged, ForeknowError
from foreknow.files import FORMAT_VERSION, TEMPORARY, content_key, write_error, write_json, write_jsonl
from foreknow.records import Item, Row
from foreknow.store.outputs import LISTINGS, Outputs
from foreknow.store.parts import Part
from foreknow.store.run import RESULTS_OF, Run
from foreknow.store.tables import write_csv

Tables = Mapping[str, Sequence[Row]]

_LOCK = ".lock"


class RunWriter:
    """Changes one run's folder. Get one from `writing`, which holds the folder's lock."""

    def __init__(self, run: Run) -> None:
        self.run, self.path = run, run.path
        self.outputs = Outputs(self)

    def readable_manifest(self) -> Row | None:
        """Return the manifest, or None if there is none yet or it is damaged."""
        return readable_manifest(self.run)

    def begin(self, manifest: Row, items: Sequence[Item], outdates: bool = False) -> None:
        """Write the manifest and the items. Earlier results that came from other inputs are set aside.

        Args:
            manifest: The new manifest. Its `inputs_key` is a hash of all that the results are made from.
            items: The run's items.
            outdates: Whether earlier results count as out of date even if their inputs and settings are the same.
        """
        manifest = {"format_version": FORMAT_VERSION} | manifest
        old = self.readable_manifest()
        if old is not None and old.get("inputs_key") != manifest["inputs_key"]:
            self.set_results_aside()
        elif old is not None:
            manifest = self._outdating(old, manifest, outdates)
            manifest["calls"] = old.get("calls", {}) | manifest.get("calls", {})
            if RESULTS_OF not in manifest:
                manifest["stages"] = old["stages"] | manifest["stages"]
        if old is not None:
            manifest |= {name: listed for name, listed in self.run.manifest.items() if name in LISTINGS}
        # The manifest goes first, so that a folder which a kill leaves behind is known to be ours.
        self._write_manifest(manifest)
        write_jsonl(self.path / "items.jsonl", (item.to_json() for item in items))
        self.run.forget()

    def change_settings(self, config: Row) -> None:
        """Put new settings in the manifest. If they differ, the results are out of date until they are saved again."""
        old = self.run.manifest
        self._write_manifest(self._outdating(old, old | {"config": config}))

    def _outdating(self, old: Row, new: Row, always: bool = False) -> Row:
        """Return the new manifest. If results.json is now out of date, it also holds the manifest that made that."""
        made_under = old.get(RESULTS_OF, old)
        new = {name: value for name, value in new.items() if name != RESULTS_OF}
        if not always and new["config"] == old["config"] == made_under["config"]:
            return new
        return new | {RESULTS_OF: made_under}

    def update(self, **entries: Any) -> None:
        """Set some entries of the manifest."""
        manifest = self.run.manifest
        if manifest | entries != manifest:
            self._write_manifest(manifest | entries)

    def list_stage(self, name: str, parts: Sequence[Part]) -> None:
        """Record in the manifest the parts of one of the run's own stages, which `Run.records` reads."""
        self.update(stages=self.run.manifest["stages"] | {name: [part.to_json() for part in parts]})

    def list_calls(self, experiment: str, stages: Mapping[str, Sequence[Part]]) -> None:
        """Record in the manifest the parts of all the other model calls that an experiment has made so far."""
        listed = {name: [part.to_json() for part in parts] for name, parts in stages.items()}
        self.update(calls=self.run.manifest.get("calls", {}) | {experiment: listed})

    def write_rows(self, stage: str, rows: Sequence[Row]) -> Part:
        """Write one part that is named by its content, for a stage that runs no model."""
        part = Part(content_key(rows), len(rows))
        if not self.run.parts.intact(stage, part):
            self.run.parts.write(stage, part.key, rows)
        return part

    def mark_current(self) -> None:
        """Record that results.json comes from the manifest's own settings."""
        manifest = self.run.manifest
        if RESULTS_OF in manifest:
            self._write_manifest({name: value for name, value in manifest.items() if name != RESULTS_OF})

    def set_results_aside(self) -> None:
        """Move all the results to earlier/N, as what they were made from has changed."""
        self.outputs.set_aside()

    def _write_manifest(self, manifest: Row) -> None:
        write_json(self.path / "manifest.json", manifest)
        self.run.forget()


@contextmanager
def writing(run: Run, create: bool = False) -> Iterator[RunWriter]:
    """Lock a run's folder, and yield its writer. The system releases the lock if the process dies.

    Args:
        run: The folder.
        create: Whether a new run may be started there. If not, it must hold a run already.
    """
    from filelock import FileLock, Timeout  # Slow to import, and commands that only read need no lock.

    if create:
        check_usable(run)
    else:
        _ = run.manifest
    lock = FileLock(run.path / _LOCK, timeout=0)
    try:
        run.path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise ForeknowError(
            f"Another foreknow process is writing to {run.path}. Wait for it, or choose another folder."
        ) from None
    except OSError as error:
        raise write_error(run.path, error) from error
    try:
        run.readable_results()  # Results of a newer format are refused before anything is written.
        writer = RunWriter(run)
        writer.outputs.settle()
        try:
            yield writer
        finally:
            with suppress(ForeknowError):  # On a full disk, the next command does it.
                writer.outputs.settle()
    finally:
        lock.release()


def readable_manifest(run: Run) -> Row | None:
    """Return the manifest. None for a new folder, and for a run whose manifest is lost or damaged."""
    if not (run.path / "manifest.json").exists():
        return None
    try:
        return run.manifest
    except Damaged:
        if run.holds_work or (run.path / _LOCK).exists():
            return None
        raise ForeknowError(f"{run.path} exists and is not a foreknow run. Choose a new folder for --out.") from None


def check_usable(run: Run) -> None:
    """Refuse a folder that is not a run but holds other files, since those are the user's."""
    seeds = [seed.path.name for seed in run.seed_runs()]
    if (run.path / "manifest.json").exists():
        readable_manifest(run)
    elif not run.holds_work and holds_other_files(run.path, _LOCK, "shards", *seeds):
        raise ForeknowError(f"{run.path} exists and is not a foreknow run. Choose a new folder for --out.")


def holds_other_files(folder: Path, *ours: str) -> bool:
    """Tell whether a folder holds anything but the names in `ours`."""
    if not folder.is_dir():
        return folder.exists()
    return any(name not in (*ours, ".DS_Store") and not name.endswith(TEMPORARY) for name in os.listdir(folder))


def save_results(folder: Path, results: Row, tables: Tables) -> None:
    """Write results.json and its tables in a folder that is not a run."""
    for name, rows in tables.items():
        file = folder / "tables" / f"{name}.csv"
        if rows:
            write_csv(file, rows)
        else:
            file.unlink(missing_ok=True)
    write_json(folder / "results.json", results)
