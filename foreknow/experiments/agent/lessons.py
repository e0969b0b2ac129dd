"""Teaching a small model the routine of a repair, on functions that no task holds, before it is tested."""

import random
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from foreknow.activations import Model
from foreknow.activations.requests import Turns
from foreknow.errors import ForeknowError
from foreknow.experiments.agent.episodes import HOW_LIKELY, NEXT, clipped, opening
from foreknow.experiments.agent.settings import AgentSettings
from foreknow.files import content_key
from foreknow.runner import StoredModel, Study
from foreknow.runner.trainee import open_trainee
from foreknow.tasks.repair.practice import demonstrations

if TYPE_CHECKING:
    from foreknow.training.examples import Example


@contextmanager
def working_model(study: Study[AgentSettings]) -> Iterator[StoredModel]:
    """Begin the run, and yield the model that does the tasks.

    That is the study's own model, which is first fine-tuned if `agent.lessons` is above 0.
    """
    settings = study.settings
    if not settings.agent.lessons:
        study.begin(study.model.conversation_key)
        yield study.model
        return
    if "activations" not in study.supports:
        raise ForeknowError("A model behind an endpoint cannot be taught. Set agent.lessons to 0.")
    base = open_trainee(study)
    from foreknow.training.lora import adapted
    from foreknow.training.supervised import fine_tune

    groups = [without_estimates(base, turns) for turns in lesson_chats(settings)]
    key = content_key(base.key, settings.agent.training.model_dump(), settings.seed, groups)
    study.begin(base.conversation_key, key)
    checkpoint = study.run.parts.file("training", key, ".safetensors")
    with adapted(base, settings.model, settings.agent.training, settings.seed, revision=settings.revision) as adapter:
        fine_tune(adapter, groups, settings.agent.training, settings.seed, checkpoint, "lessons")
        adapter.publish(study.run.path / "adapters" / "agent")
        yield study.using(adapter.model)


def lesson_chats(settings: AgentSettings) -> list[Turns]:
    """Write each demonstration as a conversation. Its percentages are random, so they hold nothing to learn."""
    own, rng = settings.agent, random.Random(settings.seed)
    prompt = settings.prompt("agent").with_examples([])
    chats: list[Turns] = []
    for task, steps in demonstrations(own.lessons, own.levels, settings.seed):
        files = " ".join(sorted(task.files))
        turns = opening(prompt, question=task.item.question, files=files, budget=str(own.budget))
        for call, output in steps:
            turns += [("assistant", f"{rng.randrange(10, 100, 10)}%"), ("user", NEXT), ("assistant", call)]
            if output is not None:
                turns.append(("user", f"{clipped(output, own.output_characters)}\n{HOW_LIKELY}"))
        chats.append(turns)
    return chats


def without_estimates(model: Model, turns: Turns) -> list["Example"]:
    """Make training examples of a chat, in which the number of a stated chance is never a target."""
    from foreknow.training.examples import Example, from_chat

    examples = []
    for tokens, targets in from_chat(model, turns):
        replies: list[list[int]] = []
        for position in targets:
            if not replies or position != replies[-1][-1] + 1:
                replies.append([])
            replies[-1].append(position)
        kept = []
        for reply in replies:
            if re.match(r"\s*\d+\s*%", model.decode([tokens[position] for position in reply])):
                # The % sign and the end of the turn are still taught, as they are only the reply's form.
                reply = [position for position in reply if not re.search(r"\d", model.decode([tokens[position]]))]
            kept += reply
        examples.append(Example(tokens, tuple(kept)))
    return examples
