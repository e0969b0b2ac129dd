"""Turns what the user passed into a `Job`: it resolves names, takes in model objects and reads the items."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from foreknow.activations import Model
from foreknow.config import Settings
from foreknow.config.shared import shared_values, taken_names
from foreknow.config.sources import NULL
from foreknow.errors import ForeknowError
from foreknow.files import content_key
from foreknow.progress import notice
from foreknow.records import Forecast, Item, Row
from foreknow.runner import registry
from foreknow.runner.adapter_notes import AdapterNotes
from foreknow.runner.choosing import Source, choose, stored_settings
from foreknow.runner.experiment import Experiment, Task
from foreknow.runner.models import adopt_model
from foreknow.store import Run
from foreknow.store.writer import readable_manifest
from foreknow.tasks import read_items
from foreknow.tasks.graders import CALLABLE, Grader
from foreknow.tasks.items import BUILT_IN
from foreknow.tasks.reading.files import split_part

_OF_THE_RUN = ("task", "limit", "seed", "question", "answer", "passage", "ignore", "encoding")
"""The settings that chose a run's items, which a follow-up cannot change."""


@dataclass(frozen=True)
class Job:
    """Everything that a command needs to run one experiment.

    Attributes:
        experiment, settings, items: What to run, how, and on what.
        model, grader: Set only if the user passed an object in place of a name.
        imported: The run whose imported attempts serve as the task, if any.
        shard: `(i, n)` to do only share i of n of the model work, counted from 1.
        forecasts: The user's own forecasts, each a function of the run.
    """

    experiment: Experiment
    settings: Settings
    items: Sequence[Item]
    model: Model | None = None
    grader: Grader | None = None
    imported: Run | None = None
    shard: tuple[int, int] | None = None
    forecasts: Sequence[Callable[[Run], Forecast]] = ()

    @property
    def identity(self) -> Row:
        """The settings that tell one run from another. A task file counts by its name alone, so that it can move."""
        settings = self.settings
        task = Path(settings.task).name if Path(settings.task).is_absolute() else settings.task
        identity = {"model": settings.model, "task": task, "limit": settings.limit, "seed": settings.seed}
        return {"experiment": self.experiment.name} | identity


def make_job(out: Run, source: Source, overrides: Mapping[str, Any], variant: Experiment | None = None) -> Job:
    """Make the job of a command that starts, resumes or follows a run in `out`.

    Args:
        out: The run's folder.
        source: A preset, a config, a Python file or a class.
        overrides: Settings, among which the model, the task and the grader may be objects.
        variant: An instance to run in place of the experiment that `source` names.
    """
    overrides, model, grader = _without_objects(overrides)
    task_is_named = isinstance(overrides.get("task", ""), str) or overrides["task"] is NULL
    given = None if task_is_named else overrides.pop("task")  # Items, a table or a dataset.
    kind, settings = choose(source, overrides)
    if kind.follows:
        return replace(_following(out, kind, settings, given), model=model, grader=grader)
    imported = None if given is not None else _imported(settings, out)
    with registry.mistakes_in(registry.source_file(kind)):
        experiment = variant or kind()
        task = _imported_task(settings, imported, out) if imported else _task(experiment, settings, given)
    if imported and experiment.name != imported.experiment:
        raise ForeknowError(f"The experiment {experiment.name!r} makes its own attempts. Give a task file for --task.")
    name = _model_for_imported(settings, imported) if imported else settings.model
    resolved = {"task": task.name, "model": name if settings.endpoint.url else absolute(name)}
    return Job(experiment, settings.model_copy(update=resolved), task.items, model, grader, imported)


def stored_job(run: Run, experiment: Experiment, overrides: Mapping[str, Any]) -> Job:
    """Make the job of a later command on a run, under the run's own settings and some overrides."""
    overrides, model, grader = _without_objects(overrides)
    not_shared = {*run.manifest.get("own_settings", ()), *taken_names(experiment.Settings)}
    if experiment.follows:  # The run's server may be gone, and a run from elsewhere must not say where a key is sent.
        not_shared.add("server")
    config = {name: value for name, value in run.manifest["config"].items() if name not in not_shared}
    settings = stored_settings(type(experiment), config, overrides)
    return Job(experiment, settings, run.items(), model, grader)


def _following(run: Run, kind: type[Experiment], settings: Settings, task: Any) -> Job:
    """Make the job of a user's follow-up. It takes the run's shared settings, except where others were given."""
    if not (run.path / "manifest.json").exists():
        raise ForeknowError(
            f"{kind.name} follows a finished run of {kind.follows!r}, and {run.path} holds none. Give one for --out."
        )
    if run.experiment != kind.follows:
        raise ForeknowError(
            f"{kind.name} follows runs of {kind.follows!r}, and {run.path} holds the experiment {run.experiment!r}. "
            f"Give another run, or set follows = {run.experiment!r} in {kind.__name__}."
        )
    overrides = settings.model_dump(mode="json", exclude_unset=True)
    for name in _OF_THE_RUN:
        if name in taken_names(kind.Settings):
            continue
        differs = name in overrides and overrides.pop(name) != run.manifest["config"].get(name)
        if differs or (name == "task" and task is not None):
            raise ForeknowError(f"A follow-up has the {name} of its run. Leave out that setting.")
    with registry.mistakes_in(registry.source_file(kind)):
        experiment = kind()
    return stored_job(run, experiment, overrides)


def absolute(name: str) -> str:
    """Make a name absolute if it is a path, so that a later command finds it from any working directory."""
    file = split_part(name)[0]
    path = Path(file).expanduser()
    return str(path.resolve()) + name[len(file) :] if name != BUILT_IN and path.exists() else name


def _without_objects(given: Mapping[str, Any]) -> tuple[dict[str, Any], Model | None, Grader | None]:
    """Return the overrides as plain values, with the model and the grader if those were given as objects."""
    overrides = {name: str(value) if isinstance(value, Path) else value for name, value in given.items()}
    overrides = {name: value for name, value in overrides.items() if value is not None}
    model = adopt_model(overrides)
    given_grader: Any = overrides.get("grader")
    grader = given_grader if callable(given_grader) else None
    return overrides | ({"grader": CALLABLE} if grader else {}), model, grader


def _task(experiment: Experiment, settings: Settings, given: Any) -> Task:
    """Read the items from the first source there is: the experiment's rules, an object, its items or the task."""
    if task := experiment.task(settings, given):
        return task
    read = partial(_read_untaught, settings=settings, need_answers=registry.is_built_in(type(experiment)))
    if given is not None:
        items = read(given)
        return Task(f"items {content_key([item.question for item in items])[:8]}", items)
    own = experiment.items(settings)
    if own is None:
        return Task(absolute(settings.task), read(settings.task))
    return Task("its own items" if settings.task == BUILT_IN else absolute(settings.task), read(own))


def _read_untaught(task: Any, settings: Settings, need_answers: bool) -> list[Item]:
    """Read a task. If the model is an adapter that lists the items it was trained on, leave those out."""
    if notes := AdapterNotes.read(settings):
        task = notes.untaught(_read(task, settings.model_copy(update={"limit": None}), need_answers))
    return _read(task, settings, need_answers)


def _read(task: Any, settings: Settings, need_answers: bool = True) -> list[Item]:
    options = shared_values(settings, "question", "answer", "passage", "ignore", "encoding", "limit", "seed")
    items = read_items(task, need_answers=need_answers, **options)
    if settings.limit and settings.limit > len(items):
        notice(f"The task has {len(items)} items, fewer than the limit of {settings.limit}.")
    return items


def _imported(settings: Settings, out: Run) -> Run | None:
    """Return the run whose imported attempts are the task: the folder given as the task, or else `out` itself."""
    run = Run(settings.task) if "task" in settings.model_fields_set else out
    if not run.path.is_dir():
        return None
    was_imported = run.parts.keys("imported") or "imported" in (readable_manifest(run) or {})
    return run if was_imported and "imported" in run.manifest else None


def _imported_task(settings: Settings, imported: Run, out: Run) -> Task:
    if settings.limit and imported.path.resolve() == out.path.resolve():
        raise ForeknowError(f"--limit would drop imported items. Use --task {out.path} with another folder for --out.")
    return Task(imported.manifest["identity"]["task"], _read(imported.items(), settings))


def _model_for_imported(settings: Settings, imported: Run) -> str:
    manifest = imported.manifest
    model = settings.model if "model" in settings.model_fields_set else manifest["identity"].get("model")
    if model is None:
        raise ForeknowError(
            f"The attempts in {imported.path} were made by {manifest['imported']['model']}. Name the model "
            "whose activations you want with --model."
        )
    return model
