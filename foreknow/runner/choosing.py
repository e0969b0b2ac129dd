"""Finds the experiment that a preset, a config, a Python file or a class names, and checks its settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import create_model

from foreknow.config import Given, Settings
from foreknow.config.sources import presets
from foreknow.errors import ForeknowError, suggest
from foreknow.progress import notice
from foreknow.runner import registry
from foreknow.runner.adapter_notes import with_adapter_prompts
from foreknow.runner.experiment import Experiment

Source = str | Path | Mapping[str, Any] | type[Experiment] | None


def choose(source: Source, overrides: Mapping[str, Any]) -> tuple[type[Experiment], Settings]:
    """Return the experiment that will do the work, and its checked settings.

    Args:
        source: A preset's name, a config file or mapping, a Python file, a class, or None for the main job.
        overrides: Settings that take the place of the source's own, by dotted key.
    """
    if isinstance(source, type):
        named = registry.checked(source)
        given = Given({"experiment": named.name}).overridden(overrides)
    else:
        given = _given(source).overridden(overrides)
        reference = str(given.data.get("experiment", Settings.model_fields["experiment"].default))
        named = registry.find(given.beside.get(reference, reference) if reference.endswith(".py") else reference)
    settings = given.checked(settings_class(named))
    name = named().done_by(settings)
    experiment = named if name == named.name else registry.built_in()[name]
    if experiment is not named:
        settings = given.checked(settings_class(experiment))
    if settings.endpoint.url and experiment.needs - {"generation"}:
        hosted = [name for name, own in registry.built_in().items() if own.needs == {"generation"}]
        raise ForeknowError(
            f"In {given.where}: an endpoint gives no activations. Use it with the presets {', '.join(sorted(hosted))}."
        )
    _point_out_unread(experiment, settings)
    for name, unknown in settings.unknown_placeholders().items():
        notice(f"The prompt {name} holds {', '.join(unknown)}, which foreknow does not fill in. Check the spelling.")
    return experiment, with_adapter_prompts(settings.with_prompts_for_thinking())


def first_seed(source: Source, overrides: Mapping[str, Any]) -> int:
    """Return the seed that a config and its overrides give, without checking their other settings."""
    seed = overrides.get("seed")
    if seed is None and isinstance(source, type):
        seed = registry.checked(source).Settings.model_fields["seed"].default
    elif seed is None:
        seed = _given(source).data.get("seed", 0)  # type: ignore[arg-type]
    return Given({"seed": seed}).checked(Settings).seed


def stored_settings(experiment: type[Experiment], config: Mapping[str, Any], overrides: Mapping[str, Any]) -> Any:
    """Rebuild a run's settings from its stored `config`, for a later command on that run.

    The sandbox is always on unless `overrides` switches it off, because a stored file may come from anyone.
    """
    if not registry.is_built_in(experiment):
        config = {name: value for name, value in config.items() if name in Settings.model_fields}
    given = Given(dict(config)).overridden({"sandbox.unsafe_off": False}).overridden(overrides)
    return given.checked(settings_class(experiment))


def settings_class(experiment: type[Experiment]) -> type[Settings]:
    """Return the class that checks a config for this experiment.

    A built-in experiment also accepts the keys of the other built-in ones, so that one config can serve them all.
    """
    if not registry.is_built_in(experiment):
        return experiment.Settings
    others: dict[str, Any] = {}
    for other in registry.built_in().values():
        for name, field in other.Settings.model_fields.items():
            if name not in experiment.Settings.model_fields:
                others.setdefault(name, (field.annotation, field))
    return create_model("Settings", __base__=experiment.Settings, **others)


def _given(source: str | Path | Mapping[str, Any] | None) -> Given:
    """Read the settings that a mapping, a file, a preset or an experiment's name stands for."""
    if not isinstance(source, str | Path):
        return Given(dict(source or {}))
    name = str(source)
    if name.endswith(".py"):
        return Given({"experiment": name})
    if Path(name).is_file():
        return Given.from_file(Path(name), name)
    if name in presets():
        return Given.from_file(presets()[name], name)
    if name in registry.runnable():
        return Given({"experiment": name})
    known = [*presets(), *registry.installed(), *([f"{name}.py"] if Path(f"{name}.py").is_file() else [])]
    raise ForeknowError(f"{name!r} is neither a config file nor a preset. {suggest(name, known)}")


def _point_out_unread(experiment: type[Experiment], settings: Settings) -> None:
    """Tell the user of each changed setting that neither the experiment nor its follow-ups will read."""
    readers = [experiment, *registry.follow_ups(experiment.name)]
    for name, field in type(settings).model_fields.items():
        read = any(name in reader.Settings.model_fields for reader in readers)
        if not read and getattr(settings, name) != field.get_default(call_default_factory=True):
            notice(f"The experiment {experiment.name} does not read the setting {name}.")
