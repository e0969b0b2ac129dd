"""Checks that some runs are seeds of one experiment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from foreknow.errors import ForeknowError
from foreknow.records import Row
from foreknow.records.fingerprints import same_model
from foreknow.runner import registry
from foreknow.store import Run
from foreknow.store.run import RUN_AGAIN
from foreknow.store.sameness import MADE_WITH

_MAY_DIFFER = {
    *("seed", "model", "task", "revision", "fingerprint", "other_models", "other_runs"),
    *("device", "device_map", "backend", "engine", "batch_tokens", "part_size", "url", "concurrency"),
    *("server", "answers_by"),
}
"""Settings that change no result, or that are compared in another way."""
_FIX = "Pool runs that differ in their seed alone, and set others side by side with `foreknow compare`."


def check_seeds(runs: Sequence[Run]) -> None:
    """Refuse runs that are unfinished, that repeat a seed, or that differ in anything else."""
    first, by_seed = runs[0], dict[int, Run]()
    for run in runs:
        run.results()
        if not run.is_finished:
            raise ForeknowError(f"{run.path} is not finished. {RUN_AGAIN}.")
        if difference := _difference(first.manifest, run.manifest):
            raise ForeknowError(f"{first.path} and {run.path} differ in {difference}. {_FIX}")
        seed = run.manifest["identity"]["seed"]
        if seed in by_seed:
            raise ForeknowError(f"{by_seed[seed].path} and {run.path} both have the seed {seed}. Leave one out.")
        by_seed[seed] = run


def unlike_follow_ups(results: Sequence[Row], experiment: str) -> list[str]:
    """Name the follow-ups whose settings differ between the seeds."""
    unlike = []
    for name in dict.fromkeys(name for own in results for name in registry.follow_ups_in(own, experiment)):
        first, *others = (own[name].get(MADE_WITH, {}) for own in results if name in own)
        if any(_differing_setting(first, other) for other in others):
            unlike.append(name)
    return unlike


def _difference(first: Row, second: Row) -> str | None:
    for key in ("experiment", "task"):
        ours, theirs = first["identity"][key], second["identity"][key]
        are_given_as_objects = key == "task" and ours.startswith("items ") and theirs.startswith("items ")
        if ours != theirs and not are_given_as_objects:
            return f"their {key} ({ours!r} and {theirs!r})"
    ours, theirs = first["model"], second["model"]
    fingerprints = ours.get("fingerprint"), theirs.get("fingerprint")
    if not (same_model(*fingerprints) if all(fingerprints) else ours["name"] == theirs["name"]):
        return f"their model ({ours['name']} and {theirs['name']})"
    setting = _differing_setting(first["config"], second["config"])
    return setting and f"the setting {setting}"


def _differing_setting(first: Any, second: Any, name: str = "") -> str | None:
    """Name the first setting that differs. One that only a later release has is passed over."""
    if isinstance(first, dict) and isinstance(second, dict):
        if name == "prompts" and set(first) != set(second):
            return name
        for key in sorted(first.keys() & second.keys() - _MAY_DIFFER):
            if found := _differing_setting(first[key], second[key], f"{name}.{key}" if name else key):
                return found
        return None
    if isinstance(first, str) and isinstance(second, str) and Path(first).is_absolute():
        first, second = Path(first).name, Path(second).name
    return None if first == second else name
