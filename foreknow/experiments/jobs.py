"""From what the user passed to a job: names are resolved, objects adopted and items read."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foreknow.config import Config, load_config
from foreknow.errors import ForeknowError
from foreknow.experiments.collection import Job
from foreknow.experiments.grading import CALLABLE
from foreknow.experiments.stages import Worker, open_model
from foreknow.progress import notice
from foreknow.store import Run
from foreknow.store.files import content_key
from foreknow.tasks import read_items
from foreknow.tasks.files import split_part
from foreknow.tasks.items import BUILT_IN

if TYPE_CHECKING:
    from foreknow.activations import Model

MODEL_KEYS = ("model", "tokenizer", "device", "dtype", "device_map", "backend", "batch_tokens")


def _adopt_model(settings: dict[str, Any]) -> Model | None:
    """Replace a model object in the settings by its name."""
    source, tokenizer = settings.get("model"), settings.pop("tokenizer", None)
    if isinstance(source, Path):
        source = settings["model"] = str(source)
    if source is None or (isinstance(source, str) and tokenizer is None):
        return None
    from foreknow.activations import Model

    options = {key: settings[key] for key in ("device", "dtype", "device_map", "backend") if settings.get(key)}
    model = source if isinstance(source, Model) else Model(source, tokenizer, **options)
    settings["model"] = model.name
    return model


def absolute(name: str) -> str:
    """So that a later command finds a file or folder from any working directory."""
    path = Path(split_part(name)[0]).expanduser()
    return str(path.resolve()) + name[len(split_part(name)[0]) :] if name != BUILT_IN and path.exists() else name


def _imported(folder: str | Path) -> Run | None:
    run = Run(folder)
    return run if (run.path / "manifest.json").is_file() and "imported" in run.manifest else None


def make_job(out: Run, source: Any, settings: Mapping[str, Any], shard: tuple[int, int] | None = None) -> Job:
    settings = {name: value for name, value in settings.items() if value is not None}
    model = _adopt_model(settings)
    grader = settings["grader"] if callable(settings.get("grader")) else None
    given = None if isinstance(settings.get("task", ""), str | Path) else settings.pop("task")
    settings |= {"grader": CALLABLE} if grader else {}
    settings |= {"task": str(settings["task"])} if "task" in settings else {}
    config = load_config(source, **settings)
    named = config.model_fields_set
    imported = None if given is not None else _imported(config.task if "task" in named else out.path)
    options = config.model_dump(include={"question", "answer", "encoding", "limit", "seed"})
    if imported:
        config = _for_imported(config, imported, out)
        items = read_items(imported.items(), **options)
    else:
        items = read_items(config.task if given is None else given, **options)
        task = absolute(config.task)
        if given is not None:
            task = f"items {content_key([item.question for item in items])[:8]}"
        config = config.model_copy(update={"task": task})
    if config.limit and config.limit > len(items) and config.experiment != "agent":
        notice(f"The task has {len(items)} items, fewer than the limit of {config.limit}.")
    if imported and not config.is_main_job:
        raise ForeknowError(
            f"The experiment {config.experiment!r} makes its own attempts. Give a task file for --task."
        )
    name = config.model if config.endpoint.url else absolute(config.model)
    return Job(config.model_copy(update={"model": name}), items, model, grader, imported, shard)


def _for_imported(config: Config, imported: Run, out: Run) -> Config:
    manifest = imported.manifest
    if config.limit and imported.path.resolve() == out.path.resolve():
        raise ForeknowError(f"--limit would drop imported items. Use --task {out.path} with another folder for --out.")
    model = config.model if "model" in config.model_fields_set else manifest["identity"].get("model")
    if model is None:
        raise ForeknowError(
            f"The attempts in {imported.path} were made by {manifest['imported']['model']}. Name the model "
            "whose activations you want with --model."
        )
    return config.model_copy(update={"model": model, "task": manifest["identity"]["task"]})


def reopen(run: Run, settings: Mapping[str, Any]) -> Worker:
    manifest = run.manifest
    stored = load_config(manifest["config"], sandbox={"unsafe_off": False})
    return same_model(stored, settings, manifest["model"]["fingerprint"], f"{run.path} was collected with")


def same_model(stored: Config, settings: Mapping[str, Any], fingerprint: str, origin: str) -> Worker:
    """The model that something was made with, or a refusal: a direction means nothing in another."""
    settings = dict(settings)
    model = _adopt_model(settings)
    config = load_config(stored, **settings)
    worker = Worker(model or open_model(config), config)
    if worker.hashes.fingerprint != fingerprint:
        raise ForeknowError(
            f"The weights of {config.model} are not those that {origin} ({stored.model}). "
            "Give that model with --model, or start a new run."
        )
    return worker
