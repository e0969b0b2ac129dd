"""Finds out how far a run has come, and which of its files are damaged."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from foreknow.errors import Damaged
from foreknow.files import check_format, damaged, read_json
from foreknow.store import migrations
from foreknow.store.run import RUN_AGAIN, Run

_ADAPTERS = "adapters/*/*.safetensors"


class Progress(NamedTuple):
    """How many of a stage's rows are stored."""

    owner: str | None
    """The experiment whose calls these are, or None for one of the run's own stages."""
    stage: str
    done: int
    total: int


class Health(NamedTuple):
    """The state of a run: each stage's progress, and an error for each damaged file."""

    stages: list[Progress]
    damage: list[Damaged]


def examine(run: Run) -> Health:
    """Check a run's progress and its files. It reads every record, and the headers of activations and weights."""
    stages, damage = [], []
    for owner, stage, parts in run.listed():
        done = 0
        for part in parts:
            if not run.parts.started(stage, part):
                continue
            if problem := run.parts.damage(stage, part):
                damage.append(problem)
            else:
                done += part.rows
        stages.append(Progress(owner, stage, done, sum(part.rows for part in parts)))
    for check in _file_checks(run):
        try:
            check()
        except Damaged as problem:
            damage.append(problem)
    for inner in _inner_runs(run):
        try:
            damage += examine(inner).damage
        except Damaged as problem:
            damage.append(problem)
    return Health(stages, list({str(problem): problem for problem in damage}.values()))


def inner_manifests(run: Run) -> list[str]:
    """Name the manifest of each run that lies inside this one."""
    return [f"{inner.path.name}/manifest.json" for inner in _inner_runs(run)]


def _inner_runs(run: Run) -> list[Run]:
    folders = (Run(file.parent) for file in sorted(run.path.glob("*/manifest.json")))
    return [folder for folder in folders if folder.holds_work]


def _file_checks(run: Run) -> Iterator[Callable[[], object]]:
    """Yield a check for each file that is not a part. A check raises `Damaged` if its file is."""
    yield run.items
    if (run.path / "results.json").exists():
        yield run.scores if run.is_collected else run.results
    for name, fix in _expected_files(run).items():
        yield partial(_check_exists, run.path / name, fix)
        if name.endswith(".json"):
            yield partial(_check_json, run.path / name, fix)
    for file in run.path.glob("*section.json"):
        yield partial(_check_json, file, RUN_AGAIN)
    for file in [*run.path.glob(_ADAPTERS), *run.path.glob("parts/training/*.safetensors")]:
        yield partial(_check_weights, file)


def _expected_files(run: Run) -> dict[str, str]:
    """Map each file that later commands read to the way to get it back. Tables and figures are only for people."""
    results, manifest = run.readable_results(), run.manifest
    if results is None:
        return {}
    expected = dict.fromkeys(manifest.get("inner_runs", ()), RUN_AGAIN)
    listed = migrations.written_files(manifest, results)
    for owner in (run.experiment, *results):
        adapters = [name for name in manifest.get("saved", {}).get(owner, ()) if name.startswith("adapters/")]
        files = [name for name in listed.get(owner, ()) if not name.startswith("tables/")]
        expected |= dict.fromkeys([*files, *adapters], _repair(run, owner))
    return expected


def _repair(run: Run, owner: str) -> str:
    if owner != run.experiment:
        return f"Repeat the command that made the section {owner!r}; finished work is reused"
    return "Repeat `foreknow probe` on this folder" if run.is_collected else RUN_AGAIN


def _check_exists(file: Path, fix: str) -> None:
    if not file.exists():
        raise damaged(file, "it is gone", fix)


def _check_json(file: Path, fix: str) -> None:
    if file.exists():
        check_format(read_json(file, fix=fix), file)


def _check_weights(file: Path) -> None:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(file, "numpy"):
            pass
    except (OSError, SafetensorError) as error:
        raise damaged(file, error) from error
