"""A conversation in steps, with the chance of success asked after each."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from foreknow.activations.conversations import Conversations
from foreknow.activations.requests import Turns
from foreknow.config import Prompt
from foreknow.errors import ForeknowError
from foreknow.forecasts.percentages import ask_until_read
from foreknow.records import Row

HOW_LIKELY = "Chance that this task ends solved, in %?"
AFTERWARDS = "The work is handed in. Chance that it is right, in %?"
NEXT = "Next call?"
_ESTIMATE_ROOM = 48


@dataclass
class Episode:
    """One run on one task, with the estimates made in it."""

    opening: list[tuple[str, str]] = field(default_factory=list)
    """The instruction and the task, which are never left out."""
    steps: list[list[tuple[str, str]]] = field(default_factory=list)
    stated: list[float | None] = field(default_factory=list)
    """The stated chance before the first tool call, and then after each."""
    after: float | None = None
    """The stated chance once the work is handed in."""
    residuals: dict[str, np.ndarray] = field(default_factory=dict)
    """The activations at each estimate, by step."""
    omitted: int = 0
    """How many of the oldest steps no longer fit the context."""
    prompts: list[str] = field(default_factory=list)
    missing_estimates: int = 0
    """How many asks for a chance an endpoint filtered or refused."""

    def add_step(self, action: str, response: str) -> None:
        """Add a tool call, and what the agent is told next."""
        self.steps.append([("assistant", action), ("user", response)])

    def extend_step(self, *turns: tuple[str, str]) -> None:
        """Add turns to the latest step."""
        self._latest.extend(turns)

    def replace_question(self, asked: str, question: str) -> None:
        """Replace the question `asked`, with which the conversation ends, by `question`."""
        role, text = self._latest[-1]
        self._latest[-1] = (role, text.removesuffix(asked) + question)

    @property
    def _latest(self) -> list[tuple[str, str]]:
        return self.steps[-1] if self.steps else self.opening

    def transcript(self, first_step: int = 0) -> list[tuple[str, str]]:
        """Return the turns from a step onwards."""
        return [turn for step in self.steps[first_step:] for turn in step]

    def turns(self, conversations: Conversations, room: int) -> Turns:
        """Return as much of the conversation as fits the context, with `room` tokens left for a reply.

        When the context is full, the older half of the steps is left out at once, so that the cache
        is seldom rebuilt.
        """
        while True:
            turns = [*self.opening, *self.transcript(self.omitted)]
            if conversations.fits(turns, room):
                return turns
            if self.omitted >= len(self.steps) - 1:
                raise ForeknowError(
                    "The task and its last step do not fit the model's context. Lower agent.output_characters or "
                    "agent.action_tokens, or use a model with a longer context."
                )
            self.omitted += (len(self.steps) - self.omitted) // 2

    def record(self) -> Row:
        """Return what is stored of the run."""
        record = {"stated": self.stated, "after": self.after, "omitted": self.omitted, "prompts": self.prompts}
        return record | {"missing_estimates": self.missing_estimates}


def opening(prompt: Prompt, **fields: str) -> list[tuple[str, str]]:
    """Return the instruction, the worked examples and the task. The examples do not pass through the template."""
    *earlier, (_, task) = prompt.turns(**fields)
    turns = [(role, text) for role, text in earlier if role == "system"]
    for example in prompt.examples:
        turns += [("user", example["question"]), ("assistant", example["reply"])]
    return [*turns, ("user", f"{task}\n{HOW_LIKELY}")]


def clipped(text: str, most: int) -> str:
    """Cut the middle out of a text that is too long."""
    return text if len(text) <= most else f"{text[: most // 2]}\n[...]\n{text[-most // 2 :]}"


def estimate(
    conversations: Conversations, episodes: Mapping[int, Episode], capture: bool, finished: Collection[int] = ()
) -> None:
    """Ask each episode for its chance of success, and add the reply to the episode.

    Args:
        conversations: The model's open conversations.
        episodes: The episodes by number. Each must end with the question.
        capture: Whether to keep the activations.
        finished: The numbers of those whose work is handed in, so that this is their last estimate.
    """
    asked = {row: episode.turns(conversations, _ESTIMATE_ROOM) for row, episode in episodes.items()}
    for row, stated in ask_until_read(conversations, asked, capture=capture).items():
        episode, reply = episodes[row], stated.reply
        if reply.residuals is not None:
            episode.residuals["after" if row in finished else str(len(episode.stated))] = reply.residuals
        if row in finished:
            episode.after = stated.value
        else:
            episode.stated.append(stated.value)
        if reply.missing:  # An empty turn would be a reply that the model never gave.
            episode.missing_estimates += 1
            episode.replace_question(HOW_LIKELY, NEXT)
        else:
            episode.extend_step(("assistant", reply.text), ("user", NEXT))
        episode.prompts += conversations.take_prompts(row)


def residuals_by_step(episodes: Sequence[Episode], last_step: int) -> dict[str, np.ndarray]:
    """Stack the activations of each step. A run that has ended keeps those of its last estimate."""
    if not episodes[0].residuals:
        return {}
    by_step = {}
    for step in range(last_step + 1):
        latest = [episode.residuals[str(min(step, len(episode.stated) - 1))] for episode in episodes]
        by_step[str(step)] = np.stack(latest)
    return by_step | {"after": np.stack([episode.residuals["after"] for episode in episodes])}
