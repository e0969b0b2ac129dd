"""What `foreknow status` says of a run: how far it has come, what is damaged, and what to do next."""

import shlex
from pathlib import Path

from foreknow.store import Run
from foreknow.store.health import Health, examine
from foreknow.store.run import RESULTS_OF, UNSAVED

_MOST_DAMAGE = 5
_RESUME = "unfinished. If nothing is running, the same command resumes it"


def status(run: Run) -> str:
    manifest, health = run.manifest, examine(run)
    identity = manifest["identity"]
    model = identity.get("model") or manifest["imported"]["model"]
    lines = [f"{run.path}: {model} on {identity['task']}, {manifest['n_items']} items"]
    for owner, stage, done, total in health.stages:
        origin = "" if owner in (None, run.experiment) else f"  ({owner})"
        lines.append(f"  {stage:<14}{done:>7} of {total}{origin}")
    lines += [f"Damaged: {problem}" for problem in health.damage[:_MOST_DAMAGE]]
    if more := len(health.damage[_MOST_DAMAGE:]):
        lines.append(f"Damaged: {more} more files.")
    return "\n".join([*lines, f"Next: {_next_step(run, health)}"])


def _next_step(run: Run, health: Health) -> str:
    manifest, folder = run.manifest, _quoted(run.path)
    lacking = [own for own in health.stages if own.done < own.total]
    current = (run.path / "results.json").exists() and not {RESULTS_OF, UNSAVED} & set(manifest)
    if "shard" in manifest and not health.damage:
        return f"when all {manifest['shard'][1]} shards are done, foreknow merge {_quoted(run.path.parents[1])}"
    if run.experiment == "main" and lacking and all(own.stage == "grade" for own in lacking):
        return f"foreknow probe {folder}"
    if lacking and all(own.owner not in (None, run.experiment) for own in lacking):
        command = "steer" if lacking[0].owner == "steering" else lacking[0].owner
        return f"foreknow {command} {folder}, with the flags that it had"
    if health.damage:
        return "repair the damage, as it says above"
    if list(manifest["stages"]) == ["imported"] and not lacking:
        return f"foreknow run --model MODEL --out {folder}"
    if lacking or (run.experiment != "main" and not current):
        return _RESUME
    if not current:
        return f"foreknow probe {folder}" if manifest["stages"] else _RESUME
    if manifest["config"].get("experiment", "main") == "main" and "steering" not in run.results():
        return f"foreknow steer {folder}"
    if not (run.path / "report.html").exists():
        return f"foreknow report {folder}"
    return f"complete. Open {run.path / 'report.html'}"


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))
