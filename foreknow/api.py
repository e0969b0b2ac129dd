"""The Python interface. The command line calls these and prints what they return."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foreknow.config import Config, load_config
from foreknow.errors import ForeknowError
from foreknow.records import Item
from foreknow.store import Run

if TYPE_CHECKING:
    import numpy as np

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
    return _with_model(folder, "steer", settings, "steer")


def controls(folder: str | Path | Run, **settings: Any) -> Run:
    """What the probe reads. Takes the model's keywords, as `steer` does, and `controls`."""
    return _with_model(folder, "controls", settings, "controls")


def causal(folder: str | Path | Run, **settings: Any) -> Run:
    """Whether the model uses the direction. Takes the model's keywords, `causal` and `sandbox`."""
    return _with_model(folder, "causal", settings, "causal", "sandbox")


def profit(folder: str | Path | Run, **settings: Any) -> Run:
    """Whether acting on the probe pays. Takes the model's keywords and `steer`."""
    return _with_model(folder, "profit", settings, "steer")


def transfer(folder: str | Path | Run, *others: str | Path | Run) -> Run:
    """Whether the probe carries over between these runs or, given one, between its topics."""
    from foreknow.experiments import transfer as experiment

    stored = _open(folder)
    with stored._writing():
        config = _analysed(stored, needs_probe=True)
        experiment.transfer([stored, *map(_open, others)], config)
        _report(stored)
    return stored


def predict(probe: str | Path | Run, questions: Sequence[str | Item], **settings: Any) -> np.ndarray:
    """Each question's chance of success, from a run's saved probe. Takes the model's keywords."""
    from foreknow.experiments import jobs, saved_probe

    if isinstance(questions, str) or not len(questions):
        raise ForeknowError("predict takes a list of one or more questions.")
    items = [q if isinstance(q, Item) else Item(str(n), q) for n, q in enumerate(questions, 1)]
    saved = saved_probe.load(probe.path if isinstance(probe, Run) else probe)
    return saved_probe.predict(saved, items, _allow(settings, *jobs.MODEL_KEYS))


def _with_model(folder: str | Path | Run, name: str, settings: Mapping[str, Any], *sections: str) -> Run:
    from foreknow.experiments import jobs

    stored = _open(folder)
    with stored._writing():
        _analysed(stored, needs_probe=name != "steer")
        worker = jobs.reopen(stored, _allow(settings, *jobs.MODEL_KEYS, *sections))
        module = import_module(f"foreknow.experiments.{'steering' if name == 'steer' else name}")
        getattr(module, name)(stored, worker)
        _report(stored)
    return stored


def _open(folder: str | Path | Run) -> Run:
    return folder if isinstance(folder, Run) else Run(folder)


def _allow(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    if extra := [name for name in settings if name not in names]:
        raise ForeknowError(f"{extra[0]!r} cannot be changed here; only {', '.join(names)} can. Use `run`.")
    return {name: value for name, value in settings.items() if value is not None}


def _analysed(stored: Run, needs_probe: bool) -> Config:
    from foreknow.experiments import comparison, grading

    if not (stored.path / "results.json").exists():
        comparison.compare(stored, grading.regrade(stored, {}))
    if needs_probe and (results := stored.results())["sweep"] is None:
        raise ForeknowError(f"{stored.path} has no probe, as there are {results['reason']}. Run it on more items.")
    return load_config(stored.manifest["config"])


def _report(stored: Run) -> None:
    from foreknow.report.page import write_report

    write_report(stored)
