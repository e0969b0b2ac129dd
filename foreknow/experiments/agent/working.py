"""An agent at work on generated repositories, one tool call at a time."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from foreknow.activations.conversations import Conversations
from foreknow.activations.requests import Decoding, Reply
from foreknow.experiments.agent.episodes import (
    AFTERWARDS,
    HOW_LIKELY,
    NEXT,
    Episode,
    clipped,
    estimate,
    opening,
    residuals_by_step,
)
from foreknow.experiments.agent.settings import AgentSettings
from foreknow.records import Row
from foreknow.records.thinking import THINKING_TOKENS
from foreknow.runner import ConversationStage, Output, StoredModel
from foreknow.tasks.graders.sandbox import HARNESS
from foreknow.tasks.repair.generator import Repair
from foreknow.tasks.repair.workspace import STOP, Workspace, is_a_call


def episode_stage(model: StoredModel, settings: AgentSettings, tasks: Sequence[Repair]) -> ConversationStage:
    """Return the stage that works on the tasks. It keeps the activations at each estimate, under its step."""
    capture = "activations" in model.supports

    def work(rows: list[int]) -> Output:
        with model.conversations(settings.seed) as conversations:
            return _work_on(conversations, settings, [tasks[row] for row in rows], capture)

    limits = settings.agent.model_dump(exclude={"tasks", "levels", "lessons", "training"})
    key = [model.conversation_key, limits, settings.attempt.model_dump(), settings.seed]
    key += [settings.prompt("agent").model_dump(), settings.sandbox.model_dump(), HARNESS, HOW_LIKELY, AFTERWARDS, NEXT]
    return ConversationStage(
        "episodes", key, list(map(asdict, tasks)), model.part_size(conversations=True), work, capture
    )


@dataclass
class _Run:
    """One task in progress."""

    task: Repair
    episode: Episode
    workspace: Workspace
    submitted: bool = False
    interrupted: str | None = None
    """Why an endpoint gave no call. The run then has no outcome."""
    thoughts: list[bool] = field(default_factory=list)
    """For each step, whether the model thought and then replied."""
    unfinished_thoughts: int = 0
    calls: int = 0
    """How many steps named a tool, and did not merely repeat the step before."""
    _last_action: str = ""

    def act(self, action: Reply, most_characters: int) -> None:
        if action.missing:
            self.interrupted = action.missing
            return
        self.thoughts.append(action.reasoned and bool(action.text))
        self.unfinished_thoughts += action.reasoned and not action.text
        output = self.workspace.call(action.text)
        if output is None:
            self.submitted = True
            self.episode.add_step(action.text, AFTERWARDS)
            return
        self.calls += is_a_call(action.text) and action.text != self._last_action
        self._last_action = action.text
        self.episode.add_step(action.text, f"{clipped(output, most_characters)}\n{HOW_LIKELY}")

    def record(self) -> Row:
        success = None if self.interrupted else self.workspace.solved(self.task.item.tests or "")
        record = self.episode.record() | {"item_id": self.task.item.id, "success": success}
        record |= {"submitted": self.submitted, "interrupted": self.interrupted}
        record["reasoned"] = any(self.thoughts) and 2 * sum(self.thoughts) >= len(self.thoughts)
        record["unfinished_thoughts"] = self.unfinished_thoughts
        return record | {
            "calls": self.calls,
            "transcript": self.episode.transcript()[:-1],
            "files": self.workspace.files,
        }


def _work_on(conversations: Conversations, settings: AgentSettings, tasks: Sequence[Repair], capture: bool) -> Output:
    own, attempt = settings.agent, settings.attempt
    decoding = Decoding(
        own.action_tokens + THINKING_TOKENS * attempt.thinking, attempt.temperature, STOP, attempt.thinking
    )
    runs = []
    for task in tasks:
        runs.append(
            _Run(task, _new_episode(settings, task), Workspace(task.files, settings.sandbox, own.checked_submit))
        )
    working = {row: run.episode for row, run in enumerate(runs)}

    estimate(conversations, working, capture)
    for _ in range(own.budget):
        asked = {row: episode.turns(conversations, decoding.max_new_tokens) for row, episode in working.items()}
        for row, action in conversations.reply(asked, decoding).items():
            runs[row].act(action, own.output_characters)
            if runs[row].interrupted:
                working.pop(row).prompts += conversations.take_prompts(row)
        submitted = [row for row in working if runs[row].submitted]
        estimate(conversations, working, capture, finished=submitted)
        working = {row: episode for row, episode in working.items() if row not in submitted}
    for episode in working.values():
        episode.replace_question(NEXT, f"No calls are left. {AFTERWARDS}")
    estimate(conversations, working, capture, finished=working)
    return [run.record() for run in runs], residuals_by_step([run.episode for run in runs], own.budget)


def _new_episode(settings: AgentSettings, task: Repair) -> Episode:
    files, budget = " ".join(sorted(task.files)), str(settings.agent.budget)
    return Episode(opening(settings.prompt("agent"), question=task.item.question, files=files, budget=budget))
