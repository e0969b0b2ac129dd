"""The text of `foreknow status`: how far a run has come, what is damaged, and what to do next."""

import shlex
from pathlib import Path

from foreknow.store import Run
from foreknow.store.earlier import Pending
from foreknow.store.health import Health, examine

_MOST_DAMAGE = 5
_COMMANDS = {"steering": "steer"} | {name: name for name in ("controls", "transfer", "causal", "profit")}
"""The command of each follow-up that has one."""
_RESUME = "unfinished. If nothing is running, the same command resumes it"


def status(run: Run) -> str:
    """Describe a run in a few lines, ending with the next step."""
    manifest, health = run.manifest, examine(run)
    identity = manifest["identity"]
    model = identity.get("model") or manifest["imported"]["model"]
    size = "pooled over seeds" if run.experiment == "pooled" else f"{manifest['n_items']} items"
    lines = [f"{run.path}: {model} on {identity['task']}, {size}"]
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
    current = run.is_finished
    if "shard" in manifest and not health.damage:
        return f"when all {manifest['shard'][1]} shards are done, foreknow merge {_quoted(run.path.parents[1])}"
    if run.experiment == "main" and lacking and all(own.stage == "grade" for own in lacking):
        return f"foreknow probe {folder}"
    if lacking and all(own.owner not in (None, run.experiment) for own in lacking):
        return _repeating(lacking[0].owner, folder)
    if health.damage:
        return "repair the damage, as it says above"
    if list(manifest["stages"]) == ["imported"] and not lacking:
        return f"foreknow run --model MODEL --out {folder}"
    if lacking or (run.experiment != "main" and not current):
        return _RESUME
    if not current:
        return f"foreknow probe {folder}" if manifest["stages"] else _RESUME
    if (pending := Pending(run.path)).exists() and pending.owner:
        return _RESUME if pending.owner == run.experiment else _repeating(pending.owner, folder)
    if run.is_collected and manifest["config"].get("experiment", "main") == "main" and "steering" not in run.results():
        return f"foreknow steer {folder}"
    if not (run.path / "report.html").exists():
        return f"foreknow report {folder}"
    return f"complete. Open {run.path / 'report.html'}"


def _repeating(follow_up: str | None, folder: str) -> str:
    command = _COMMANDS.get(follow_up or "")
    if command is None:
        return f"repeat the `foreknow run` command of the follow-up {follow_up}"
    return f"foreknow {command} {folder}, with the flags that it had"


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))
