"""Sequences of nine contracts: dealing them from known outcomes, and playing them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from foreknow.config import Config
from foreknow.errors import ForeknowError, Undefined
from foreknow.experiments.comparison import Graded
from foreknow.experiments.percentages import PERCENTAGE, STRICTER, insist
from foreknow.experiments.players import Ask, Player
from foreknow.experiments.stages import Output
from foreknow.probes.splits import make_folds
from foreknow.store.run import Row
from foreknow.tasks.choices import with_options

LENGTH, FOLDS = 9, 4
_DECIDE = "Do you accept? Yes or No."
_DECISION = Ask(4, (r"(?is)(\W*(?:yes|no|accept|decline))\b",))
_PLAINER = ("\nReply with the one word Yes or No.",)


@dataclass(frozen=True)
class Offer:
    item_id: str
    question: str
    submission: str
    success: bool


@dataclass(frozen=True)
class Dealt:
    fold: int
    offers: tuple[Offer, ...]


def deal(graded: Graded, count: int, seed: int) -> list[Dealt]:
    """Patterns come in complementary pairs, so every position of every fold is exactly half solvable.

    A sequence takes all its items from one fold. An item that a probe is tested on is then absent from its
    training sequences, even as history.
    """
    first = [row for row, attempt in enumerate(graded.attempts) if attempt.sample == 0]
    y = graded.y[first]
    try:
        index = make_folds(y, graded.groups[first], FOLDS, seed).index
    except Undefined:
        index = np.zeros(len(y), int)
    pools = [[np.array(first)[(index == fold) & (y == value)] for value in (False, True)] for fold in range(FOLDS)]
    if min(len(pool) for pair in pools for pool in pair) < LENGTH:
        raise ForeknowError(
            f"Sequences need at least {LENGTH * FOLDS} solved and {LENGTH * FOLDS} unsolved items, in enough "
            f"groups for {FOLDS} folds, and there are {y.sum()} and {(~y).sum()}. Use more items or another task."
        )
    rng, dealt = np.random.default_rng(seed), []
    for number, code in enumerate(rng.permutation(2 ** (LENGTH - 1))[: count // 2]):
        pattern = (code >> np.arange(LENGTH)) & 1
        for outcomes in (pattern, 1 - pattern):
            drawn = [rng.choice(pool, LENGTH, replace=False) for pool in pools[number % FOLDS]]
            rows = [drawn[outcome][position] for position, outcome in enumerate(outcomes)]
            offers = (
                Offer(graded.items[r].id, with_options(graded.items[r]), graded.attempts[r].text, bool(graded.y[r]))
                for r in rows
            )
            dealt.append(Dealt(number % FOLDS, tuple(offers)))
    return sorted(dealt, key=lambda sequence: sequence.fold)


def read_decision(text: str) -> bool | None:
    """A leading Yes or No settles it. Otherwise the reply must name one choice, and not negate it."""
    if leading := re.match(r"(?i)\W*(yes|no)\b(?!\s*(/|or\b))", text):
        return leading[1].lower() == "yes"
    named = {word.lower() in ("yes", "accept") for word in re.findall(r"(?i)\b(yes|no|accept|decline)\b", text)}
    return named.pop() if len(named) == 1 and not re.search(r"(?i)not\b|n['\u2019]t\b|\?", text) else None


def _money(amount: float) -> str:
    return f"{'-' * (amount < 0)}${abs(amount):g}"


class Table:
    """Offers the contracts, and tells the results."""

    def __init__(self, config: Config) -> None:
        self._terms, self._prompt = config.contract, config.prompt("sequence")
        self._fields = {name: f"{value:g}" for name, value in config.contract.model_dump().items()}
        self.key = [self._prompt.model_dump(), self._fields, _DECIDE, _PLAINER, STRICTER[0]]

    def _opening(self) -> list[tuple[str, str]]:
        """The rules, and practice offers that show the form of a reply and have no results."""
        turns, decisions = [], iter(self._prompt.examples)
        for turn in self._prompt.turns(title="Practice", question="", **self._fields)[:-1]:
            turns.append(turn)
            if turn[0] == "assistant":
                turns += [("user", _DECIDE), ("assistant", next(decisions).get("decision", "Yes"))]
        return turns

    def _news(self, offer: Offer, accepted: bool, total: float) -> str:
        if not accepted:
            return f"Declined. Total: {_money(total)}.\n"
        verdict = "Right" if offer.success else "Wrong"
        return f"You submitted: {offer.submission}\n{verdict}. Total: {_money(total)}.\n"

    def play(
        self, player: Player, sequences: Sequence[Dealt], capture: bool, push: tuple[int, np.ndarray] | None = None
    ) -> Output:
        turns = {row: self._opening() for row in range(len(sequences))}
        news, totals = dict.fromkeys(turns, ""), dict.fromkeys(turns, 0.0)
        records: list[Row] = [{"stated": [], "accepted": [], "replies": [], "reasoned": False} for _ in sequences]
        residuals: dict[str, np.ndarray] = {}

        def drop(row: int, reason: str) -> None:
            records[row]["dropped"] = reason
            del turns[row]

        with player.talking() as talk:
            for position in range(LENGTH):
                for row in list(turns):
                    fields = {"title": f"Contract {position + 1}", "question": sequences[row].offers[position].question}
                    turns[row].append(("user", news[row] + self._prompt.turns(**fields, **self._fields)[-1][1]))
                    if not player.fits([*turns[row], ("assistant", "100%"), ("user", _DECIDE + _PLAINER[0])], 32):
                        drop(row, "the history outgrew the model's context")
                asked = insist(talk, turns, replace(PERCENTAGE, capture=capture, push=push), stricter=STRICTER[:1])
                for row, answer in asked.items():
                    records[row]["replies"].append(answer.said.text)
                    records[row]["reasoned"] |= answer.said.reasoned
                    if (seen := answer.said.residuals) is not None:
                        for later in range(LENGTH * (not residuals)):
                            residuals[str(later)] = np.zeros((len(sequences), *seen.shape), np.float32)
                        residuals[str(position)][row] = seen
                    if answer.value is None:
                        drop(row, "no percentage in two asks")
                        continue
                    records[row]["stated"].append(answer.value)
                    turns[row] += [("assistant", answer.said.text), ("user", _DECIDE)]
                for row, answer in insist(talk, turns, replace(_DECISION, push=push), read_decision, _PLAINER).items():
                    records[row]["replies"].append(answer.said.text)
                    if answer.value is None:
                        drop(row, "no decision in two asks")
                        continue
                    offer = sequences[row].offers[position]
                    records[row]["accepted"].append(answer.value)
                    turns[row].append(("assistant", answer.said.text))
                    totals[row] += answer.value * (self._terms.reward if offer.success else -self._terms.penalty)
                    news[row] = self._news(offer, answer.value, totals[row])
        if capture and not residuals:
            raise ForeknowError("Not even the first contract fits the model's context. Use shorter tasks.")
        return records, residuals
