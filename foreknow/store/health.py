"""How far a run has come, and which of its files are damaged."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from foreknow.errors import Damaged
from foreknow.files import check_format, damaged, read_json
from foreknow.store.run import RUN_AGAIN, Run

_WRITTEN_BY = {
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
    return Health(stages, list({str(problem): problem for problem in damage}.values()))


def _file_checks(run: Run) -> Iterator[Callable[[], object]]:
    yield run.items
    if (run.path / "results.json").exists():
        yield run.scores if run.experiment == "main" else run.results
    expected = _expected_files(run)
    for name, fix in _WRITTEN_BY.items():
        if (file := run.path / name).exists() or name in expected:
            yield partial(_check_json, file, fix)
    for file in [*run.path.glob("adapters/*/*.safetensors"), *run.path.glob("parts/training/*.safetensors")]:
        yield partial(_check_weights, file)


def _expected_files(run: Run) -> list[str]:
    """Those that were written with the sections which results.json holds now."""
    sections = {run.experiment, *results} if (results := run.readable_results()) else set()
    return [name for owner, names in run.manifest.get("files", {}).items() if owner in sections for name in names]


def _check_json(file: Path, fix: str) -> None:
    check_format(read_json(file, fix=fix), file)


def _check_weights(file: Path) -> None:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(file, "numpy"):
            pass
    except (OSError, SafetensorError) as error:
        raise damaged(file, error) from error
