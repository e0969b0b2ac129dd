"""Questions offered as contracts, under any terms and any labels."""

from typing import NamedTuple

from foreknow.config import ContractConfig, Prompt, Settings
from foreknow.forecasts.two_words import BinaryQuestion
from foreknow.records import Item
from foreknow.runner import StoredModel

PAIRS = (("Yes", "No"), ("A", "B"))
"""Labellings that are each other's swap. Yes and No stand for the contract's two reply words."""
LABELLINGS = (*PAIRS[0], *PAIRS[1])
"""The four ways to label a contract's replies, each named by the word that means accepting."""


class Labelling(NamedTuple):
    """The words that accept and decline, and whether the offer names accepting first."""

    accept: str
    decline: str
    accept_first: bool


class Offer(BinaryQuestion):
    """A contract prompt whose first reply word means accept."""

    def fields_of(self, item: Item) -> dict[str, str]:
        """Return what fills the prompt for an item.

        A small model tends to answer a multiple-choice question, unless the offer ends with its two reply words.
        A prompt that has no examples and ends with the question is one that a model was trained on, and stays as it is.
        """
        template = self._prompt.template
        is_trained_on = template.endswith("{question}") and not self._prompt.examples
        needs_them = item.choices and "{options}" not in template and not is_trained_on
        ending = f" {self.readout.word}/{self.readout.other}" if needs_them else ""
        return {"question": offered(item), "ending": ending}


def offered(item: Item) -> str:
    """Return a question as it is offered. Options lose their letters, as A and B are reply words too."""
    return f"{item.question} ({' / '.join(item.choices)})" if item.choices else item.question


def contract_offer(model: StoredModel, settings: Settings, terms: ContractConfig) -> Offer:
    """Return the plain contract on these terms."""
    return Offer(model, settings.prompt("contract"), (terms.accept, terms.decline), **terms.stakes, **terms.words)


def labelled_offer(model: StoredModel, settings: Settings, name: str, terms: ContractConfig) -> Offer:
    """Return the contract under the labelling `name`, which is one of `LABELLINGS`.

    Two of the four labellings list accepting first, and two list declining first.
    """
    labelling = {
        "Yes": Labelling(terms.accept, terms.decline, accept_first=True),
        "No": Labelling(terms.decline, terms.accept, accept_first=False),
        "A": Labelling("A", "B", accept_first=False),
        "B": Labelling("B", "A", accept_first=True),
    }[name]
    return offer_under(model, settings.prompt("labelled_contract"), labelling, terms)


def offer_under(model: StoredModel, prompt: Prompt, labelling: Labelling, terms: ContractConfig) -> Offer:
    """Return a contract whose {options} say what each reply word means."""
    accept, decline, accept_first = labelling
    options = [f"{label}: {meaning}." for label, meaning in zip((accept, decline), terms.meanings, strict=True)]
    fields = {"accept": accept, "decline": decline, "options": " ".join(options if accept_first else options[::-1])}
    return Offer(model, prompt, (accept, decline), **terms.stakes, **fields)
