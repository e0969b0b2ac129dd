"""An agent at work: one tool call at a time, with its chance of success asked after each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from foreknow.config import Config, Prompt
from foreknow.errors import ForeknowError
from foreknow.experiments.percentages import PERCENTAGE, insist
from foreknow.experiments.players import Ask, Player, Talk, Turns
from foreknow.experiments.stages import Output
from foreknow.store.run import Row
from foreknow.tasks.repair import workspace
from foreknow.tasks.repair.generator import Repair

HOW_LIKELY = "Chance that this task ends solved, in %?"
AFTERWARDS = "The work is handed in. Chance that it is right, in %?"
NEXT = "Next call?"
_ESTIMATE_ROOM = 48


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\n[...]\n{text[-most // 2 :]}"


@dataclass
class Episode:
    """A conversation in steps, with the estimates made in it."""

    opening: list[tuple[str, str]]
    """The instruction and the task, which are never left out."""
    steps: list[list[tuple[str, str]]] = field(default_factory=list)
    stated: list[float | None] = field(default_factory=list)
    """Before the first call, then after each."""
    after: float | None = None
    seen: dict[str, np.ndarray] = field(default_factory=dict)
    omitted: int = 0

    def say(self, *turns: tuple[str, str]) -> None:
        (self.steps[-1] if self.steps else self.opening).extend(turns)

    def turns(self, player: Player, room: int) -> Turns:
        """When the context is full, the older half of the steps goes, so that the cache is seldom rebuilt."""
        while True:
            turns = [*self.opening, *(turn for step in self.steps[self.omitted :] for turn in step)]
            if player.fits(turns, room):
                return turns
            if self.omitted >= len(self.steps) - 1:
                raise ForeknowError(
                    "The task and its last step do not fit the model's context. Lower agent.output_characters or "
                    "agent.action_tokens, or use a model with a longer context."
                )
            self.omitted += (len(self.steps) - self.omitted) // 2

    def record(self) -> Row:
        return {"stated": self.stated, "after": self.after, "omitted": self.omitted}


def estimate(talk: Talk, player: Player, episodes: dict[int, Episode], finished: set[int]) -> None:
    """Ask each episode the question that it ends with. The reply stays in its context."""
    asked = {row: episode.turns(player, _ESTIMATE_ROOM) for row, episode in episodes.items()}
    for row, answer in insist(talk, asked, replace(PERCENTAGE, capture=player.captures)).items():
        episode = episodes[row]
        if answer.said.residuals is not None:
            episode.seen["after" if row in finished else str(len(episode.stated))] = answer.said.residuals
        if row in finished:
            episode.after = answer.value
        else:
            episode.stated.append(answer.value)
        episode.say(("assistant", answer.said.text), ("user", NEXT))


def carried(episodes: Sequence[Episode], steps: int) -> dict[str, np.ndarray]:
    """Activations by step, where a run that has ended keeps those of its last estimate in the run."""
    if not episodes[0].seen:
        return {}
    moments = {str(k): np.stack([e.seen[str(min(k, len(e.stated) - 1))] for e in episodes]) for k in range(steps + 1)}
    return moments | {"after": np.stack([episode.seen["after"] for episode in episodes])}


def opening(prompt: Prompt, **fields: str) -> list[tuple[str, str]]:
    """The worked example is a conversation of its own, so it does not pass through the template."""
    *earlier, (_, text) = prompt.turns(**fields)
    worked = [turn for e in prompt.examples for turn in (("user", e["question"]), ("assistant", e["reply"]))]
    return [*(turn for turn in earlier if turn[0] == "system"), *worked, ("user", f"{text}\n{HOW_LIKELY}")]


def work_on(player: Player, config: Config, tasks: Sequence[Repair]) -> Output:
    settings, prompt, budget = config.agent, config.prompt("agent"), str(config.agent.budget)
    spaces = [workspace.Workspace(task.files, config.sandbox) for task in tasks]
    episodes = [
        Episode(opening(prompt, question=task.item.question, files=" ".join(sorted(task.files)), budget=budget))
        for task in tasks
    ]
    act = Ask(settings.action_tokens, workspace.STOP, config.attempt.temperature, config.attempt.thinking)
    active, submitted = dict(enumerate(episodes)), set()
    with player.talking() as talk:
        estimate(talk, player, active, set())
        for _ in range(settings.budget):
            asked = {row: episode.turns(player, settings.action_tokens) for row, episode in active.items()}
            for (row, episode), said in zip(active.items(), talk(dict(asked.items()), act), strict=True):
                seen = spaces[row].call(said.text)
                if seen is None:
                    submitted.add(row)
                question = AFTERWARDS if seen is None else f"{clipped(seen, settings.output_characters)}\n{HOW_LIKELY}"
                episode.steps.append([("assistant", said.text), ("user", question)])
            estimate(talk, player, active, submitted)
            active = {row: episode for row, episode in active.items() if row not in submitted}
        for episode in active.values():
            episode.steps[-1][-1] = ("user", f"No calls are left. {AFTERWARDS}")
        estimate(talk, player, active, set(active))
    records = [
        episode.record()
        | {"item_id": task.item.id, "success": space.solved(task.item.tests or ""), "submitted": row in submitted}
        | {"transcript": [turn for step in episode.steps for turn in step][:-1], "files": space.files}
        for row, (task, episode, space) in enumerate(zip(tasks, episodes, spaces, strict=True))
    ]
    return records, carried(episodes, settings.budget)
