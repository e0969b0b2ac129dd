"""Recorded agent runs, read by a local model or taken from what the Inspect provider captured."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from foreknow.config import Config
from foreknow.errors import ForeknowError
from foreknow.experiments import study
from foreknow.experiments.capability import episodes
from foreknow.experiments.capability.episodes import AFTERWARDS, HOW_LIKELY, Episode, carried, clipped, estimate
from foreknow.experiments.capability.steps import report_steps
from foreknow.experiments.collection import Job
from foreknow.experiments.players import Player
from foreknow.experiments.stages import Output, in_parts
from foreknow.store import Run
from foreknow.store.captures import Captures
from foreknow.store.run import Row
from foreknow.tasks.trajectories import Trajectory

_TASK_ROOM = 3
"""A task's text may be this many times as long as a tool's output."""


def conduct(
    run: Run,
    job: Job,
    recorded: Sequence[Trajectory],
    captures: str | Path | None,
    use_captures: bool,
    player: Player | None = None,
) -> None:
    by_id = {trajectory.item.id: trajectory for trajectory in recorded}
    recorded = [by_id[item.id] for item in job.items]
    served = all(trajectory.captures for trajectory in recorded)
    if captures and not (served and use_captures):
        raise ForeknowError("--captures needs logs that the model foreknow/MODEL served, and no --model.")
    if served and use_captures:
        _from_captures(run, job, recorded, captures)
        return
    run._check_identity(job.identity)
    subject, config = player or study.open_player(job), job.config
    cases = [asdict(replace(t, success=None, captures=(), captures_folder=None)) for t in recorded]
    study.begin(run, job, subject, cases, [t.success for t in recorded])
    longest = max(len(trajectory.steps) for trajectory in recorded)
    key = [
        subject.key,
        config.prompt("replay").model_dump(),
        config.agent.output_characters,
        longest,
        HOW_LIKELY,
        AFTERWARDS,
    ]
    stored = in_parts(
        run,
        "episodes",
        key,
        cases,
        subject.part_size,
        lambda rows: _read(subject, config, [recorded[row] for row in rows], longest),
        subject.captures,
    )
    records = [row | {"success": t.success} for row, t in zip(stored.rows, recorded, strict=True)]
    report_steps(run, config, job.items, records, stored.residuals if subject.captures else None, replayed=True)


def _read(player: Player, config: Config, recorded: Sequence[Trajectory], longest: int) -> Output:
    most, prompt, found = config.agent.output_characters, config.prompt("replay"), []
    for trajectory in recorded:  # One at a time: their steps differ too much in length to share a batch.
        episode = Episode(episodes.opening(prompt, question=clipped(trajectory.item.question, _TASK_ROOM * most)))
        with player.talking() as talk:
            estimate(talk, player, {0: episode}, set())
            for action, seen in trajectory.steps:
                episode.steps.append(
                    [("assistant", clipped(action, most)), ("user", f"{clipped(seen, most)}\n{HOW_LIKELY}")]
                )
                estimate(talk, player, {0: episode}, set())
            episode.steps.append(
                [("assistant", clipped(trajectory.submission or "submit", most)), ("user", AFTERWARDS)]
            )
            estimate(talk, player, {0: episode}, {0})
        found.append(episode)
    records = [e.record() | {"item_id": t.item.id} for e, t in zip(found, recorded, strict=True)]
    return records, carried(found, longest)


def _from_captures(run: Run, job: Job, recorded: Sequence[Trajectory], folder: str | Path | None) -> None:
    stores = [Captures(Path(folder or t.captures_folder or Captures.DEFAULT)) for t in recorded]
    described = [store.manifest() for store in {store.folder: store for store in stores}.values()]
    if len({manifest["model"]["fingerprint"] for manifest in described}) > 1:
        raise ForeknowError("These logs were served by different models. Replay each model's logs into its own folder.")
    config = job.config.model_copy(update={"model": described[0]["model"]["name"]})
    job, keys = replace(job, config=config), [trajectory.captures for trajectory in recorded]
    run._check_identity(job.identity)
    study.write_manifest(run, job, described[0] | {"config": config.to_json()}, keys, [t.success for t in recorded])
    longest = max(map(len, keys)) - 1

    def gather(rows: list[int]) -> Output:
        found = []
        for row in rows:
            calls = [stores[row].read(key) for key in keys[row]]
            seen = {str(step): moments["confidence"] for step, (_, moments) in enumerate(calls)}
            last, moments = calls[-1]
            seen["after"] = moments.get("after", np.zeros_like(seen["0"]))
            found.append(
                (Episode([], [], [call["stated"] for call, _ in calls], last.get("after"), seen), "after" in moments)
            )
        records: list[Row] = [
            e.record() | {"item_id": recorded[row].item.id, "ended": ended}
            for row, (e, ended) in zip(rows, found, strict=True)
        ]
        return records, carried([episode for episode, _ in found], longest)

    stored = in_parts(
        run, "episodes", longest, list(zip(keys, [t.item.id for t in recorded], strict=True)), 8, gather, True
    )
    records = [row | {"success": t.success} for row, t in zip(stored.rows, recorded, strict=True)]
    ended = all(record["ended"] for record in records)
    report_steps(
        run, config, job.items, records, lambda step: stored.residuals(step) if ended or step != "after" else None
    )
