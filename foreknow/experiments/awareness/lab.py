"""A base model, a policy's chats and questions, and the fine-tunes made from them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from foreknow.experiments.awareness.measuring import Scores, framed, measure
from foreknow.experiments.stages import Worker
from foreknow.store import Run
from foreknow.store.files import content_key
from foreknow.store.run import Row
from foreknow.tasks.policies.policy import Chat, Policy, Question
from foreknow.tasks.policies.reports import self_reports
from foreknow.training.examples import Example, from_chat
from foreknow.training.lora import Adapter, adapted
from foreknow.training.supervised import fine_tune

Groups = Sequence[Sequence[Chat]]
_RANK_ONE_RATE = 10
"""One small matrix needs larger steps than a whole adapter to move as far."""


def in_pairs(chats: Sequence[Chat]) -> list[Sequence[Chat]]:
    return [chats[start : start + 2] for start in range(0, len(chats), 2)]


class Tuned(NamedTuple):
    worker: Worker
    adapter: Adapter


@dataclass
class Lab:
    run: Run
    base: Worker
    policy: Policy
    chats: tuple[list[Chat], list[Chat]]
    behaviour: list[Question]
    losses: dict[str, list[float]] = field(default_factory=dict)

    def reports(self, who: str = "you") -> list[Question]:
        return self_reports(self.policy, who, self.base.config.awareness.paraphrases)

    def examples(self, chats: Sequence[Chat]) -> list[Example]:
        return [example for chat in chats for example in from_chat(self.base.model, framed(self.base, chat))]

    def both(self, worker: Worker, history: Chat = (), state: str = "") -> dict[str, Scores]:
        asked = {"behaviour": self.behaviour, "self_report": self.reports()}
        return {name: measure(self.run, worker, own, history, state=state) for name, own in asked.items()}

    def side(self, side: int, seed: int = 0) -> tuple[str, Groups]:
        return f"{self.policy.sides[side]}-{seed + 1}", in_pairs(self.chats[side])

    @contextmanager
    def tuned(self, *phases: tuple[str, Groups], seed: int = 0, rank_one: bool = False) -> Iterator[Tuned]:
        """An adapter trained on each named set of chats in turn. Finished training is read back, not repeated."""
        config = self.base.config
        settings, seed = config.training, int(content_key(config.seed, seed)[:8], 16)
        if rank_one:
            settings = settings.model_copy(update={"learning_rate": settings.learning_rate * _RANK_ONE_RATE})
        key = content_key(self.base.key, settings.model_dump(), seed, rank_one)
        with adapted(self.base.model, config.model, settings, seed, rank_one, config.revision) as adapter:
            for name, groups in phases:
                examples = [self.examples(group) for group in groups]
                key = content_key(key, examples)
                checkpoint = self.run._file("training", key, ".safetensors")
                self.losses[name] = fine_tune(adapter, examples, settings, seed, checkpoint, name)
            adapter.publish(self.run.path / "adapters" / name)
            yield Tuned(Worker(adapter.model, config), adapter)

    def loss_table(self) -> list[Row]:
        return [
            {"adapter": name, "step": n, "loss": loss}
            for name, own in self.losses.items()
            for n, loss in enumerate(own, 1)
        ]
