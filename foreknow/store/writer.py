"""Writes one run folder, so that a kill at any moment leaves one that can go on."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from foreknow.errors import Damaged, ForeknowError
from foreknow.files import FORMAT_VERSION, TEMPORARY, content_key, write_error, write_json, write_jsonl
from foreknow.progress import notice
from foreknow.records import Item, Row
from foreknow.store.parts import Part
from foreknow.store.run import RESULTS_OF, UNSAVED, Run
from foreknow.store.tables import write_csv

Tables = Mapping[str, Sequence[Row]]

_LOCK = ".lock"
_RESULTS = (
    "results.json",
    "scores.jsonl",
    "section.json",
    "probe.json",
    "abstention.json",
    "direction.json",
    "report.html",
    "tables",
    "figures",
)


class RunWriter:
    """Get one from `writing`, which holds the folder's lock."""

    def __init__(self, run: Run) -> None:
        self.run, self.path = run, run.path

    def begin(self, manifest: Row, items: Sequence[Item]) -> None:
        """Record what this run is to hold. Results that came from other inputs are set aside."""
        manifest = {"format_version": FORMAT_VERSION} | manifest
        old = readable_manifest(self.run)
        same_rows = old is not None and "work_key" in old and old["work_key"] == manifest.get("work_key")
        if old is not None and same_rows and "shard" not in manifest:
            manifest["inputs_key"] = old["inputs_key"]  # They may be in other parts, which only shards must share.
        if old is not None and old.get("inputs_key") != manifest["inputs_key"]:
            self.set_results_aside()
        elif old is not None:
            manifest = self._outdating(old, manifest)
            for entry in ("calls", "files"):
                manifest[entry] = old.get(entry, {}) | manifest.get(entry, {})
            if RESULTS_OF not in manifest:
                manifest["stages"] = old["stages"] | manifest["stages"]
        # The manifest goes first, so that a folder which a kill leaves behind is known to be ours.
        self._write_manifest(manifest)
        write_jsonl(self.path / "items.jsonl", (item.to_json() for item in items))
        self.run.forget()

    def change_settings(self, config: Row) -> None:
        old = self.run.manifest
        self._write_manifest(self._outdating(old, old | {"config": config}))

    def _outdating(self, old: Row, new: Row) -> Row:
        """The new manifest, with the one that results.json was made under if the settings have changed since."""
        made_under = old.get(RESULTS_OF, old)
        new = {name: value for name, value in new.items() if name != RESULTS_OF}
        if _holds(new["config"], made_under["config"]) and _holds(new["config"], old["config"]):
            return new
        return new | {RESULTS_OF: made_under}

    def update(self, **entries: Any) -> None:
        manifest = self.run.manifest
        if manifest | entries != manifest:
            self._write_manifest(manifest | entries)

    def list_stage(self, name: str, parts: Sequence[Part]) -> None:
        """Name the parts of one of the run's own stages, which `Run.records` reads."""
        self.update(stages=self.run.manifest["stages"] | {name: [part.to_json() for part in parts]})

    def list_calls(self, experiment: str, stages: Mapping[str, Sequence[Part]]) -> None:
        """Name the parts of all the other model calls that an experiment has made so far."""
        listed = {name: [part.to_json() for part in parts] for name, parts in stages.items()}
        self.update(calls=self.run.manifest.get("calls", {}) | {experiment: listed})

    def list_files(self, experiment: str, names: Sequence[str]) -> None:
        """Name the files that were written with an experiment's result, so that `status` misses a lost one."""
        self.update(files=self.run.manifest.get("files", {}) | {experiment: list(names)})

    def write_rows(self, stage: str, rows: Sequence[Row]) -> Part:
        """One part that is named by its content, for a stage that runs no model."""
        part = Part(content_key(rows), len(rows))
        if not self.run.parts.intact(stage, part):
            self.run.parts.write(stage, part.key, rows)
        return part

    def save(self, results: Row, tables: Tables, files: Mapping[str, Any]) -> None:
        """`files` holds JSON by file name, or None for a file that no longer applies. results.json goes last."""
        try:
            json.dumps(results, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise ForeknowError(
                f"The result cannot be written as JSON ({error}). Give None for a missing number, and keep to "
                "numbers, text, lists and dicts."
            ) from error
        for name, content in files.items():
            if content is None:
                (self.path / name).unlink(missing_ok=True)
            else:
                (write_jsonl if name.endswith(".jsonl") else write_json)(self.path / name, content)
        save_results(self.path, results, tables)

    def mark_current(self) -> None:
        """results.json now comes from the manifest's own settings."""
        manifest = self.run.manifest
        current = {name: value for name, value in manifest.items() if name not in (RESULTS_OF, UNSAVED)}
        if current != manifest:
            self._write_manifest(current)

    def set_results_aside(self, keep: bool = False) -> None:
        """Move the results to earlier/N or, with `keep`, copy them there."""
        present = [self.path / name for name in _RESULTS if (self.path / name).exists()]
        if not present:
            return
        folders = (self.path / "earlier" / str(number) for number in count(1))
        earlier = next(folder for folder in folders if not folder.exists())
        try:
            earlier.mkdir(parents=True)
            if manifest := readable_manifest(self.run):
                write_json(earlier / "manifest.json", manifest.get(RESULTS_OF, manifest))
            if (self.path / "items.jsonl").exists():
                shutil.copyfile(self.path / "items.jsonl", earlier / "items.jsonl")
            for source in present:
                copy = shutil.copytree if source.is_dir() else shutil.copyfile
                (copy if keep else os.replace)(source, earlier / source.name)  # type: ignore[operator]
        except OSError as error:
            raise write_error(earlier, error) from error
        notice(f"The results are being replaced. The earlier ones are kept in {earlier}.")

    def _write_manifest(self, manifest: Row) -> None:
        write_json(self.path / "manifest.json", manifest)
        self.run.forget()


@contextmanager
def writing(run: Run, create: bool = False) -> Iterator[RunWriter]:
    """Hold the folder's lock. The system releases it when the process dies."""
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
        yield RunWriter(run)
    finally:
        lock.release()


def readable_manifest(run: Run) -> Row | None:
    """None for a new folder, and for a run whose manifest is lost or damaged."""
    if not (run.path / "manifest.json").exists():
        return None
    try:
        return run.manifest
    except Damaged:
        if run.holds_work or (run.path / _LOCK).exists():
            return None
        raise ForeknowError(f"{run.path} exists and is not a foreknow run. Choose a new folder for --out.") from None


def check_usable(run: Run) -> None:
    """Only a run, or a folder with nothing of anyone else's in it, may be written to."""
    if (run.path / "manifest.json").exists():
        readable_manifest(run)
    elif not run.holds_work and holds_other_files(run.path, _LOCK, "shards"):
        raise ForeknowError(f"{run.path} exists and is not a foreknow run. Choose a new folder for --out.")


def holds_other_files(folder: Path, *ours: str) -> bool:
    if not folder.is_dir():
        return folder.exists()
    return any(name not in (*ours, ".DS_Store") and not name.endswith(TEMPORARY) for name in os.listdir(folder))


def save_results(folder: Path, results: Row, tables: Tables) -> None:
    for name, rows in tables.items():
        file = folder / "tables" / f"{name}.csv"
        if rows:
            write_csv(file, rows)
        else:
            file.unlink(missing_ok=True)
    write_json(folder / "results.json", results)


def _holds(new: Any, old: Any) -> bool:
    """Whether `new` has all of `old`. A setting that is newer than the folder changes nothing in it."""
    if isinstance(new, dict) and isinstance(old, dict):
        same_prompts = new.get("prompts") == old.get("prompts")
        return same_prompts and all(_holds(new.get(name), value) for name, value in old.items())
    return new == old
