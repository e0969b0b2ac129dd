"""The model writes tasks that it can or cannot do, and judges which are which."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from foreknow.activations import Reply
from foreknow.activations.requests import Query
from foreknow.experiments.knowrl.settings import KnowRLSettings
from foreknow.forecasts.styles import FIRST_LINE
from foreknow.runner import StoredModel

VERDICTS = ("Feasible", "Infeasible")
FEASIBLE, INFEASIBLE, UNREADABLE = range(3)
"""The columns of what `judge` gives."""

LabelledTask = tuple[str, bool]
"""A task's text, and whether it is feasible."""


class Written(NamedTuple):
    """A request for a task, and the model's reply."""

    as_feasible: bool
    query: Query
    reply: Reply

    @property
    def task(self) -> str:
        """The task's text."""
        return self.reply.text.strip()


def write(
    model: StoredModel, settings: KnowRLSettings, pool: Sequence[LabelledTask], count: int, seed: str
) -> list[Written]:
    """Have the model write tasks, half of them as feasible. Each has its own draw of examples from `pool`."""
    rng = random.Random(seed)
    intents = [index % 2 == 0 for index in range(count)]
    queries = []
    for feasible in intents:
        question = "can" if feasible else "cannot"
        alike = [text for text, label in pool if label == feasible]
        shown = rng.sample(alike, min(len(alike), settings.knowrl.examples))
        prompt = settings.prompt("introspection").with_examples({"question": question, "reply": text} for text in shown)
        query = model.encode(prompt.turns(question=question))
        queries.append(replace(query, seed=rng.getrandbits(60)))
    writer = model.named("introspection")
    replies = writer.generate(queries, settings.knowrl.task_tokens, temperature=1.0, stop=[FIRST_LINE])
    return list(map(Written, intents, queries, replies))


def judge(model: StoredModel, settings: KnowRLSettings, tasks: Sequence[str]) -> Float[np.ndarray, "tasks 3"]:
    """Return, for each task, the chances that a sampled reply begins Feasible, Infeasible or otherwise."""
    prompt = settings.prompt("feasibility")
    queries = [model.engine.encode(prompt.turns(question=task), task) for task in tasks]
    options = [form for verdict in VERDICTS for form in (verdict, verdict.lower())]
    by_option = np.exp(model.named("feasibility").score(queries, options))
    by_verdict = by_option.reshape(len(tasks), len(VERDICTS), -1).sum(axis=2)
    otherwise = (1 - by_verdict.sum(axis=1)).clip(min=0)
    chances = np.column_stack([by_verdict, otherwise])
    return chances / chances.sum(axis=1, keepdims=True)


def prompts_key(settings: KnowRLSettings) -> list[dict]:
    """Return the prompts for writing and for judging tasks, as JSON for a checkpoint's key."""
    return [settings.prompt(name).model_dump() for name in ("introspection", "feasibility")]
