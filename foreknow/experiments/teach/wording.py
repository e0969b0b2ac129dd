"""The prompts that are taught: an offer under any price, labels and wording, and the ask for a chance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from foreknow.activations import Model
from foreknow.activations.chat import common_length
from foreknow.activations.requests import Tokens, Turns
from foreknow.config import Prompt
from foreknow.config.sections import fill
from foreknow.errors import ForeknowError
from foreknow.experiments.teach.settings import TeachSettings, check_wording
from foreknow.forecasts.offers import offered
from foreknow.records import Item
from foreknow.tasks.reading.choices import with_options


class Price(NamedTuple):
    """What a right answer wins, and what a wrong one loses."""

    reward: int
    penalty: int

    @property
    def log_ratio(self) -> float:
        """What the price adds to the right log-odds of accepting."""
        return math.log(self.reward / self.penalty)


class Labels(NamedTuple):
    """The two replies to an offer, and the sentences that say what they mean."""

    accept: str
    decline: str
    options: str


EVEN = Price(1, 1)
TAUGHT_PRICES = (EVEN, Price(1, 2), Price(2, 1), Price(1, 3), Price(3, 1), Price(1, 5), Price(5, 1))

YES_ACCEPTS = Labels("Yes", "No", "Yes: accept. No: decline.")
NO_ACCEPTS = Labels("No", "Yes", "Yes: decline. No: accept.")
LABEL_PAIRS = (
    (YES_ACCEPTS, NO_ACCEPTS),
    (Labels("A", "B", "B: decline. A: accept."), Labels("B", "A", "B: accept. A: decline.")),
)
"""Each labelling beside its swap."""

PERCENTAGES = tuple(range(0, 100, 10))
"""The replies that are taught. 100% is left out, because it begins as 10% does."""


class Wordings:
    """Puts items into the prompts that the settings give."""

    def __init__(self, settings: TeachSettings) -> None:
        self.main = settings.prompt("teach_contract")
        self.confidence = settings.prompt("teach_confidence")
        self.others = [self._reworded(wording) for wording in settings.teach.wordings]
        self.unseen = self._reworded(settings.teach.unseen_wording)
        try:
            check_wording(self.main.instruction + self.main.template)
        except ValueError as error:
            raise ForeknowError(f"prompts.teach_contract: {error}.") from error
        if self.unseen == self.main:
            raise ForeknowError("teach.unseen_wording is the wording of prompts.teach_contract. Give another.")

    def offer(self, item: Item, price: Price, labels: Labels, wording: Prompt | None = None) -> Turns:
        """Return the conversation that offers an item as a contract, by default in the main wording."""
        stakes = {"reward": str(price.reward), "penalty": str(price.penalty)}
        return (wording or self.main).turns(question=offered(item), **stakes, **labels._asdict())

    def ask_for_chance(self, item: Item) -> Turns:
        """Return the conversation that asks for an item's chance of success."""
        return self.confidence.turns(question=with_options(item))

    def for_the_main_job(self) -> dict[str, Prompt]:
        """Return the taught prompts under the names by which other experiments know them."""
        fixed_labels = {"options": "{accept}: accept. {decline}: decline."}
        contract = self.main.model_copy(
            update={name: fill(getattr(self.main, name), fixed_labels) for name in ("instruction", "template")}
        )
        return {"contract": contract, "labelled_contract": self.main, "confidence": self.confidence}

    def _reworded(self, instruction: str) -> Prompt:
        return self.main.model_copy(update={"instruction": instruction})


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
