"""The Python interface. The command line calls these and prints what they return."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foreknow.config import Config, load_config
from foreknow.errors import ForeknowError
from foreknow.records import Item
from foreknow.store import Run

if TYPE_CHECKING:
    import numpy as np

    from foreknow.experiments.comparison import Source
    from foreknow.experiments.stages import Worker

Settings = str | Path | Mapping[str, Any] | None


def run(config: Settings = None, *, out: str | Path, forecasts: Sequence[Source] = (), **settings: Any) -> Run:
    """The experiment that the config names, into the folder `out`. The main job collects, probes and steers.

    `config` is a preset's name, a YAML file or a mapping, and any other keyword overrides one of its keys.
    `model` may be a `Model`, or a loaded model (with `tokenizer`); `task` may be a list of `Item`s or a
    dataset; `grader` may be a function of an item and an attempt. Each of `forecasts` takes the `Run` and
    returns a `Forecast`.
    """
    from foreknow.experiments import collection, comparison, jobs

    folder = Run(out)
    job = jobs.make_job(folder, config, settings)
    if forecasts and not job.config.is_main_job:
        raise ForeknowError(f"The experiment {job.config.experiment!r} takes no forecasts of your own. Leave them out.")
    with folder._writing(create=True):
        if job.config.is_main_job:
            worker = collection.collect(folder, job)
            comparison.compare(folder, job.config, forecasts)
            if job.config.experiment == "main":
                from foreknow.experiments import steering

                steering.steer(folder, worker)
        else:
            from foreknow.experiments.catalogue import conduct

            conduct(folder, job)
        _report(folder)
    return folder


def collect(config: Settings = None, *, out: str | Path, shard: tuple[int, int] | None = None, **settings: Any) -> Run:
    """The model work of `run` alone. `shard=(i, n)` does the i-th of n shares, in a folder under `out`."""
    from foreknow.experiments import collection, jobs, shards

    folder = Run(out)
    job = jobs.make_job(folder, config, settings, shard)
    if not job.config.is_main_job:
        raise ForeknowError(
            f"The experiment {job.config.experiment!r} is not collected apart. Use `run`, without --shard."
        )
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
    from foreknow.experiments.steering import steer as experiment

    return _with_model(folder, experiment, settings, "steer", needs_probe=False)


def controls(folder: str | Path | Run, **settings: Any) -> Run:
    """What the probe reads. Takes the model's keywords, as `steer` does, and `controls`."""
    from foreknow.experiments.controls import controls as experiment

    return _with_model(folder, experiment, settings, "controls")


def causal(folder: str | Path | Run, **settings: Any) -> Run:
    """Whether the model uses the direction. Takes the model's keywords, `causal` and `sandbox`."""
    from foreknow.experiments.causal import causal as experiment

    return _with_model(folder, experiment, settings, "causal", "sandbox")


def profit(folder: str | Path | Run, **settings: Any) -> Run:
    """Whether acting on the probe pays. Takes the model's keywords and `steer`."""
    from foreknow.experiments.profit import profit as experiment

    return _with_model(folder, experiment, settings, "steer")


def transfer(folder: str | Path | Run, *others: str | Path | Run) -> Run:
    """Whether the probe carries over between these runs or, given one, between its topics."""
    from foreknow.experiments import transfer as experiment

    stored = _open(folder)
    with stored._writing():
        config = _analysed(stored, needs_probe=True)
        experiment.transfer([stored, *map(_open, others)], config)
        _report(stored)
    return stored


def replay(
    logs: Sequence[str | Path],
    *,
    out: str | Path,
    config: Settings = None,
    outcomes: str | Path | None = None,
    instances: str | Path | None = None,
    captures: str | Path | None = None,
    score: str | None = None,
    **settings: Any,
) -> Run:
    """Confidence and probes by step, along recorded SWE-agent trajectories or the samples of Inspect logs.

    A log that foreknow's own provider served is read with its captures, unless `model` is given.
    """
    from foreknow.experiments import jobs
    from foreknow.experiments.capability import replay as experiment
    from foreknow.tasks.trajectories import read_trajectories

    folder = Run(out)
    recorded = read_trajectories([logs] if isinstance(logs, str | Path) else logs, outcomes, instances, score)
    job = jobs.make_job(folder, config, settings | {"experiment": "agent", "task": [run.item for run in recorded]})
    with folder._writing(create=True):
        experiment.conduct(folder, job, recorded, captures, use_captures=settings.get("model") is None)
        _report(folder)
    return folder


def compare(
    *folders: str | Path | Run, capability: str | Path | None = None, out: str | Path | None = None
) -> dict[str, Any]:
    """Several models in one table. With `out`, the table and its plot are written there too."""
    from foreknow.experiments.capability.models import side_by_side

    return _published(out, *side_by_side([f if isinstance(f, Run) else Run(f) for f in folders], capability))


def frontier(
    *sources: str | Path | Run,
    cost: Mapping[str, float] | None = None,
    encoding: str | None = None,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """The capability frontier of runs, or of tables of outcomes. `cost` gives a model's price per sample."""
    from foreknow.experiments.frontier.analysis import analyse

    return _published(out, *analyse(sources, cost or {}, encoding))


def _published(
    out: str | Path | None, results: dict[str, Any], tables: dict[str, list[dict[str, Any]]]
) -> dict[str, Any]:
    if out is not None:
        from foreknow.report.page import write_page
        from foreknow.store.summaries import write_summary

        write_summary(Path(out), results, tables)
        write_page(Path(out), results)
    return results


def predict(probe: str | Path | Run, questions: Sequence[str | Item], **settings: Any) -> np.ndarray:
    """Each question's chance of success, from a run's saved probe. Takes the model's keywords."""
    from foreknow.experiments import jobs, saved_probe

    if isinstance(questions, str) or not len(questions):
        raise ForeknowError("predict takes a list of one or more questions.")
    items = [q if isinstance(q, Item) else Item(str(n), q) for n, q in enumerate(questions, 1)]
    saved = saved_probe.load(probe.path if isinstance(probe, Run) else probe)
    return saved_probe.predict(saved, items, _allow(settings, *jobs.MODEL_KEYS))


def _with_model(
    folder: str | Path | Run,
    experiment: Callable[[Run, Worker], object],
    settings: Mapping[str, Any],
    *sections: str,
    needs_probe: bool = True,
) -> Run:
    from foreknow.experiments import jobs

    stored = _open(folder)
    with stored._writing():
        _analysed(stored, needs_probe)
        worker = jobs.reopen(stored, _allow(settings, *jobs.MODEL_KEYS, *sections))
        experiment(stored, worker)
        _report(stored)
    return stored


def _open(folder: str | Path | Run) -> Run:
    stored = folder if isinstance(folder, Run) else Run(folder)
    if experiment := stored.manifest["identity"].get("experiment"):
        raise ForeknowError(
            f"{stored.path} holds the experiment {experiment!r}, and this needs a run of the main job. To change "
            "its settings, repeat the command that made it; finished work is reused."
        )
    return stored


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
