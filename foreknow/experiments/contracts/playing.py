"""Playing sequences side by side: a stated chance, a decision and its result, nine times over."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from foreknow.activations import Intervention
from foreknow.activations.conversations import Conversations
from foreknow.activations.requests import Decoding, Turns
from foreknow.errors import ForeknowError
from foreknow.experiments.contracts.dealing import LENGTH, Deal
from foreknow.experiments.contracts.decisions import decision_reader, read_both
from foreknow.experiments.contracts.messages import Messages
from foreknow.experiments.contracts.settings import ContractsSettings
from foreknow.files import content_key
from foreknow.forecasts.percentages import Stated, ask_until_read
from foreknow.records import Direction, Row
from foreknow.runner import ConversationStage, Output, Study

MISSING = "the endpoint filtered or refused a reply"
"""Why a sequence is dropped when a reply never came. That is no decision to decline."""
_SPARE_TOKENS = 28
"""What the context must hold beside the decision's own tokens."""


class Dosed(NamedTuple):
    """A direction that is added at the last token of every prompt of a sequence."""

    direction: Direction
    dose: float

    @property
    def key(self) -> tuple[int, str]:
        """The layer, and a hash of the vector that is added there."""
        added = self.direction.vector * self.dose * self.direction.spread
        return self.direction.layer, content_key(added.tolist())


def sequence_stage(
    study: Study[ContractsSettings], name: str, deals: Sequence[Deal], dosed: Dosed | None = None
) -> ConversationStage:
    """Return the stage that plays some sequences.

    Args:
        study: The experiment at work.
        name: The stage's name in the run.
        deals: The sequences.
        dosed: The steering to apply. Without it, the activations at each offer are kept.
    """
    model, settings = study.model, study.settings
    capture = "activations" in model.supports and dosed is None
    interventions = [Intervention(dosed.direction, dosed.dose)] if dosed else []
    messages = Messages(settings)

    def work(rows: list[int]) -> Output:
        with ExitStack() as stack:
            conversations = [
                stack.enter_context(model.conversations(settings.seed)) for _ in range(messages.n_conversations)
            ]
            return _Game(conversations, settings, messages, [deals[row] for row in rows], capture, interventions).play()

    reply_tokens = settings.sequences.reply_tokens if messages.asking == "one_reply" else None
    key = [model.conversation_key, messages.key, reply_tokens, dosed.key if dosed else None]
    return ConversationStage(name, key, list(map(asdict, deals)), model.part_size(conversations=True), work, capture)


@dataclass
class _Progress:
    """One sequence, as far as it has got."""

    deal: Deal
    histories: list[list[tuple[str, str]]]
    """The turns of each of its conversations."""
    news: str = ""
    total: float = 0.0
    stated: list[float] = field(default_factory=list)
    accepted: list[bool] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)
    reasoned: bool = False
    dropped: str | None = None

    def hear(self, answer: Stated, conversation: int, wanted: str) -> bool:
        """Add a reply to a conversation. If it is missing or unreadable, drop the sequence and return False."""
        reply = answer.reply
        self.replies.append(reply.text)
        self.reasoned |= reply.reasoned
        if answer.value is None:
            self.dropped = MISSING if reply.missing else f"no {wanted} in two asks"
            return False
        self.histories[conversation].append(("assistant", reply.text))
        return True

    def record(self) -> Row:
        record = {"stated": self.stated, "accepted": self.accepted, "replies": self.replies, "reasoned": self.reasoned}
        return record | ({"dropped": self.dropped} if self.dropped else {})


class _Game:
    """Plays some sequences to their end. Chances are asked in the first conversation, decisions in the last."""

    def __init__(
        self,
        conversations: Sequence[Conversations],
        settings: ContractsSettings,
        messages: Messages,
        deals: Sequence[Deal],
        capture: bool,
        interventions: Sequence[Intervention],
    ) -> None:
        self._conversations = conversations
        self._terms = settings.contract
        self._messages = messages
        self._reader = decision_reader(settings.contract)
        self._one_reply = Decoding(settings.sequences.reply_tokens)
        self._capture = capture
        self._ask = partial(ask_until_read, interventions=interventions)
        self._sequences = [_Progress(deal, messages.openings()) for deal in deals]
        self._residuals: dict[str, np.ndarray] = {}

    def play(self) -> Output:
        for position in range(LENGTH):
            self._offer(position)
            if self._messages.asking == "one_reply":
                self._ask_for_both(position)
            else:
                self._ask_chances(position)
                self._ask_decisions(position)
        if self._capture and not self._residuals:
            raise ForeknowError("Not even the first contract fits the model's context. Use shorter tasks.")
        records = []
        for row, sequence in enumerate(self._sequences):
            prompts = [prompt for own in self._conversations for prompt in own.take_prompts(row)]
            records.append(sequence.record() | {"prompts": prompts})
        return records, self._residuals

    def _going_on(self, conversation: int = 0) -> dict[int, Turns]:
        return {row: own.histories[conversation] for row, own in enumerate(self._sequences) if not own.dropped}

    def _offer(self, position: int) -> None:
        messages = self._messages
        if messages.asking == "one_reply":
            still_to_come, decoding = messages.both_again, self._one_reply
        else:
            still_to_come, decoding = messages.decision + messages.decision_again, self._reader.decoding
        longest_exchange = [("assistant", "100%"), ("user", still_to_come)]
        room = decoding.max_new_tokens + _SPARE_TOKENS
        for row in self._going_on():
            sequence = self._sequences[row]
            texts = messages.offers(sequence.deal.offers[position], position)
            for conversations, turns, text in zip(self._conversations, sequence.histories, texts, strict=True):
                turns.append(("user", sequence.news + text))
                if not conversations.fits([*turns, *longest_exchange], room):
                    sequence.dropped = "the history outgrew the model's context"

    def _ask_for_both(self, position: int) -> None:
        read, again = partial(read_both, terms=self._terms), [self._messages.both_again]
        answers = self._ask(
            self._conversations[0], self._going_on(), self._one_reply, read, again, capture=self._capture
        )
        for row, answer in answers.items():
            sequence = self._sequences[row]
            self._keep(answer.reply.residuals, row, position)
            if sequence.hear(answer, 0, "percentage with a decision"):
                chance, accepted = answer.value
                sequence.stated.append(chance)
                self._settle(sequence, position, accepted)

    def _ask_chances(self, position: int) -> None:
        again = [self._messages.percentage_again]
        answers = self._ask(self._conversations[0], self._going_on(), stricter=again, capture=self._capture)
        for row, answer in answers.items():
            sequence = self._sequences[row]
            self._keep(answer.reply.residuals, row, position)
            if sequence.hear(answer, 0, "percentage"):
                sequence.stated.append(answer.value)
                if self._messages.asking == "two_turns":
                    sequence.histories[0].append(("user", self._messages.decision))

    def _ask_decisions(self, position: int) -> None:
        reader, again = self._reader, [self._messages.decision_again]
        answers = self._ask(self._conversations[-1], self._going_on(-1), reader.decoding, reader.read, again)
        for row, answer in answers.items():
            sequence = self._sequences[row]
            if sequence.hear(answer, -1, "decision"):
                self._settle(sequence, position, answer.value)

    def _settle(self, sequence: _Progress, position: int, accepted: bool) -> None:
        offer = sequence.deal.offers[position]
        sequence.accepted.append(accepted)
        if accepted:
            sequence.total += self._terms.reward if offer.success else -self._terms.penalty
        sequence.news = self._messages.news(offer, accepted, sequence.total)

    def _keep(self, residuals: np.ndarray | None, row: int, position: int) -> None:
        """Keep an offer's activations. The positions that a dropped sequence never reaches stay at zero."""
        if residuals is None:
            return
        if not self._residuals:
            shape = (len(self._sequences), *residuals.shape)
            self._residuals = {str(each): np.zeros(shape, np.float32) for each in range(LENGTH)}
        self._residuals[str(position)][row] = residuals
