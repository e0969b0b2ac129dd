"""Reads one run folder. It holds no analysis, so that `foreknow status` can import it quickly."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foreknow.errors import Damaged, ForeknowError, suggest
from foreknow.files import check_format, damaged, read_json
from foreknow.progress import notice
from foreknow.records import Attempt, Item, Row
from foreknow.records.display import Displayed
from foreknow.store import migrations
from foreknow.store.parts import PROMPTS, Part, Parts, unpacked

if TYPE_CHECKING:
    from foreknow.store.residuals import StoredResiduals

RESULTS_OF = "results_of"
"""While results.json is out of date, the manifest holds the manifest that made it under this key."""

SEED_FOLDER = "seed-"
"""How the folder of each seed's run is named, inside that of their pooled result."""

RUN_AGAIN = "Repeat the `foreknow run` command that made this run; finished work is reused"
_IMPORT_AGAIN = "Repeat the `foreknow import` command that made this run, and then any `foreknow run` after it"


class Run(Displayed):
    """A run folder, opened for reading. It needs no model.

    Read it with `items()`, `attempts()`, `residuals()`, `results()`, `prompts()` and `manifest`.

    Args:
        path: The folder, which was given to `--out`.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.parts = Parts(self.path / "parts")
        self._kept: dict[str, tuple[Any, Any]] = {}

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def manifest(self) -> Row:
        """The format version, the resolved settings, the model, the library versions and each stage's parts."""
        file = self.path / "manifest.json"
        if file.is_file():
            return self._unless_changed(file, self._read_manifest)
        if self.holds_work:
            raise Damaged(f"{self.path} has lost its manifest.json. {self.repair}.")
        fix = f"Check the path, or start a run with `foreknow run --out {self.path}`"
        if (self.path / "shards").is_dir():
            fix = "Merge its shards with `foreknow merge`"
        elif self.seed_runs():
            fix = "Its seeds are not pooled yet. Repeat the command with --seeds, which resumes them"
        raise ForeknowError(f"{self.path} is not a run: it has no manifest.json. {fix}.")

    def items(self) -> list[Item]:
        """Return the run's items, in the task's order."""
        expected, file = self.manifest["n_items"], self.path / "items.jsonl"
        items = self._unless_changed(file, self._read_items)
        if len(items) != expected:
            raise damaged(file, f"{len(items)} of {expected} items", self.repair)
        return list(items)

    def attempts(self) -> list[Attempt]:
        """Return the attempts, ordered by item and then by sample. They have their outcomes once they are graded."""
        attempts = self.attempt_records()
        if "grade" in self.manifest["stages"]:
            grades = {(row["item_id"], row["sample"]): row for row in self.records("grade")}
            attempts = [row | grades[row["item_id"], row["sample"]] for row in attempts]
        return list(map(as_attempt, attempts))

    def residuals(self, moment: str = "before") -> StoredResiduals:
        """Return the activations as (attempts, layers, width). They stay on disk until they are indexed.

        The array's `layers` lists the model's layers that it holds: all of them, unless `attempt.layers` chose some.

        Args:
            moment: `before` the attempt, or `during`, `after` or `confidence` if the run captured those.
        """
        if moment not in self.manifest["moments"]:
            fix = "Capture them with `foreknow collect`; attempt.capture in the config adds moments"
            if not self.is_collected:
                fix = "An experiment has them when it calls `foreknow.attempt` on a local model"
            raise ForeknowError(f"{self.path} holds no activations from {moment!r} the attempt. {fix}.")
        attempts = self.records("attempt")
        order = self._item_order(attempts)
        fingerprint = self.manifest.get("model", {}).get("fingerprint", "")
        if moment != "confidence":
            return self.parts.residuals("attempt", self.stage("attempt"), moment, order, fingerprint)
        place = {row["item_id"]: index for index, row in enumerate(self.records("confidence"))}
        rows = [place[attempts[index]["item_id"]] for index in order]
        return self.parts.residuals("confidence", self.stage("confidence"), "before", rows, fingerprint)

    def results(self) -> Row:
        """Return the content of results.json."""
        file = self.path / "results.json"
        if not file.is_file():
            fix = f"Run `foreknow probe {self.path}` first" if self.is_collected else RUN_AGAIN
            raise ForeknowError(f"{self.path} has no results yet. {fix}.")
        if (self.path / "manifest.json").is_file():
            with suppress(Damaged):  # It is read to refuse a newer format, and is kept for the next call.
                _ = self.manifest
        results = read_json(file, fix=RUN_AGAIN)
        check_format(results, file)
        if not isinstance(results, dict) or "format_version" not in results:
            raise damaged(file, "it holds no results", RUN_AGAIN)
        return results

    def prompts(self, stage: str | None = None) -> Iterator[Row]:
        """Yield the exact text of each prompt that was sent, as `stage`, `prompt` and, where there is one, `item_id`.

        Args:
            stage: Only this stage's. `foreknow status` lists the stages.
        """
        listed = dict.fromkeys((name, part) for _, name, parts in self.listed() for part in parts)
        names = list(dict.fromkeys(name for name, _ in listed))
        if stage is not None and stage not in names:
            raise ForeknowError(f"{self.path} has no stage {stage!r}. {suggest(stage, names)}")
        unknown = 0
        for name, part in listed:
            if stage not in (None, name) or part.residuals is None or not self.parts.started(name, part):
                continue
            for row in self.parts.read(name, part):
                about = {key: row[key] for key in ("item_id", "sample") if key in row}
                unknown += PROMPTS not in row
                for prompt in unpacked(row.get(PROMPTS, ())):
                    yield {"stage": name} | about | {"prompt": prompt}
        if unknown:
            notice(f"{unknown} rows were stored without their prompts. To see those, run into a new folder.")

    def seed_runs(self) -> list[Run]:
        """List the runs of the single seeds, if `--seeds` made this folder. Otherwise the list is empty."""
        numbers = [folder.name.removeprefix(SEED_FOLDER) for folder in self.path.glob(f"{SEED_FOLDER}*/")]
        seeds = sorted(filter(str.isdecimal, numbers), key=int)
        return [Run(self.path / f"{SEED_FOLDER}{seed}") for seed in seeds]

    # What follows is for foreknow's own packages, and may change between releases.

    @property
    def experiment(self) -> str:
        """The name of the experiment that the folder holds."""
        return self.manifest["identity"]["experiment"]

    @property
    def is_collected(self) -> bool:
        """Whether the run's attempts were collected or imported, so that `foreknow probe` can analyse them."""
        return "style" in self.manifest or "imported" in self.manifest

    @property
    def is_finished(self) -> bool:
        """Whether results.json is there, and comes from the last command that was started."""
        has_results = (self.path / "results.json").is_file()
        return has_results and RESULTS_OF not in self.manifest

    @property
    def holds_work(self) -> bool:
        """Whether the folder holds stored parts, which shows that it is a run even if its manifest is lost."""
        part = f"parts/*/{'[0-9a-f]' * 24}.jsonl"
        has_inner_runs = (self.path / "items.jsonl").is_file() and any(self.path.glob(f"*/{part}"))
        return has_inner_runs or any(self.path.glob(part))

    @property
    def repair(self) -> str:
        """The advice for a user whose run has lost its manifest or its list of items."""
        return _IMPORT_AGAIN if self.parts.keys("imported") else RUN_AGAIN

    def readable_results(self) -> Row | None:
        """Return the results. None if there are none yet, or if they are damaged."""
        if (self.path / "results.json").is_file():
            with suppress(Damaged):
                return self.results()
        return None

    def listed(self) -> Iterator[tuple[str | None, str, list[Part]]]:
        """Yield each stage as (experiment, name, parts). The experiment is None for the run's own stages."""
        manifest = self.manifest
        for owner, stages in ({None: manifest["stages"]} | manifest.get("calls", {})).items():
            for name, parts in stages.items():
                yield owner, name, [Part(**part) for part in parts]

    def stage(self, name: str) -> list[Part]:
        """List the parts of one of the run's own stages, which must be finished."""
        listed = self.manifest["stages"].get(name)
        if listed is None and not self.is_collected:
            raise ForeknowError(
                f"{self.path} holds the experiment {self.experiment!r}, which has no {name} stage. Use a run that "
                "has one, or repeat the command that made this one with other settings."
            )
        parts = [Part(**part) for part in listed or ()]
        if listed is None or not all(self.parts.started(name, part) for part in parts):
            fix = "Run the `foreknow run` or `foreknow collect` command that started it again; it resumes"
            if name == "grade" and self.is_collected:
                fix = f"`foreknow probe {self.path}` grades it"
            elif name == "imported":
                fix = _IMPORT_AGAIN
            raise ForeknowError(f"The {name} stage of {self.path} is not finished. {fix}.")
        return parts

    def records(self, stage: str) -> list[Row]:
        """Return a finished stage's records, in the order of its parts."""
        return self.parts.records(stage, self.stage(stage))

    def in_item_order(self, stage: str) -> list[Row]:
        """Return a finished stage's records, ordered by item and then by sample."""
        rows = self.records(stage)
        return [rows[index] for index in self._item_order(rows)]

    def attempt_records(self) -> list[Row]:
        """Return the stored records behind `attempts()`. Only imported ones include their outcomes."""
        return self.in_item_order("imported" if list(self.manifest["stages"]) == ["imported"] else "attempt")

    def scores(self) -> list[Row]:
        """Read scores.jsonl, which has a row for each graded attempt with every forecast's score."""
        file, fix = self.path / "scores.jsonl", f"`foreknow probe {self.path}` writes it again"
        rows, expected = read_json(file, lines=True, fix=fix), self.results()["n_attempts"]
        if len(rows) != expected:
            raise damaged(file, f"{len(rows)} of {expected} rows", fix)
        return rows

    def _item_order(self, rows: list[Row]) -> list[int]:
        position = {item.id: index for index, item in enumerate(self.items())}
        if stranger := next((row["item_id"] for row in rows if row["item_id"] not in position), None):
            raise damaged(self.path / "items.jsonl", f"it lacks the item {stranger}", self.repair)
        return sorted(range(len(rows)), key=lambda i: (position[rows[i]["item_id"]], rows[i].get("sample")))

    def _unless_changed(self, file: Path, read: Callable[[Path], Any]) -> Any:
        """Return `read(file)`, from a cache if the file has not changed since the last call."""
        try:
            found = file.stat()
        except OSError as error:
            raise damaged(file, error, self.repair) from error
        stamp = (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        if self._kept.get(file.name, (None,))[0] != stamp:
            self._kept[file.name] = stamp, read(file)
        return self._kept[file.name][1]

    def forget(self) -> None:
        """Empty the cache of files that were read. A writer calls this, as timestamps can miss a quick change."""
        self._kept.clear()

    def _read_manifest(self, file: Path) -> Row:
        manifest = read_json(file, fix=self.repair)
        check_format(manifest, self.path)
        if not isinstance(manifest, dict) or not {"format_version", "stages", "identity"} <= set(manifest):
            if self.holds_work:
                raise damaged(file, "it lacks some of its entries", self.repair)
            raise ForeknowError(f"{file} was not written by foreknow. Choose another folder.")
        return migrations.upgraded_manifest(manifest)

    def _read_items(self, file: Path) -> list[Item]:
        try:
            return [Item(**row) for row in read_json(file, lines=True, fix=self.repair)]
        except TypeError as error:
            raise damaged(file, error, self.repair) from error


def as_attempt(record: Row) -> Attempt:
    """Make an `Attempt` from its stored record."""
    return Attempt(**{field.name: record[field.name] for field in fields(Attempt) if field.name in record})
