"""The commands, as Python functions. Each imports what it needs, so that a wrong path fails at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foreknow.api.running import completed, run_once
from foreknow.api.running import pool as pool
from foreknow.api.running import run_seeds as run_seeds
from foreknow.errors import ForeknowError
from foreknow.records import Forecast, Item
from foreknow.store import Run

if TYPE_CHECKING:
    import numpy as np

    from foreknow.runner.choosing import Source

Folder = str | Path | Run
OwnForecast = Callable[[Run], Forecast]
_MODEL_KEYS = ("model", "tokenizer", "device", "dtype", "device_map", "backend", "batch_tokens")


def run(config: Source = None, *, out: str | Path, forecasts: Sequence[OwnForecast] = (), **settings: Any) -> Run:
    """Run an experiment, or resume it. The main job collects, probes and steers.

    Args:
        config: A preset's name, a YAML file, a mapping, a Python file that defines an `Experiment`, or that class.
        out: The run folder. For an experiment that `follows` a run, it is that run.
        forecasts: For the main job, functions that take the `Run` and give a `Forecast` of your own.
        settings: Each overrides a key of the config. `model` may be a `Model`, or a loaded model with
            `tokenizer`; `task` a list of `Item`s or a dataset; `grader` a function of an item and an attempt.
    """
    folder = Run(out)
    run_once(config, folder, settings, forecasts)
    return folder


def collect(config: Source = None, *, out: str | Path, shard: tuple[int, int] | None = None, **settings: Any) -> Run:
    """Do only the model work of the main job, or one shard's share of any experiment's.

    Args:
        config, out, settings: As for `run`.
        shard: `(i, n)` does the i-th of n shares, counted from 1, in a folder under `out`, and gives that folder.
    """
    from foreknow.experiments.main.collecting import collect as collect_main
    from foreknow.runner.jobs import make_job
    from foreknow.runner.running import complete, opened

    job = replace(make_job(Run(out), config, settings), shard=shard)
    if job.experiment.follows:
        raise ForeknowError(
            f"The follow-up {job.experiment.name!r} is not collected apart. Use `run`, without --shard."
        )
    is_main = job.experiment.name == "main"
    if not is_main and not shard:
        raise ForeknowError(f"The experiment {job.experiment.name!r} is not collected apart. Use `run`.")
    with opened(job, Run(out)) as study:
        folder = study.run
        (collect_main if is_main else complete)(study)
        study.ledger.tidy()
    return folder


def probe(
    folder: Folder,
    *,
    forecasts: Sequence[OwnForecast] = (),
    label: str | None = None,
    kind: str | None = None,
    table: Any = None,
    estimator: Any = None,
    **settings: Any,
) -> Run:
    """Probe a collected run and compare the forecasts, without its model.

    Args:
        folder: A run of the main job.
        forecasts: As for `run`.
        label: A column of the task or a stored forecast to probe for instead. The result goes under
            `results["labels"][label]`, and the main result stays as it is.
        kind: `binary`, `classes` or `numeric`, if the label's kind is not to be inferred.
        table: A file, DataFrame or list of mappings that has the label, beside the run's questions or ids.
        estimator: A scikit-learn estimator, or its class's name, in place of the linear probe.
            Without a label it probes for the label `success`.
        settings: `grader`, `judge`, `sandbox` and `probe`. The first three grade the attempts again.
    """
    stored = _main_run(folder)
    if label is None and (kind is not None or table is not None):
        raise ForeknowError("A kind or a table belongs to a label. Name the column with --label.")
    if label is not None or estimator is not None:
        from foreknow.api.labels import probe_run

        if forecasts:
            raise ForeknowError("Add your forecasts in a call of their own, and then probe for the label.")
        label = "success" if label is None else label
        return probe_run(stored, label, kind, table, estimator, _allowed(settings, "probe"))
    from foreknow.api.follow_ups import reanalyse

    return reanalyse(stored, _allowed(settings, "grader", "judge", "sandbox", "probe"), forecasts)


def steer(folder: Folder, **settings: Any) -> Run:
    """Test whether the model acts on the success direction.

    Args:
        folder: A run of the main job.
        settings: `steer`, `acting`, `sandbox`, and the model's keywords: `model` (if it has moved, or is loaded),
            `tokenizer`, `device`, `dtype`, `device_map`, `backend` and `batch_tokens`.
    """
    return _follow_up(folder, "steering", _allowed(settings, *_MODEL_KEYS, "steer", "acting", "sandbox"))


def controls(folder: Folder, **settings: Any) -> Run:
    """Find out what a run's probe reads, by comparing it with controls, and add that to the run's report.

    Args:
        folder: A run of the main job.
        settings: `controls`, `grader`, and the model's keywords as for `steer`.
    """
    return _follow_up(folder, "controls", _allowed(settings, *_MODEL_KEYS, "controls", "grader"))


def causal(folder: Folder, **settings: Any) -> Run:
    """Test in depth whether the model uses the success direction, with ablation and patching as well as steering.

    Args:
        folder: A run of the main job.
        settings: `causal`, `acting`, `sandbox`, and the model's keywords as for `steer`.
    """
    return _follow_up(folder, "causal", _allowed(settings, *_MODEL_KEYS, "causal", "acting", "sandbox"))


def profit(folder: Folder, **settings: Any) -> Run:
    """Test whether deciding by the probe earns more on held-out contracts, and add that to the run's report.

    Args:
        folder: A run of the main job.
        settings: `steer`, and the model's keywords as for `steer`.
    """
    return _follow_up(folder, "profit", _allowed(settings, *_MODEL_KEYS, "steer"))


def components(folder: Folder, **settings: Any) -> Run:
    """Find the heads and MLPs that write and read the success direction, and add them to the run's report.

    Args:
        folder: A run of the main job.
        settings: `components`, and the model's keywords as for `steer`.
    """
    return _follow_up(folder, "components", _allowed(settings, *_MODEL_KEYS, "components"))


def tokens(folder: Folder, **settings: Any) -> Run:
    """Read the probe at every token of the question and the reply, and add that to the run's report.

    Args:
        folder: A run of the main job.
        settings: `tokens`, and the model's keywords as for `steer`.
    """
    return _follow_up(folder, "tokens", _allowed(settings, *_MODEL_KEYS, "tokens"))


def transfer(folder: Folder, *others: Folder) -> Run:
    """Test whether a probe that is trained on one task or topic predicts success on another.

    Args:
        folder: A run of the main job, whose report gains the section. Alone, its topics are compared.
        others: More runs of the same model, on other tasks.
    """
    stored, compared = _main_run(folder), list(map(_main_run, others))
    from foreknow.api.follow_ups import follow_up
    from foreknow.experiments.transfer import Transfer

    return follow_up(stored, Transfer(compared), {})


def replay(
    logs: Sequence[str | Path],
    *,
    out: str | Path,
    config: Source = None,
    outcomes: str | Path | None = None,
    instances: str | Path | None = None,
    captures: str | Path | None = None,
    score: str | None = None,
    **settings: Any,
) -> Run:
    """Measure stated confidence and probes at each step of recorded agent runs.

    Args:
        logs: SWE-agent trajectories or Inspect logs, or folders of them. A log that foreknow's own provider
            served is read with its captures, unless `model` is given.
        out, config, settings: As for `run`.
        outcomes: A SWE-bench report, or a table of id and success.
        instances: SWE-bench records, for the issues' own text.
        captures: Where the provider's captures are now.
        score: The Inspect scorer that is the outcome.
    """
    from foreknow.integrations.replaying import replay_experiment
    from foreknow.runner.jobs import make_job
    from foreknow.tasks.importers.trajectories import read_trajectories

    recorded = read_trajectories([logs] if isinstance(logs, str | Path) else logs, outcomes, instances, score)
    experiment, served_by = replay_experiment(recorded, captures, use_captures=settings.get("model") is None)
    overrides = settings | {"experiment": "agent", "task": [trajectory.item for trajectory in recorded]}
    overrides |= {"model": served_by} if served_by else {}
    return completed(make_job(Run(out), config, overrides, experiment), Run(out))


def compare(
    *folders: Folder,
    capability: str | Path | None = None,
    out: str | Path | None = None,
    encoding: str | None = None,
    score: str | None = None,
) -> dict[str, Any]:
    """Set models and tasks side by side, and return what `foreknow compare --json` prints.

    Args:
        folders: Runs of the main job, or of the presets confidence, contracts or agent; or Inspect logs.
        capability: A table of each model's scores. By default its success rate in the run.
        out: Where to write the report, the figures, and the tables as CSV, LaTeX and Markdown.
        encoding: That table's encoding, if it is detected wrongly.
        score: The logs' scorer that is the outcome, where they have several.
    """
    from foreknow.api.comparing import compare_sources

    return compare_sources(folders, replay, capability, _as_path(out), encoding, score).results


def frontier(
    *sources: Folder,
    cost: Mapping[str, float] | None = None,
    encoding: str | None = None,
    out: str | Path | None = None,
    models: Sequence[str] = (),
    score: str | None = None,
) -> dict[str, Any]:
    """Find the best accuracy that some models reach at each cost. Return what `foreknow frontier --json` prints.

    Args:
        sources: Runs, Inspect logs, or tables of outcomes.
        cost: A price per sample, by model.
        encoding: The tables' text encoding, if it is detected wrongly.
        out: Where to write the report, figures and tables too.
        models: The models to use, which in a wide table are columns. By default, all.
        score: The logs' scorer that is the outcome, where they have several.
    """
    from foreknow import aggregate

    return aggregate.frontier(sources, cost or {}, encoding, _as_path(out), models, score).results


def predict(probe: Folder, questions: Sequence[str | Item], **settings: Any) -> np.ndarray:
    """Return each question's chance of success as an array, from a run's saved probe.

    Args:
        probe: A run folder, or its probe.json or abstention.json.
        questions: Texts or `Item`s.
        settings: The model's keywords, as for `steer`.
    """
    from foreknow.forecasts.predicting import Predictor, as_items

    items = as_items(questions)
    return Predictor.load(probe, **_allowed(settings, *_MODEL_KEYS)).score(items)


def _follow_up(folder: Folder, name: str, overrides: Mapping[str, Any]) -> Run:
    stored = _main_run(folder)
    from foreknow.api.follow_ups import follow_up
    from foreknow.runner.registry import built_in

    return follow_up(stored, built_in()[name](), overrides)


def _as_run(folder: Folder) -> Run:
    return folder if isinstance(folder, Run) else Run(folder)


def _as_path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path)


def _main_run(folder: Folder) -> Run:
    stored = _as_run(folder)
    if stored.experiment != "main":
        raise ForeknowError(
            f"{stored.path} holds the experiment {stored.experiment!r}, and this needs a run of the main job. To "
            "change its settings, repeat the command that made it; finished work is reused."
        )
    return stored


def _allowed(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    if extra := [key for key in settings if key.partition(".")[0] not in names]:
        raise ForeknowError(f"{extra[0]!r} cannot be changed here; only {', '.join(names)} can. Use `run`.")
    return {key: value for key, value in settings.items() if value is not None}
