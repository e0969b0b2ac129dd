"""Reads and writes one run folder. It holds no analysis, and `status` needs it to import fast."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foreknow.errors import ForeknowError
from foreknow.records import Attempt, Item
from foreknow.store.files import TEMPORARY, damaged, read_json, write_error, write_json, write_jsonl

if TYPE_CHECKING:
    import numpy as np

    from foreknow.store.residuals import StoredResiduals

FORMAT_VERSION = 1
Row = dict[str, Any]
_LOCK = ".lock"
_RESULTS = (
    "results.json",
    "scores.jsonl",
    "probe.json",
    "abstention.json",
    "direction.json",
    "report.html",
    "tables",
    "figures",
)


class Run:
    """A run folder: `items()`, `attempts()`, `residuals()`, `results()` and `manifest` read it."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def manifest(self) -> Row:
        file = self.path / "manifest.json"
        if not file.is_file():
            fix = "Merge its shards with `foreknow merge`" if (self.path / "shards").is_dir() else None
            fix = fix or f"Check the path, or start a run with `foreknow run --out {self.path}`"
            raise ForeknowError(f"{self.path} is not a run: it has no manifest.json. {fix}.")
        manifest = read_json(file)
        if not isinstance(manifest, dict) or not {"format_version", "stages"} <= set(manifest):
            raise ForeknowError(f"{file} was not written by foreknow. Choose another folder.")
        if manifest["format_version"] > FORMAT_VERSION:
            raise ForeknowError(f"{self.path} was written by a newer foreknow. Upgrade foreknow to read it.")
        return manifest

    def items(self) -> list[Item]:
        return [Item(**row) for row in read_json(self.path / "items.jsonl", lines=True)]

    def attempts(self) -> list[Attempt]:
        """In the order of the items, then of the samples, with their outcomes once graded."""
        stages = self.manifest["stages"]
        rows = self._in_order("imported" if list(stages) == ["imported"] else "attempt")[0]
        if "grade" in stages:
            grades = {(row["item_id"], row["sample"]): row for row in self._records("grade")}
            rows = [row | grades[row["item_id"], row["sample"]] for row in rows]
        names = {field.name for field in fields(Attempt)}
        return [Attempt(**{name: row[name] for name in names & set(row)}) for row in rows]

    def residuals(self, moment: str = "before") -> StoredResiduals:
        """One row per attempt. Index it as `x[:, layer]`, or load all of it with `numpy.asarray`."""
        from foreknow.store.residuals import StoredResiduals

        manifest = self.manifest
        if moment not in manifest["moments"]:
            raise ForeknowError(
                f"{self.path} holds no activations from {moment!r} the attempt. Capture them with "
                "`foreknow collect`; attempt.capture in the config adds moments."
            )
        stage = "confidence" if moment == "confidence" else "attempt"
        paths = [self._file(stage, part["key"], ".h5") for part in manifest["stages"][stage]]
        rows, order = self._in_order("attempt")
        if moment == "confidence":
            place = {row["item_id"]: index for index, row in enumerate(self._records(stage))}
            order = [place[row["item_id"]] for row in rows]
        return StoredResiduals(paths, "before" if moment == "confidence" else moment, order)

    def results(self) -> Row:
        if not (self.path / "results.json").is_file():
            _ = self.manifest
            raise ForeknowError(f"{self.path} has no results yet. Run `foreknow probe {self.path}` first.")
        return read_json(self.path / "results.json")

    # What follows is for foreknow's own experiments and may change between releases.

    @contextmanager
    def _writing(self, create: bool = False) -> Iterator[None]:
        """Hold the folder's lock. The system releases it when the process dies."""
        from filelock import FileLock, Timeout

        if create:
            self._check_usable()
        else:
            _ = self.manifest
        lock = FileLock(self.path / _LOCK, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise ForeknowError(
                f"Another foreknow process is writing to {self.path}. Wait for it, or choose another folder."
            ) from None
        except OSError as error:
            raise write_error(self.path, error) from error
        try:
            yield
        finally:
            lock.release()

    def _check_usable(self) -> None:
        """Only a run, or a folder with nothing of anyone else's in it, may be written to."""
        if (self.path / "manifest.json").exists():
            _ = self.manifest
            return
        names = os.listdir(self.path) if self.path.is_dir() else [self.path.name] * self.path.exists()
        if any(name not in (_LOCK, "shards", ".DS_Store") and not name.endswith(TEMPORARY) for name in names):
            raise ForeknowError(f"{self.path} exists and is not a foreknow run. Choose a new folder for --out.")

    def _check_identity(self, identity: Row) -> None:
        """Refuse to write into the folder of a run on another experiment, model, task, limit or seed."""
        if not (self.path / "manifest.json").exists():
            return
        theirs, identity = ({"experiment": "main"} | own for own in (self.manifest["identity"], identity))
        changes = [f"{k} {theirs.get(k)!r}, not {v!r}" for k, v in identity.items() if theirs.get(k, v) != v]
        if changes:
            raise ForeknowError(
                f"{self.path} holds another run (it has {'; '.join(changes)}). Choose a new folder for "
                "--out, or repeat that run's settings to resume it."
            )

    def _begin(self, manifest: Row, items: Sequence[Item], given: Mapping[str, list[Row]]) -> None:
        """Record what this run is to hold, and set aside results that came from other inputs.

        `given` holds the rows of stages that need no computing.
        """
        manifest = {"format_version": FORMAT_VERSION} | manifest
        if (self.path / "manifest.json").exists():
            old = self.manifest
            # A section that is newer than the folder changes nothing in it.
            same = all(manifest["config"].get(name) == value for name, value in old["config"].items())
            if same and old["inputs_key"] == manifest["inputs_key"]:
                manifest["stages"] = old["stages"] | manifest["stages"]
            else:
                self._set_results_aside()
        # The manifest goes first, so that a folder which a kill leaves behind is known to be ours.
        kept = {name: manifest["stages"][name] for name in given}
        write_json(self.path / "manifest.json", manifest | {"stages": kept})
        for name, rows in given.items():
            self._write_part(name, kept[name][0]["key"], rows)
        write_jsonl(self.path / "items.jsonl", (item.to_json() for item in items))
        write_json(self.path / "manifest.json", manifest)

    def _set_results_aside(self) -> None:
        present = [name for name in _RESULTS if (self.path / name).exists()]
        if not present:
            return
        number = 1
        while (self.path / "earlier" / str(number)).exists():
            number += 1
        earlier = self.path / "earlier" / str(number)
        try:
            earlier.mkdir(parents=True)
            for name in ("manifest.json", "items.jsonl"):
                shutil.copyfile(self.path / name, earlier / name)
            for name in present:
                os.replace(self.path / name, earlier / name)
        except OSError as error:
            raise write_error(earlier, error) from error

    def _update(self, stages: Mapping[str, list[Row]] | None = None, **entries: Any) -> None:
        manifest = self.manifest
        manifest["stages"] |= stages or {}
        write_json(self.path / "manifest.json", manifest | entries)

    def _file(self, stage: str, key: str, suffix: str = ".jsonl") -> Path:
        return self.path / "parts" / stage / f"{key}{suffix}"

    def _has(self, stage: str, part: Row) -> bool:
        suffixes = (".jsonl", ".h5") if part.get("residuals") else (".jsonl",)
        return all(self._file(stage, part["key"], suffix).exists() for suffix in suffixes)

    def _write_part(
        self, stage: str, key: str, rows: Sequence[Row], residuals: Mapping[str, np.ndarray] | None = None
    ) -> None:
        if residuals:
            from foreknow.store.residuals import write_residuals

            write_residuals(self._file(stage, key, ".h5"), residuals)
        write_jsonl(self._file(stage, key), rows)

    def _progress(self) -> dict[str, tuple[int, int]]:
        """Rows done and rows planned, by stage."""
        return {
            stage: (sum(p["rows"] for p in parts if self._has(stage, p)), sum(p["rows"] for p in parts))
            for stage, parts in self.manifest["stages"].items()
        }

    def _records(self, stage: str) -> list[Row]:
        parts = self.manifest["stages"].get(stage)
        if parts is None and (experiment := self.manifest["identity"].get("experiment")):
            raise ForeknowError(
                f"{self.path} holds the experiment {experiment!r}, which has no {stage} stage. Use a run of the "
                "main job here, or repeat the command that made this one with other settings."
            )
        if parts is None or not all(self._has(stage, part) for part in parts):
            raise ForeknowError(
                f"The {stage} stage of {self.path} is not finished. Run the `foreknow run` or "
                "`foreknow collect` command that started it again; it resumes."
            )
        return self._read_parts(stage, parts)

    def _read_parts(self, stage: str, parts: Sequence[Row]) -> list[Row]:
        rows = []
        for part in parts:
            file = self._file(stage, part["key"])
            found = read_json(file, lines=True)
            if len(found) != part["rows"]:
                raise damaged(file, ValueError(f"{len(found)} of {part['rows']} rows"))
            rows += found
        return rows

    def _in_order(self, stage: str) -> tuple[list[Row], list[int]]:
        """A stage's rows in item order, and where each lies in the parts."""
        rows = self._records(stage)
        position = {item.id: index for index, item in enumerate(self.items())}
        order = sorted(range(len(rows)), key=lambda i: (position[rows[i]["item_id"]], rows[i].get("sample")))
        return [rows[i] for i in order], order
