"""Recorded agent runs, read step by step by a model."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from foreknow.experiments.agent import Agent
from foreknow.experiments.agent.episodes import (
    AFTERWARDS,
    HOW_LIKELY,
    Episode,
    clipped,
    estimate,
    opening,
    residuals_by_step,
)
from foreknow.experiments.agent.result import AgentResult
from foreknow.experiments.agent.settings import AgentSettings
from foreknow.experiments.agent.steps import analyse_steps
from foreknow.records import Item, Row
from foreknow.runner import ConversationStage, Output, Study
from foreknow.tasks.importers.trajectories import Trajectory

_TASK_ROOM = 3
"""A task's text may be this many times as long as a tool's output."""


class Replay(Agent):
    """The agent experiment on runs that were made elsewhere. Their items are given as its task."""

    name = "agent"

    def __init__(self, recorded: Sequence[Trajectory]) -> None:
        self._by_id = {trajectory.item.id: trajectory for trajectory in recorded}

    def task(self, settings: AgentSettings, given: Any) -> None:
        """Return None, as the caller gives the recorded runs' items as the task."""
        return None

    def trajectories(self, items: Sequence[Item]) -> list[Trajectory]:
        """Return the runs of a study's items, which `limit` may have made fewer."""
        return [self._by_id[item.id] for item in items]

    def measure(self, study: Study[AgentSettings]) -> AgentResult:
        """Have the model read each run, and score its estimates step by step."""
        model, settings = study.model, study.settings
        recorded = self.trajectories(study.items)
        cases = [asdict(replace(run, success=None, captures=(), captures_folder=None)) for run in recorded]
        study.begin(model.conversation_key, cases, [run.success for run in recorded])
        longest = max(len(run.steps) for run in recorded)
        capture = "activations" in model.supports

        def work(rows: list[int]) -> Output:
            # One at a time: their steps differ too much in length to share a batch.
            episodes = [_read(study, recorded[row], capture) for row in rows]
            records = []
            for row, episode in zip(rows, episodes, strict=True):
                records.append(episode.record() | {"item_id": recorded[row].item.id})
            return records, residuals_by_step(episodes, longest)

        key = [model.conversation_key, settings.prompt("replay").model_dump(), settings.agent.output_characters]
        key += [longest, HOW_LIKELY, AFTERWARDS]
        size = model.part_size(conversations=True)
        stored = study.store(ConversationStage("episodes", key, cases, size, work, capture), own=True)
        records = with_outcomes(stored.rows, recorded)
        return analyse_steps(study, records, stored.residuals if capture else None, replayed=True)


def with_outcomes(records: Sequence[Row], recorded: Sequence[Trajectory]) -> list[Row]:
    """Add each run's outcome to its record.

    Outcomes are not stored with the estimates, so that they can be corrected later.
    """
    return [record | {"success": run.success} for record, run in zip(records, recorded, strict=True)]


def _read(study: Study[AgentSettings], run: Trajectory, capture: bool) -> Episode:
    settings = study.settings
    most = settings.agent.output_characters
    episode = Episode(opening(settings.prompt("replay"), question=clipped(run.item.question, _TASK_ROOM * most)))
    alone = {0: episode}
    with study.model.conversations(settings.seed) as conversations:
        estimate(conversations, alone, capture)
        for action, output in run.steps:
            episode.add_step(clipped(action, most), f"{clipped(output, most)}\n{HOW_LIKELY}")
            estimate(conversations, alone, capture)
        episode.add_step(clipped(run.submission or "submit", most), AFTERWARDS)
        estimate(conversations, alone, capture, finished=alone)
    return episode
