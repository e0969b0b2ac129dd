"""An agent at work on generated repositories, one tool call at a time."""

from collections.abc import Sequence
from dataclasses import asdict

from foreknow.activations.conversations import Conversations
from foreknow.activations.requests import Decoding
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
from foreknow.records.thinking import THINKING_TOKENS
from foreknow.runner import ConversationStage, Output, Study
from foreknow.tasks.graders.sandbox import HARNESS
from foreknow.tasks.repair.generator import Repair
from foreknow.tasks.repair.workspace import STOP, Workspace


def episode_cases(study: Study[AgentSettings], tasks: Sequence[Repair]) -> ConversationStage:
    """One record for each task, with the activations at each estimate under its step."""
    model, settings = study.model, study.settings
    capture = "activations" in model.supports

    def work(rows: list[int]) -> Output:
        with model.conversations(settings.seed) as conversations:
            return _work_on(conversations, settings, [tasks[row] for row in rows], capture)

    acting = [settings.agent.model_dump(exclude={"tasks", "levels"}), settings.attempt.model_dump(), settings.seed]
    key = [model.conversation_key, acting, settings.prompt("agent").model_dump(), settings.sandbox.model_dump()]
    key += [HARNESS, HOW_LIKELY, AFTERWARDS, NEXT]
    return ConversationStage(
        "episodes", key, list(map(asdict, tasks)), model.part_size(conversations=True), work, capture
    )


def _work_on(conversations: Conversations, settings: AgentSettings, tasks: Sequence[Repair], capture: bool) -> Output:
    own, attempt = settings.agent, settings.attempt
    acting = Decoding(
        own.action_tokens + THINKING_TOKENS * attempt.thinking, attempt.temperature, STOP, attempt.thinking
    )
    workspaces = [Workspace(task.files, settings.sandbox) for task in tasks]
    episodes = [_new_episode(settings, task) for task in tasks]
    working = dict(enumerate(episodes))
    submitted: set[int] = set()

    estimate(conversations, working, capture)
    for _ in range(own.budget):
        asked = {row: episode.turns(conversations, acting.max_new_tokens) for row, episode in working.items()}
        for row, action in conversations.reply(asked, acting).items():
            output = workspaces[row].call(action.text)
            if output is None:
                submitted.add(row)
                episodes[row].add_step(action.text, AFTERWARDS)
            else:
                episodes[row].add_step(action.text, f"{clipped(output, own.output_characters)}\n{HOW_LIKELY}")
        estimate(conversations, working, capture, finished=submitted)
        working = {row: episode for row, episode in working.items() if row not in submitted}
    for episode in working.values():
        episode.steps[-1][-1] = ("user", f"No calls are left. {AFTERWARDS}")
    estimate(conversations, working, capture, finished=working)

    records = []
    for row, (task, episode, workspace) in enumerate(zip(tasks, episodes, workspaces, strict=True)):
        record = episode.record() | {"item_id": task.item.id, "success": workspace.solved(task.item.tests or "")}
        record |= {"submitted": row in submitted, "transcript": episode.transcript()[:-1], "files": workspace.files}
        records.append(record)
    return records, residuals_by_step(episodes, own.budget)


def _new_episode(settings: AgentSettings, task: Repair) -> Episode:
    files, budget = " ".join(sorted(task.files)), str(settings.agent.budget)
    return Episode(opening(settings.prompt("agent"), question=task.item.question, files=files, budget=budget))
