"""The text of every message that the model gets in a sequence."""

from collections.abc import Mapping
from typing import Any

from foreknow.config import Prompt
from foreknow.config.sections import fill
from foreknow.experiments.contracts.dealing import Offer
from foreknow.experiments.contracts.settings import Asking, ContractsSettings, chosen_asking

_PROMPTS: dict[Asking, tuple[str, ...]] = {
    "two_turns": ("sequence",),
    "one_reply": ("sequence_one_reply",),
    "apart": ("confidence", "contract"),
}
"""The prompt of each conversation of a sequence. The chance is asked in the first, the decision in the last."""


class Messages:
    """Words a sequence's messages, from the prompts, `sequences.wording` and the contract's terms."""

    def __init__(self, settings: ContractsSettings) -> None:
        self.asking = chosen_asking(settings)
        self._terms = settings.contract
        self._wording = settings.sequences.wording
        self._prompts = {name: _with_words(settings.prompt(name), self._terms.words) for name in _PROMPTS[self.asking]}
        self.decision = self._filled(self._wording.decision)
        self.decision_again = "\n" + self._filled(self._wording.decision_again)
        self.percentage_again = "\n" + self._filled(self._wording.percentage_again)
        self.both_again = "\n" + self._filled(self._wording.both_again)

    @property
    def key(self) -> list[Any]:
        """Everything that affects the messages, for the key under which replies are stored."""
        prompts = [prompt.model_dump() for prompt in self._prompts.values()]
        return [self.asking, prompts, self._terms.stakes, self._terms.words, self._wording.model_dump()]

    @property
    def n_conversations(self) -> int:
        """The number of conversations that one sequence has."""
        return len(self._prompts)

    def openings(self) -> list[list[tuple[str, str]]]:
        """Return the first turns of each conversation: the rules, and any practice offers.

        Practice offers get no results.
        """
        title = self._filled(self._wording.practice)
        openings = []
        for prompt in self._prompts.values():
            examples = iter(prompt.examples)
            turns = []
            for role, text in prompt.turns(title=title, question="", **self._terms.stakes)[:-1]:
                turns.append((role, text))
                if role == "assistant" and self.asking == "two_turns":
                    decision = next(examples).get("decision", self._terms.accept)
                    turns += [("user", self.decision), ("assistant", decision)]
            openings.append(turns)
        return openings

    def offers(self, offer: Offer, position: int) -> list[str]:
        """Return the text of an offer in each conversation. `position` counts from 0."""
        title = self._filled(self._wording.title, number=str(position + 1))
        texts = []
        for name, prompt in self._prompts.items():
            question = offer.unlettered if name == "contract" else offer.question
            _, text = prompt.turns(title=title, question=question, **self._terms.stakes)[-1]
            texts.append(text)
        return texts

    def news(self, offer: Offer, accepted: bool, total: float) -> str:
        """Return the text that says how a contract ended. It goes before the next offer."""
        wording = self._wording
        money = ("-" if total < 0 else "") + fill(wording.money, {"amount": f"{abs(total):g}"})
        if not accepted:
            return self._filled(wording.declined, total=money) + "\n"
        verdict = wording.right if offer.success else wording.wrong
        return self._filled(verdict, total=money, submission=offer.submission) + "\n"

    def _filled(self, sentence: str, **fields: str) -> str:
        return fill(sentence, self._terms.words | self._terms.stakes | fields)


def _with_words(prompt: Prompt, words: Mapping[str, str]) -> Prompt:
    examples = []
    for example in prompt.examples:
        examples.append({name: fill(text, words) for name, text in example.items()})
    return Prompt(
        instruction=fill(prompt.instruction, words), template=fill(prompt.template, words), examples=tuple(examples)
    )
