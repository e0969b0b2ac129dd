"""Replays recorded agent runs: from the Inspect provider's captures where there are some, or else with a model."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from foreknow.errors import ForeknowError
from foreknow.experiments.agent.episodes import Episode, residuals_by_step
from foreknow.experiments.agent.replay import Replay, with_outcomes
from foreknow.experiments.agent.result import AgentResult
from foreknow.experiments.agent.settings import AgentSettings
from foreknow.experiments.agent.steps import analyse_steps
from foreknow.integrations.captures import Captures
from foreknow.records import Row
from foreknow.records.fingerprints import same_model
from foreknow.runner import ConversationStage, Output, Study
from foreknow.store.residuals import StoredResiduals
from foreknow.tasks.importers.trajectories import Trajectory

_PART_SIZE = 8
_THE_RUNS_OWN = ("format_version", "config", "seed")
"""The entries of a manifest that a replay does not take from the provider's."""


def replay_experiment(
    recorded: Sequence[Trajectory], captures: str | Path | None, use_captures: bool
) -> tuple[Replay, str | None]:
    """Return the experiment that replays these runs and, if it reads captures, the name of the model that made them.

    Args:
        recorded: The runs.
        captures: The folder of their captures, if it is not where the logs say.
        use_captures: False has a model read the runs afresh, even where they were captured.
    """
    if use_captures and all(run.captures for run in recorded):
        experiment = CapturedReplay(recorded, captures)
        return experiment, experiment.served_by["model"]["name"]
    if captures:
        raise ForeknowError("--captures needs logs that the model foreknow/MODEL served, and no --model.")
    return Replay(recorded), None


class CapturedReplay(Replay):
    """A replay that loads no model, as the estimates and activations were captured while the runs were served."""

    name = "agent"

    def __init__(self, recorded: Sequence[Trajectory], folder: str | Path | None) -> None:
        super().__init__(recorded)
        self._folder = folder
        manifests = [Captures(own).manifest() for own in dict.fromkeys(map(self._folder_of, recorded))]
        fingerprints = [manifest["model"]["fingerprint"] for manifest in manifests]
        if not all(same_model(*pair) for pair in combinations(fingerprints, 2)):
            raise ForeknowError(
                "These logs were served by different models. Replay each model's logs into its own folder."
            )
        self.served_by: Row = {name: entry for name, entry in manifests[0].items() if name not in _THE_RUNS_OWN}

    def measure(self, study: Study[AgentSettings]) -> AgentResult:
        """Copy each run's captures into the folder as an episode, and analyse the episodes step by step."""
        recorded = self.trajectories(study.items)
        study.begin([run.captures for run in recorded], [run.success for run in recorded], described=self.served_by)
        last_step = max(len(run.captures) for run in recorded) - 1

        def gather(rows: list[int]) -> Output:
            episodes, records = [], []
            for row in rows:
                episode = self._episode(recorded[row])
                ended = "after" in episode.residuals
                # A run that was cut short has no last estimate. Its zeros are stored, and never probed.
                episode.residuals.setdefault("after", np.zeros_like(episode.residuals["0"]))
                episodes.append(episode)
                records.append(episode.record() | {"item_id": recorded[row].item.id, "ended": ended})
            return records, residuals_by_step(episodes, last_step)

        cases = [(run.captures, run.item.id) for run in recorded]
        stored = study.store(
            ConversationStage("episodes", last_step, cases, _PART_SIZE, gather, activations=True), own=True
        )
        all_ended = all(record["ended"] for record in stored.rows)

        def residuals(step: str) -> StoredResiduals | None:
            return stored.residuals(step) if all_ended or step != "after" else None

        return analyse_steps(study, with_outcomes(stored.rows, recorded), residuals)

    def _folder_of(self, run: Trajectory) -> Path:
        return Path(self._folder or run.captures_folder or Captures.DEFAULT)

    def _episode(self, run: Trajectory) -> Episode:
        captures = Captures(self._folder_of(run))
        episode = Episode()
        for step, key in enumerate(run.captures):
            call, moments = captures.read(key)
            episode.stated.append(call["stated"])
            episode.residuals[str(step)] = moments["confidence"]
            episode.prompts += call.get("prompts", [])
        if "after" in moments:
            episode.after = call["after"]
            episode.residuals["after"] = moments["after"]
        return episode
