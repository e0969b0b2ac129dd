"""Writes a result into results.json, with the settings that made it. Replaced figures are kept in `earlier/`."""

from pathlib import PurePosixPath
from typing import Any

from foreknow.config import Given
from foreknow.errors import ForeknowError
from foreknow.files import FORMAT_VERSION, as_json, as_jsonl
from foreknow.progress import notice
from foreknow.records import Row
from foreknow.runner import registry
from foreknow.runner.experiment import Experiment
from foreknow.runner.study import Study
from foreknow.store import migrations
from foreknow.store.health import inner_manifests
from foreknow.store.run import RESULTS_OF
from foreknow.store.sameness import MADE_WITH, same_figures
from foreknow.store.tables import as_csv

PROMPT_FAILED = "prompt_failed"
"""The key at the top level of results.json that says why the task's prompt did not work, if it did not."""

_HARDWARE = ("device", "dtype", "backend", "engine", "answers_by")


def save(study: Study[Any], result: Any) -> None:
    """Write the result, with its tables and files, in place of the experiment's earlier outputs."""
    experiment, earlier = study.job.experiment, study.run.readable_results()
    own = experiment.to_results(result)
    if not experiment.follows:
        own = _heading(study) | own
    experiment.own_part(own)[MADE_WITH] = made_with(study)
    _check_json(own)
    if inner := inner_manifests(study.run):
        study.writer.update(inner_runs=inner)
    study.ledger.list_calls()
    if experiment.follows:
        _add_section(study, own, earlier or {})
    elif earlier is None:
        _save_first(study, own)
    else:
        _save_again(study, own, earlier)
    study.ledger.tidy()


def made_with(study: Study[Any]) -> Row:
    """Return the settings that made a result: each `auto` as it was resolved, and the model's fingerprint."""
    model = study.loaded_model
    described = model.engine.describe() if model else study.run.manifest
    stored = study.run.manifest.get("model", {})
    settings = study.settings.to_json()
    taken = {name: settings[name] for name in study.job.experiment.Settings.model_fields}
    hardware = {name: described.get(name) for name in _HARDWARE}
    weights = {name: stored.get(name) for name in ("revision", "fingerprint")}
    others = {name: fingerprint for name, fingerprint in study.used.items() if not model or name != model.name}
    return Given(taken).overridden(hardware | weights | {"other_models": others or None} | study.resolved).data


def file_prefix(experiment: Experiment) -> str:
    """Return the prefix of an experiment's file names. It keeps a user's follow-up off the run's own files."""
    return f"{experiment.name}-" if experiment.follows and not registry.is_built_in(type(experiment)) else ""


def _heading(study: Study[Any]) -> Row:
    identity = study.run.manifest["identity"]
    heading = {"format_version": FORMAT_VERSION} | {name: identity[name] for name in ("experiment", "model", "task")}
    return heading | ({PROMPT_FAILED: study.prompt_failed} if study.prompt_failed else {})


def _check_json(results: Row) -> None:
    try:
        as_json(results)
    except (TypeError, ValueError) as error:
        raise ForeknowError(
            f"The result cannot be written as JSON ({error}). Give None for a missing number, and keep to "
            "numbers, text, lists and dicts."
        ) from error


def _files(study: Study[Any]) -> dict[str, bytes]:
    """Encode the tables and files that go with the result, by their paths in the folder."""
    prefix, files = file_prefix(study.job.experiment), {}
    for name, content in study.files.items():
        if content is not None:
            files[f"{prefix}{name}"] = as_jsonl(content) if PurePosixPath(name).suffix == ".jsonl" else as_json(content)
    for name, rows in study.tables.items():
        if rows:
            files[f"tables/{prefix}{name}.csv"] = as_csv(rows)
    return files


def _add_section(study: Study[Any], own: Row, earlier: Row) -> None:
    """Add a follow-up's section to the earlier results, in place of any that it had there."""
    name = study.job.experiment.name
    changed = name in earlier and not same_figures(earlier[name], own[name])
    study.writer.outputs.replace(_files(study), earlier | own, changed)


def _save_first(study: Study[Any], own: Row) -> None:
    """Save into a folder that has no results, or only what is left of damaged ones."""
    experiment, outputs = study.job.experiment, study.writer.outputs
    left_over = [name for name in outputs.listing()["files"] if name != experiment.name]
    if lost := [name for name in left_over if name not in experiment.follow_ups(study.settings)]:
        notice(f"To have their sections back, repeat the commands for {', '.join(lost)}. Finished work is reused.")
    outputs.replace(_files(study), own, changed=(study.run.path / "results.json").exists(), dropped=left_over)


def _save_again(study: Study[Any], own: Row, earlier: Row) -> None:
    """Replace the run's own results, and keep the sections of follow-ups if they still hold."""
    experiment, manifest = study.job.experiment, study.run.manifest
    made_under = manifest.get(RESULTS_OF, manifest)
    follow_ups = {name: earlier[name] for name in registry.follow_ups_in(earlier, experiment.name)}
    figures = {name: value for name, value in earlier.items() if name not in (*follow_ups, "model")}
    changed = not same_figures(figures, own)
    if changed:
        settings = migrations.upgraded_settings(earlier.get(MADE_WITH) or migrations.settings_of(made_under))
        standing = bool(follow_ups) and experiment.supports_follow_ups(earlier | {MADE_WITH: settings}, own)
    else:
        # A collected run's figures include a hash of its attempts, so equal figures mean equal attempts.
        # Any other experiment could give the same figures from other attempts, so its stages are compared.
        standing = study.run.is_collected or made_under["stages"] == manifest["stages"]
    if standing:
        study.writer.outputs.replace(_files(study), own | follow_ups, changed)
    else:
        study.writer.outputs.replace(_files(study), own, changed, dropped=list(follow_ups))
