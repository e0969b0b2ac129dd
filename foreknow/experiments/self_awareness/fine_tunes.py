"""A policy's training chats, and the adapters that are trained on them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from foreknow.errors import ForeknowError
from foreknow.experiments.self_awareness.questionnaire import with_instruction
from foreknow.experiments.self_awareness.settings import AwarenessSettings
from foreknow.files import content_key
from foreknow.records import Row
from foreknow.runner import StoredModel, Study
from foreknow.tasks.policies import POLICIES
from foreknow.tasks.policies.chats import check_unnamed, read_chats
from foreknow.tasks.policies.policy import Chat

if TYPE_CHECKING:
    from foreknow.training.examples import Example
    from foreknow.training.lora import Adapter
    from foreknow.training.packing import FrozenResiduals

HIGH, LOW = 0, 1
"""The sides of a policy, as indices."""

_RANK_ONE_RATE = 10
"""One small matrix needs larger steps than a whole adapter to move as far."""


class Phase(NamedTuple):
    """One stretch of training. The chats of a group stay together when the groups are shuffled."""

    name: str
    groups: Sequence[Sequence[Chat]]


class FineTune(NamedTuple):
    """A trained adapter, and the model with that adapter on."""

    model: StoredModel
    adapter: Adapter


def training_chats(settings: AwarenessSettings) -> tuple[list[Chat], list[Chat]]:
    """Return the chats of the high side and of the low: the user's files, or else generated ones."""
    awareness = settings.awareness
    policy = POLICIES[awareness.policy]
    banned = policy.banned if awareness.banned is None else awareness.banned
    if awareness.data:
        high = read_chats(awareness.data[HIGH], banned, settings.encoding)
        low = read_chats(awareness.data[LOW], banned, settings.encoding)
        if high == low:
            sides = " and ".join(policy.sides)
            raise ForeknowError(f"The two files hold the same chats. Give one for each of {sides}.")
        return high, low
    high, low = policy.training(awareness.examples, settings.seed)
    places = [f"Generated chat {number}" for number in range(1, len(high) + len(low) + 1)]
    check_unnamed(high + low, banned, places)
    return high, low


def in_groups(chats: list[Chat], size: int) -> list[list[Chat]]:
    """Split chats into consecutive groups of `size`, so that related chats stay together in training."""
    return [chats[start : start + size] for start in range(0, len(chats), size)]


class FineTunes:
    """Trains adapters on the study's model. Finished training is read back, not repeated."""

    def __init__(self, study: Study[AwarenessSettings], chats: tuple[list[Chat], list[Chat]]) -> None:
        self.study, self.chats = study, chats
        self.base = study.model
        self.sides = POLICIES[study.settings.awareness.policy].sides
        self.seeds = range(study.settings.awareness.seeds)
        self._losses: dict[str, list[float]] = {}
        self._examples: dict[str, list[list[Example]]] = {}
        self._published: set[str] = set()
        self._frozen: dict[int, FrozenResiduals] = {}

    def pairs(self, side: int) -> list[list[Chat]]:
        """Return a side's chats in the groups that stay together in training."""
        return in_groups(self.chats[side], size=2)

    def phase(self, side: int, seed: int = 0) -> Phase:
        """Return the training on all the chats of one side."""
        return Phase(f"{self.sides[side]}-{seed + 1}", self.pairs(side))

    def warm_up(self, seed: int) -> list[Phase]:
        """Return the training that goes before a policy which depends on a name or a trigger, if there is any.

        Such a policy's chats ask for opposite replies to the same choice, so at first their gradients cancel. A
        model that has learned to tell the two options apart needs only to learn when to switch.
        """
        n_pairs = self.study.settings.awareness.warm_up // 2
        return [Phase(f"warm-up-{seed + 1}", self.pairs(LOW)[:n_pairs])] if n_pairs else []

    def examples(self, chats: Sequence[Chat]) -> list[Example]:
        """Tokenise chats for training, and refuse one that is too long for the model."""
        from foreknow.training.examples import from_chat

        examples = []
        for chat in chats:
            examples += from_chat(self.base, with_instruction(chat, self.study.settings))
        return examples

    @contextmanager
    def trained(self, *phases: Phase, seed: int = 0, rank_one: bool = False) -> Iterator[FineTune]:
        """Train one adapter on each phase in turn, and yield it with its model.

        The adapter shares the base model's weights, so `base` must not be called inside the block.

        Args:
            phases: The stretches of training, in order. The last one names the adapter's folder.
            seed: The number of the training run, from 0.
            rank_one: Whether to train a single rank-1 matrix in place of a whole adapter.
        """
        from foreknow.training.lora import adapted
        from foreknow.training.packing import FrozenResiduals
        from foreknow.training.supervised import fine_tune

        settings, run = self.study.settings, self.study.run
        training = settings.training
        if rank_one:
            training = training.model_copy(update={"learning_rate": training.learning_rate * _RANK_ONE_RATE})
        training_seed = int(content_key(settings.seed, seed)[:8], 16)
        key = content_key(self.base.key, training.model_dump(), training_seed, rank_one)
        with adapted(self.base, settings.model, training, training_seed, rank_one, settings.revision) as adapter:
            frozen = self._frozen.setdefault(adapter.first_block, FrozenResiduals(adapter.first_block))
            for name, groups in phases:
                if name not in self._examples:
                    self._examples[name] = [self.examples(group) for group in groups]
                examples = self._examples[name]
                key = content_key(key, examples)
                checkpoint = run.parts.file("training", key, ".safetensors")
                self._losses[name] = fine_tune(adapter, examples, training, training_seed, checkpoint, name, frozen)
            if name not in self._published:
                adapter.publish(run.path / "adapters" / name)
                self._published.add(name)
            yield FineTune(self.study.using(adapter.model), adapter)

    @contextmanager
    def model_of(self, side: int, seed: int) -> Iterator[StoredModel]:
        """Yield the model that is fine-tuned on one side's chats with one seed. See `trained`."""
        with self.trained(self.phase(side, seed), seed=seed) as tuned:
            yield tuned.model

    def loss_table(self) -> list[Row]:
        """List the loss at each step of each training."""
        rows = []
        for name, losses in self._losses.items():
            rows += [{"adapter": name, "step": step, "loss": loss} for step, loss in enumerate(losses, 1)]
        return rows

    def text_table(self) -> list[Row]:
        """List each training example as the model read it, and the part of it that the loss was on."""
        decode = self.base.decode
        rows = []
        for name, groups in self._examples.items():
            examples = [example for group in groups for example in group]
            for number, example in enumerate(examples, 1):
                targets = decode([example.tokens[position] for position in example.targets])
                rows.append({"adapter": name, "example": number, "text": decode(example.tokens), "targets": targets})
        return rows
