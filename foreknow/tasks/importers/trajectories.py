"""Recorded agent runs, from SWE-agent trajectories and Inspect logs."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from foreknow.errors import ForeknowError, first_line
from foreknow.records import Item
from foreknow.tasks.importers.logs import (
    Record,
    chosen_scorer,
    inspect_scores,
    logged_outcome,
    message_text,
    unpack_eval,
)
from foreknow.tasks.items import read_items
from foreknow.tasks.reading.columns import column_outcomes, column_texts
from foreknow.tasks.reading.files import read_table
from foreknow.tasks.reading.files.structured import json_values
from foreknow.tasks.reading.files.text import decode, read_bytes

_ID, _OUTCOME = ("instance_id", "id", "item"), ("success", "resolved", "correct", "outcome")


@dataclass(frozen=True)
class Trajectory:
    """One recorded run of an agent on one task."""

    item: Item
    """The task. Runs on one task share a group, which is the task's id."""
    steps: tuple[tuple[str, str], ...]
    """What the agent did, and what it then saw."""
    submission: str | None
    """The agent's last turn, if it ended the run itself."""
    success: bool | None = None
    captures: tuple[str, ...] = ()
    """The key of each call, where foreknow's provider served them all."""
    captures_folder: str | None = None


def tool_call_text(name: str, arguments: Any) -> str:
    """Write a tool call as the text that a model reads: its JSON inside <tool_call> tags."""
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}</tool_call>"


def read_trajectories(
    logs: Sequence[str | Path], outcomes: str | Path | None, instances: str | Path | None, score: str | None
) -> list[Trajectory]:
    """Read recorded agent runs. Further runs on one task get ids that end in #2, #3 and so on.

    Args:
        logs: SWE-agent .traj files, Inspect logs, or folders of them.
        outcomes: The SWE-bench harness's report, or a table of ids and outcomes. It overrides the
            logs' outcomes.
        instances: A task file whose items replace those that the logs give, by id.
        score: The Inspect scorer that is the outcome, where there are several.
    """
    runs = []
    for file in _log_files(logs):
        runs += _read(file, score)
    if not runs:
        raise ForeknowError("There is no agent run to replay. Give .traj files, Inspect logs, or folders of them.")
    known = _outcomes(str(outcomes)) if outcomes else {}
    records = {item.id: item for item in read_items(instances)} if instances else {}
    for source, names in ((outcomes, known), (instances, records)):
        if source and not any(run.item.id in names for run in runs):
            raise ForeknowError(f"{source} names none of the runs, such as {runs[0].item.id}. Check its ids.")
    seen: Counter[str] = Counter()
    for index, run in enumerate(runs):
        name = run.item.id
        seen[name] += 1
        if seen[name] > 1 and name in known:
            raise ForeknowError(f"{outcomes} has one outcome for {name}, which has several runs. Replay one of them.")
        item = replace(records.get(name, run.item), id=name if seen[name] == 1 else f"{name}#{seen[name]}", group=name)
        runs[index] = replace(run, item=item, success=known.get(name, run.success))
    return runs


def _log_files(logs: Sequence[str | Path]) -> list[Path]:
    """List the given files, and the logs at any depth in the given folders, each once."""
    files = []
    for path in map(Path, logs):
        if path.is_dir():
            files += sorted(file for file in path.rglob("*") if file.suffix in (".traj", ".eval"))
        else:
            files.append(path)
    return list(dict.fromkeys(file.resolve() for file in files))


def _documents(path: Path, data: bytes) -> list[Any]:
    return [value for _, value in json_values(str(path), decode(str(path), data, None))]


def _read(path: Path, score: str | None) -> list[Trajectory]:
    data = read_bytes(path)
    try:
        if data.startswith(b"PK"):
            return list(_inspect(path, *unpack_eval(path, data), score))
        (document,) = _documents(path, data)
        if "trajectory" in document:
            return [_swe_agent(path, document)]
        return list(_inspect(path, document, document["samples"], score))
    except ForeknowError:
        raise
    except Exception as error:  # A file of another kind can lack or misshape any field.
        raise ForeknowError(
            f"{path} is neither a SWE-agent trajectory nor an Inspect log ({type(error).__name__}: "
            f"{first_line(error)}). Give a .traj file, or a .eval or .json log."
        ) from error


def _swe_agent(path: Path, document: Record) -> Trajectory:
    history = [message for message in document["history"] if not message.get("is_demo")]
    start = next((n for n, message in enumerate(history) if message["role"] == "assistant"), len(history))
    task = [message_text(message, {}) for message in history[:start] if message["role"] == "user"][-1]
    steps = []
    for step in document["trajectory"]:
        action, said = (step["action"] or "").strip(), (step.get("response") or "").strip()
        steps.append((said if action in said else f"{said}\n{action}".strip(), step["observation"] or ""))
    submitted = bool(steps) and (document["trajectory"][-1]["action"] or "").split()[:1] == ["submit"]
    name = re.sub(r"(\.traj|\.json|\.gz)+$", "", path.name)
    submission = steps.pop()[0] if submitted else None
    return Trajectory(Item(name, task), tuple(steps), submission)


def _inspect(path: Path, header: Record, samples: list[Record], score: str | None) -> Iterator[Trajectory]:
    score = chosen_scorer(path, samples, score)
    for sample in sorted(samples, key=lambda sample: (str(sample["id"]), sample.get("epoch", 1))):
        task, steps, keys, ended_itself = _read_messages(sample)
        if not steps:
            continue
        submission = steps.pop()[0] if ended_itself else None
        success = logged_outcome(dict(inspect_scores(sample)).get(score or ""))[0]
        folder = (header["eval"].get("model_args") or {}).get("out")
        served = tuple(keys) if all(isinstance(key, str) and key.isalnum() for key in keys) else ()
        yield Trajectory(Item(sample["id"], task), tuple(steps), submission, success, served, folder)


def _read_messages(sample: Record) -> tuple[str, list[tuple[str, str]], list[Any], bool]:
    """Return an Inspect sample's task, its steps, each step's capture key, and whether the agent ended it."""
    task, ended_itself = "", False
    steps: list[tuple[str, str]] = []
    keys: list[Any] = []
    for message in sample["messages"]:
        text = message_text(message, sample.get("attachments") or {})
        is_agents_turn = message["role"] == "assistant" and (steps or message.get("source") != "input")
        if is_agents_turn:
            calls = message.get("tool_calls") or []
            written = [tool_call_text(call["function"], call["arguments"]) for call in calls]
            steps.append(("\n".join([text, *written]).strip(), ""))
            keys.append((message.get("metadata") or {}).get("foreknow"))
            ended_itself = not calls or any(call["function"] == "submit" for call in calls)
        elif steps:
            action, earlier_output = steps[-1]
            output = text or (message.get("error") or {}).get("message", "")
            steps[-1] = (action, f"{earlier_output}\n{output}".strip())
        elif message["role"] == "user":
            task = text
    if keys and keys[-1] is None and any(keys):  # The provider's notice that the context is full.
        del keys[-1], steps[-1]
        ended_itself = False
    return task, steps, keys, ended_itself


def _outcomes(source: str) -> dict[str, bool | None]:
    """Read each task's outcome from the SWE-bench harness's report, or from a table."""
    data = read_bytes(Path(source))
    if b'"resolved_ids"' in data and isinstance(report := _documents(Path(source), data)[0], dict):
        failed = [*report.get("unresolved_ids", ()), *report.get("empty_patch_ids", ())]
        return {**dict.fromkeys(failed, False), **dict.fromkeys(report["resolved_ids"], True)}
    table = read_table(source, [*_ID, *_OUTCOME])
    named, outcome = table.find(*_ID) or table.require("id"), table.find(*_OUTCOME) or table.require("success")
    found: dict[str, bool | None] = {}
    for index, (name, value) in enumerate(
        zip(column_texts(table, named), column_outcomes(table, outcome), strict=True)
    ):
        if found.setdefault(name, value) != value:
            raise table.error(index, f"{name} already has another outcome. Keep one.")
    return found
