"""How far a run has come, and which of its files are damaged."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from foreknow.errors import Damaged
from foreknow.files import check_format, damaged, read_json
from foreknow.store.run import RUN_AGAIN, Run

_ADAPTERS = "adapters/*/*.safetensors"
_WRITTEN_BY = {
    "scores.jsonl": "Repeat `foreknow probe` on this folder",
    "probe.json": "Repeat `foreknow probe` on this folder",
    "abstention.json": "Repeat `foreknow controls` on this folder",
    "direction.json": RUN_AGAIN,
    "section.json": RUN_AGAIN,
}


class Progress(NamedTuple):
    owner: str | None
    """The experiment whose calls these are, or None for one of the run's own stages."""
    stage: str
    done: int
    total: int


class Health(NamedTuple):
    stages: list[Progress]
    damage: list[Damaged]


def examine(run: Run) -> Health:
    """Read every listed record, and check the length of every file of activations or weights."""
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


def products(run: Run) -> list[str]:
    """The files that stand for the run's adapters and for the runs inside it."""
    files = [*run.path.glob(_ADAPTERS), *(inner.path / "manifest.json" for inner in _inner_runs(run))]
    return sorted(file.relative_to(run.path).as_posix() for file in files)


def _inner_runs(run: Run) -> list[Run]:
    folders = (Run(file.parent) for file in sorted(run.path.glob("*/manifest.json")))
    return [folder for folder in folders if folder.holds_work]


def _file_checks(run: Run) -> Iterator[Callable[[], object]]:
    yield run.items
    if (run.path / "results.json").exists():
        yield run.scores if run.experiment == "main" else run.results
    for name in _expected_files(run):
        yield partial(_check_exists, run.path / name, _WRITTEN_BY.get(name, RUN_AGAIN))
    for name, fix in _WRITTEN_BY.items():
        if (file := run.path / name).exists() and file.suffix == ".json":
            yield partial(_check_json, file, fix)
    for file in [*run.path.glob(_ADAPTERS), *run.path.glob("parts/training/*.safetensors")]:
        yield partial(_check_weights, file)


def _expected_files(run: Run) -> list[str]:
    """Those that were written with the sections which results.json holds now."""
    results, listed = run.readable_results(), run.manifest.get("files", {})
    if results is None:
        return []
    # The first release listed none, so these two are inferred.
    names = []
    if run.experiment == "main" and results.get("sweep") and "imported" not in run.manifest:
        names.append("probe.json")
    if "layer" in results.get("steering", {}):
        names.append("direction.json")
    for owner in (run.experiment, *results):
        names += listed.get(owner, [])
    return names


def _check_exists(file: Path, fix: str) -> None:
    if not file.exists():
        raise damaged(file, "it is gone", fix)


def _check_json(file: Path, fix: str) -> None:
    check_format(read_json(file, fix=fix), file)


def _check_weights(file: Path) -> None:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(file, "numpy"):
            pass
    except (OSError, SafetensorError) as error:
        raise damaged(file, error) from error
