"""Reads what earlier releases stored. No other module knows their layouts.

Each function gives today's layout in memory, and changes nothing on disk.
"""

from collections.abc import Iterable
from pathlib import PurePosixPath

from foreknow.records import Row

_UNNAMED_EXPERIMENT = "main"
"""The experiment of a run that names none. An imported run names none either."""

_FOLLOW_UP_OUTPUTS = {
    "steering": ("steering", "dose_response"),
    "causal": ("causal", "chain"),
    "controls": ("controls", "added_value", "sites", "learning_", "risk_coverage", "abstention"),
    "transfer": ("transfer", "cosines"),
    "profit": ("profit",),
}
"""The prefixes of each follow-up's tables and figures, for manifests that do not list those files."""


def upgraded_manifest(manifest: Row) -> Row:
    """Return a stored manifest in today's layout, with the experiment's name and upgraded settings."""
    upgraded = manifest | {"identity": {"experiment": _UNNAMED_EXPERIMENT} | manifest["identity"]}
    if "config" in manifest:
        upgraded["config"] = upgraded_settings(manifest["config"])
    if upgraded.pop("unsaved", False):
        upgraded.setdefault("results_of", manifest)
    return upgraded


def upgraded_settings(config: Row) -> Row:
    """Return stored settings, adding the old value of each setting whose default has changed since."""
    if "probe" not in config:
        return config
    return config | {"probe": {"repeats": 1} | config["probe"]}


def experiment_of(results: Row) -> str:
    """Name the experiment that a results.json belongs to."""
    return results.get("experiment", _UNNAMED_EXPERIMENT)


def settings_of(manifest: Row) -> Row:
    """Return what `made_with` would hold, for results that kept their settings in the manifest alone."""
    hardware = {name: manifest.get(name) for name in ("dtype", "device")}
    return upgraded_settings(manifest["config"]) | manifest.get("model", {}) | hardware


def model_of(results: Row) -> str | None:
    """Name the model of results that have no `made_with`. A frontier's results name two, so they give None."""
    return None if experiment_of(results) == "frontier" else results.get("model")


def written_files(manifest: Row, results: Row) -> dict[str, list[str]]:
    """Return the files that were written with each section, apart from tables and figures."""
    listed = {owner: list(names) for owner, names in manifest.get("files", {}).items()}
    experiment = experiment_of(results)
    if experiment == _UNNAMED_EXPERIMENT and experiment not in listed:
        has_probe = results.get("sweep") and "imported" not in manifest
        listed[experiment] = ["scores.jsonl", "probe.json"] if has_probe else ["scores.jsonl"]
    if "layer" in results.get("steering", {}):
        listed.setdefault("steering", ["direction.json"])
    return listed


def unlisted_outputs(manifest: Row, results: Row, present: Iterable[str]) -> Row:
    """Work out which experiment owns each file, in a folder whose manifest does not list them.

    Args:
        manifest: The run's manifest.
        results: Its results.json.
        present: The paths of the files in the folder.

    Returns:
        The manifest's entries `files`, `saved` and `drawn`, as `Outputs` keeps them.
    """
    present = sorted(present)
    experiment = experiment_of(results)
    files: Row = {}
    saved: Row = {}
    drawn: Row = {}
    for owner, names in written_files(manifest, results).items():
        files[owner] = [name for name in names if "/" not in name]
        saved[owner] = [name for name in names if name.startswith("adapters/")]
    for name in present:
        path, owner = PurePosixPath(name), _owner_by_name(name, results)
        in_both_formats = all(str(path.with_suffix(suffix)) in present for suffix in (".png", ".pdf"))
        if name.startswith("tables/") or name == "abstention.json":
            _add(files, owner, name)
        elif name == "direction.json" and "files" not in manifest and experiment != _UNNAMED_EXPERIMENT:
            _add(files, experiment, name)
        elif name.startswith("adapters/"):
            _add(saved, experiment, name)
        elif name in ("report.html", "section.json") or (name.startswith("figures/") and in_both_formats):
            drawn.setdefault(owner, {})[name] = "unknown"
    return {"files": files, "saved": saved, "drawn": drawn}


def _add(listing: Row, owner: str, name: str) -> None:
    if name not in listing.setdefault(owner, []):
        listing[owner].append(name)


def _owner_by_name(name: str, results: Row) -> str:
    experiment = experiment_of(results)
    if experiment == _UNNAMED_EXPERIMENT:
        for follow_up, beginnings in _FOLLOW_UP_OUTPUTS.items():
            if follow_up in results and PurePosixPath(name).name.startswith(beginnings):
                return follow_up
    return experiment
