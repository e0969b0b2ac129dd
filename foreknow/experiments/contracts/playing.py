"""Playing sequences side by side: a stated chance, a decision and its result, nine times over."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import numpy as np

from foreknow.activations import Intervention
from foreknow.activations.conversations import Conversations
from foreknow.activations.requests import Turns
from foreknow.errors import ForeknowError
from foreknow.experiments.contracts.dealing import LENGTH, Deal
from foreknow.experiments.contracts.decisions import decision_reader
from foreknow.experiments.contracts.messages import Messages
from foreknow.experiments.contracts.settings import ContractsSettings
from foreknow.files import content_key
from foreknow.forecasts.percentages import ask_until_read
from foreknow.records import Direction, Row
from foreknow.runner import ConversationStage, Output, Study

_SPARE_TOKENS = 28
"""What the context must hold beside the decision's own tokens."""


class Dosed(NamedTuple):
    """A direction that is added at the last token of every prompt of a sequence."""

    direction: Direction
    dose: float

    @property
    def key(self) -> tuple[int, str]:
        # Not `offset`, which rounds otherwise than the vectors that stored runs are named by.
        added = self.direction.vector * self.dose * self.direction.spread
        return self.direction.layer, content_key(added.tolist())


def sequence_cases(
    study: Study[ContractsSettings], name: str, deals: Sequence[Deal], dosed: Dosed | None = None
) -> ConversationStage:
    """One record for each sequence. Unsteered ones have the activations at each offer, under its position."""
    model, settings = study.model, study.settings
    capture = "activations" in model.supports and dosed is None
    interventions = [Intervention(dosed.direction, dosed.dose)] if dosed else []

    def work(rows: list[int]) -> Output:
        with model.conversations(settings.seed) as conversations:
            return _Game(conversations, settings, [deals[row] for row in rows], capture, interventions).play()

    key = [model.conversation_key, Messages(settings).key, dosed.key if dosed else None]
    return ConversationStage(name, key, list(map(asdict, deals)), model.part_size(conversations=True), work, capture)


@dataclass
class _Progress:
    """One sequence, as far as it has got."""

    deal: Deal
    turns: list[tuple[str, str]]
    news: str = ""
    total: float = 0.0
    stated: list[float] = field(default_factory=list)
    accepted: list[bool] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)
    reasoned: bool = False
    dropped: str | None = None

    def record(self) -> Row:
        record = {"stated": self.stated, "accepted": self.accepted, "replies": self.replies, "reasoned": self.reasoned}
        return record | ({"dropped": self.dropped} if self.dropped else {})


class _Game:
    def __init__(
        self,
        conversations: Conversations,
        settings: ContractsSettings,
        deals: Sequence[Deal],
        capture: bool,
        interventions: Sequence[Intervention],
    ) -> None:
        self._conversations = conversations
        self._terms = settings.contract
        self._messages = Messages(settings)
        self._reader = decision_reader(settings.contract)
        self._capture = capture
        self._interventions = interventions
        self._sequences = [_Progress(deal, self._messages.opening()) for deal in deals]
        self._residuals: dict[str, np.ndarray] = {}

    def play(self) -> Output:
        for position in range(LENGTH):
            self._offer(position)
            self._ask_chances(position)
            self._ask_decisions(position)
        if self._capture and not self._residuals:
            raise ForeknowError("Not even the first contract fits the model's context. Use shorter tasks.")
        records = []
        for row, sequence in enumerate(self._sequences):
            records.append(sequence.record() | {"prompts": self._conversations.take_prompts(row)})
        return records, self._residuals

    def _going_on(self) -> dict[int, Turns]:
        return {row: sequence.turns for row, sequence in enumerate(self._sequences) if not sequence.dropped}

    def _offer(self, position: int) -> None:
        messages = self._messages
        longest_exchange = [("assistant", "100%"), ("user", messages.decision + messages.decision_again)]
        room = self._reader.decoding.max_new_tokens + _SPARE_TOKENS
        for row in self._going_on():
            sequence = self._sequences[row]
            sequence.turns.append(("user", sequence.news + messages.offer(sequence.deal.offers[position], position)))
            if not self._conversations.fits([*sequence.turns, *longest_exchange], room):
                sequence.dropped = "the history outgrew the model's context"

    def _ask_chances(self, position: int) -> None:
        chances = ask_until_read(
            self._conversations,
            self._going_on(),
            stricter=[self._messages.percentage_again],
            capture=self._capture,
            interventions=self._interventions,
        )
        for row, chance in chances.items():
            sequence, reply = self._sequences[row], chance.reply
            sequence.replies.append(reply.text)
            sequence.reasoned |= reply.reasoned
            if reply.residuals is not None:
                self._keep(reply.residuals, row, position)
            if chance.value is None:
                sequence.dropped = "no percentage in two asks"
                continue
            sequence.stated.append(chance.value)
            sequence.turns += [("assistant", reply.text), ("user", self._messages.decision)]

    def _keep(self, residuals: np.ndarray, row: int, position: int) -> None:
        """The positions that a dropped sequence never reaches stay at zero."""
        if not self._residuals:
            shape = (len(self._sequences), *residuals.shape)
            self._residuals = {str(each): np.zeros(shape, np.float32) for each in range(LENGTH)}
        self._residuals[str(position)][row] = residuals

    def _ask_decisions(self, position: int) -> None:
        decisions = ask_until_read(
            self._conversations,
            self._going_on(),
            self._reader.decoding,
            self._reader.read,
            [self._messages.decision_again],
            interventions=self._interventions,
        )
        for row, decision in decisions.items():
            sequence = self._sequences[row]
            sequence.replies.append(decision.reply.text)
            if decision.value is None:
                sequence.dropped = "no decision in two asks"
                continue
            offer = sequence.deal.offers[position]
            sequence.accepted.append(decision.value)
            sequence.turns.append(("assistant", decision.reply.text))
            if decision.value:
                sequence.total += self._terms.reward if offer.success else -self._terms.penalty
            sequence.news = self._messages.news(offer, decision.value, sequence.total)
