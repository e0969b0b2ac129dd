"""The Python interface. The command line calls these and prints what they return."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foreknow.config import Config, load_config
from foreknow.errors import ForeknowError
from foreknow.store import Run

if TYPE_CHECKING:
    from foreknow.experiments.comparison import Source

Settings = str | Path | Mapping[str, Any] | None


def run(config: Settings = None, *, out: str | Path, forecasts: Sequence[Source] = (), **settings: Any) -> Run:
    """The main job: collect, probe, compare, steer and report, into the folder `out`.

    `config` is a preset's name, a YAML file or a mapping, and any other keyword overrides one of its keys.
    `model` may be a `Model`, or a loaded model (with `tokenizer`); `task` may be a list of `Item`s or a
    dataset; `grader` may be a function of an item and an attempt. Each of `forecasts` takes the `Run` and
    returns a `Forecast`.
    """
    from foreknow.experiments import collection, comparison, jobs

    folder = Run(out)
    job = jobs.make_job(folder, config, settings)
    with folder._writing(create=True):
        worker = collection.collect(folder, job)
        comparison.compare(folder, job.config, forecasts)

        from foreknow.experiments import steering

        steering.steer(folder, worker)
        _report(folder)
    return folder


def collect(config: Settings = None, *, out: str | Path, shard: tuple[int, int] | None = None, **settings: Any) -> Run:
    """The model work of `run` alone. `shard=(i, n)` does the i-th of n shares, in a folder under `out`."""
    from foreknow.experiments import collection, jobs, shards

    folder = Run(out)
    job = jobs.make_job(folder, config, settings, shard)
    if shard:
        folder = shards.shard_folder(folder, job)
    with folder._writing(create=True):
        collection.collect(folder, job)
    return folder


def probe(folder: str | Path | Run, *, forecasts: Sequence[Source] = (), **settings: Any) -> Run:
    """Probe a collected run and compare the forecasts, without its model.

    The keywords `grader`, `judge`, `sandbox` and `probe` change those settings; a new grader regrades.
    """
    from foreknow.experiments import comparison, grading

    stored = _open(folder)
    with stored._writing():
        config = grading.regrade(stored, _allow(settings, "grader", "judge", "sandbox", "probe"))
        comparison.compare(stored, config, forecasts)
        _report(stored)
    return stored


def steer(folder: str | Path | Run, **settings: Any) -> Run:
    """Steer a collected run's model. `model`, `device`, `dtype`, `backend` and `steer` may be overridden."""
    from foreknow.experiments import jobs

    stored = _open(folder)
    with stored._writing():
        _analysed(stored)
        worker = jobs.reopen(stored, _allow(settings, *jobs.MODEL_KEYS, "steer"))

        from foreknow.experiments import steering

        steering.steer(stored, worker)
        _report(stored)
    return stored


def _open(folder: str | Path | Run) -> Run:
    return folder if isinstance(folder, Run) else Run(folder)


def _allow(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    if extra := [name for name in settings if name not in names]:
        raise ForeknowError(f"{extra[0]!r} cannot be changed here; only {', '.join(names)} can. Use `run`.")
    return {name: value for name, value in settings.items() if value is not None}


def _analysed(stored: Run) -> Config:
    from foreknow.experiments import comparison, grading

    if not (stored.path / "results.json").exists():
        comparison.compare(stored, grading.regrade(stored, {}))
    return load_config(stored.manifest["config"])


def _report(stored: Run) -> None:
    from foreknow.report.page import write_report

    write_report(stored)
