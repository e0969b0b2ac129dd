"""Putting a result into results.json, with the settings that made it. No figure is ever overwritten."""

import math
from pathlib import Path
from typing import Any

from foreknow.config import Given
from foreknow.files import FORMAT_VERSION
from foreknow.progress import notice
from foreknow.records import Row
from foreknow.runner import registry
from foreknow.runner.experiment import MADE_WITH
from foreknow.runner.study import Study
from foreknow.store.health import products
from foreknow.store.run import RESULTS_OF

_HARDWARE = ("device", "dtype", "backend", "engine")


def save(study: Study[Any], result: Any) -> None:
    experiment, writer = study.job.experiment, study.writer
    earlier = study.run.readable_results()
    own = experiment.to_results(result) if experiment.follows else _heading(study) | experiment.to_results(result)
    experiment.own_part(own)[MADE_WITH] = made_with(study)
    results = _added(study, own, earlier or {}) if experiment.follows else _replacing(study, own, earlier)
    writer.save(results, study.tables, study.files)
    study.ledger.list_calls()
    written = [name for name, content in study.files.items() if content is not None]
    writer.list_files(experiment.name, written + products(study.run))
    if not experiment.follows:
        writer.mark_current()
    study.ledger.tidy()


def made_with(study: Study[Any]) -> Row:
    """The settings that the experiment takes, with what each `auto` became, and the weights' fingerprint."""
    model = study.loaded_model
    described = model.engine.describe() if model else study.run.manifest
    stored = study.run.manifest.get("model", {})
    settings = study.settings.to_json()
    taken = {name: settings[name] for name in study.job.experiment.Settings.model_fields}
    hardware = {name: described.get(name) for name in _HARDWARE}
    weights = {name: stored.get(name) for name in ("revision", "fingerprint")}
    others = {name: fingerprint for name, fingerprint in study.used.items() if not model or name != model.name}
    return Given(taken).overridden(hardware | weights | {"other_models": others or None} | study.resolved).data


def _heading(study: Study[Any]) -> Row:
    name, identity = study.job.experiment.name, study.run.manifest["identity"]
    heading = {"format_version": FORMAT_VERSION} | ({} if name == "main" else {"experiment": name})
    return heading | {"model": identity["model"], "task": identity["task"]}


def _added(study: Study[Any], own: Row, earlier: Row) -> Row:
    """The results with a follow-up's section."""
    name = study.job.experiment.name
    if name in earlier and not same_figures(earlier[name], own[name]):
        study.writer.set_results_aside(keep=True)
    return earlier | own


def _replacing(study: Study[Any], own: Row, earlier: Row | None) -> Row:
    """The run's own results, with the sections of follow-ups that still hold."""
    experiment = study.job.experiment
    names = [follow_up.name for follow_up in registry.follow_ups(experiment.name)]
    if earlier is None:
        study.writer.set_results_aside()  # Whatever is left of results that were damaged.
        done_now = experiment.follow_ups(study.settings)
        if lost := [name for name in names if name in study.run.manifest.get("files", ()) and name not in done_now]:
            notice(f"To have their sections back, repeat the commands for {', '.join(lost)}. Finished work is reused.")
        return own
    later = {name: earlier[name] for name in names if name in earlier}
    if same_figures({name: value for name, value in earlier.items() if name not in (*later, "model")}, own):
        return own | later
    manifest = study.run.manifest
    earlier = {MADE_WITH: manifest.get(RESULTS_OF, manifest)["config"]} | earlier
    standing = bool(later) and experiment.supports_follow_ups(earlier, own)
    study.writer.set_results_aside(keep=standing)
    return own | later if standing else own


def same_figures(earlier: Any, now: Any) -> bool:
    """Whether `now` holds all that `earlier` does, apart from rounding, settings and the folders of models."""
    if isinstance(earlier, dict) and isinstance(now, dict):
        names = [name for name in earlier if name != MADE_WITH]
        return all(name in now and same_figures(earlier[name], now[name]) for name in names)
    if isinstance(earlier, list) and isinstance(now, list | tuple):
        return len(earlier) == len(now) and all(map(same_figures, earlier, now))
    if isinstance(earlier, float) and isinstance(now, float):
        return math.isclose(earlier, now, rel_tol=1e-5, abs_tol=1e-12)
    if isinstance(earlier, str) and isinstance(now, str) and Path(earlier).is_absolute():
        return Path(earlier).name == Path(now).name
    return earlier == now
