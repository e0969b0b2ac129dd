"""All that is said to the model in a sequence."""

from collections.abc import Mapping
from typing import Any

from foreknow.config import ContractConfig, Prompt
from foreknow.config.sections import fill
from foreknow.experiments.contracts.dealing import Offer
from foreknow.experiments.contracts.settings import ContractsSettings, Wording


class Messages:
    """The prompt `sequence` and the settings `sequences.wording`, under the contract's terms."""

    def __init__(self, settings: ContractsSettings) -> None:
        self._terms = settings.contract
        self._wording = settings.sequences.wording
        self._prompt = _with_words(settings.prompt("sequence"), self._terms.words)
        self.decision = self._filled(self._wording.decision)
        self.decision_again = "\n" + self._filled(self._wording.decision_again)
        self.percentage_again = "\n" + self._filled(self._wording.percentage_again)

    @property
    def key(self) -> list[Any]:
        """Stored sequences are found by this, so the wording and the words join it only when they are changed."""
        key: list[Any] = [self._prompt.model_dump(), self._terms.stakes]
        key += [self.decision, [self.decision_again], self.percentage_again]
        if self._wording != Wording() or self._terms.words != ContractConfig().words:
            key += [self._wording.model_dump(exclude_defaults=True), self._terms.words]
        return key

    def opening(self) -> list[tuple[str, str]]:
        """The rules, and practice offers that show the form of a reply and have no results."""
        title = self._filled(self._wording.practice)
        examples = iter(self._prompt.examples)
        turns = []
        for role, text in self._prompt.turns(title=title, question="", **self._terms.stakes)[:-1]:
            turns.append((role, text))
            if role == "assistant":
                turns += [("user", self.decision), ("assistant", next(examples).get("decision", self._terms.accept))]
        return turns

    def offer(self, offer: Offer, position: int) -> str:
        title = self._filled(self._wording.title, number=str(position + 1))
        _, text = self._prompt.turns(title=title, question=offer.question, **self._terms.stakes)[-1]
        return text

    def news(self, offer: Offer, accepted: bool, total: float) -> str:
        """How a contract ended. It goes before the next offer."""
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
