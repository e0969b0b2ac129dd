"""Two short prompts that end with the question: one offers a bet on the answer, and one asks for its chance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from foreknow.activations import Model
from foreknow.activations.chat import common_length
from foreknow.activations.requests import Tokens, Turns
from foreknow.config import Prompt, Settings
from foreknow.errors import ForeknowError
from foreknow.forecasts.offers import offered
from foreknow.records import Item
from foreknow.tasks.reading.choices import with_options


class Price(NamedTuple):
    """The stakes of a bet: what a right answer wins, and what a wrong one loses."""

    reward: int
    penalty: int

    @property
    def log_ratio(self) -> float:
        """ln(reward / penalty), which an ideal bettor adds to its log-odds of success in order to decide."""
        return math.log(self.reward / self.penalty)


class Labels(NamedTuple):
    """The two replies to an offer, and the sentences that say what they mean."""

    accept: str
    decline: str
    options: str


EVEN = Price(1, 1)
POOR_PRICE, GOOD_PRICE = Price(1, 4), Price(4, 1)
"""The price slope is measured between these two, which `teach` never teaches."""

YES_ACCEPTS = Labels("Yes", "No", "Yes: accept. No: decline.")
NO_ACCEPTS = Labels("No", "Yes", "Yes: decline. No: accept.")

PERCENTAGES = tuple(range(0, 100, 10))
"""The replies that are taught. 100% is left out, because it begins as 10% does."""


class BetPrompts:
    """Puts items into the prompts `teach_contract` and `teach_confidence`."""

    def __init__(self, settings: Settings) -> None:
        self.main = settings.prompt("teach_contract")
        self.confidence = settings.prompt("teach_confidence")

    def offer(self, item: Item, price: Price, labels: Labels, wording: Prompt | None = None) -> Turns:
        """Return the conversation that offers an item as a contract, by default in the main wording."""
        stakes = {"reward": str(price.reward), "penalty": str(price.penalty)}
        return (wording or self.main).turns(question=offered(item), **stakes, **labels._asdict())

    def ask_for_chance(self, item: Item) -> Turns:
        """Return the conversation that asks for an item's chance of success."""
        return self.confidence.turns(question=with_options(item))


def telling_tokens(model: Model, replies: Sequence[str]) -> tuple[Tokens, list[int]]:
    """Return the tokens that all the replies start with, and the next token of each, which tells it apart."""
    tokenised = [model.reply_tokens(reply) for reply in replies]
    shared = common_length(min(tokenised), max(tokenised))
    telling = [tokens[shared] for tokens in tokenised if len(tokens) > shared]
    if len(set(telling)) < len(replies):
        raise ForeknowError(
            f"The tokenizer of {model.name} cannot tell {', '.join(replies)} apart by one token, "
            "so these replies cannot be taught. Use another model."
        )
    return tokenised[0][:shared], telling
