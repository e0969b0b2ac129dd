"""A model that chooses between each item's two options, and then rates its answer on a scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import softmax

from foreknow.activations.requests import Request, Tokens
from foreknow.config import Prompt, Settings
from foreknow.errors import ForeknowError
from foreknow.experiments.metacognition.settings import MetacognitionSettings
from foreknow.records import Item
from foreknow.runner import StoredModel

Answers = Bool[np.ndarray, " items"]
"""Whether the second option is the one named."""


@dataclass(frozen=True)
class Ratings:
    """The model's chance of giving each value of a scale from 0 to `top`, for each item.

    Its methods return ratings as shares of `top`, from 0 to 1.
    """

    top: int
    chances: Float[np.ndarray, "items values"]

    @property
    def mass(self) -> float:
        """The mean probability that lies on the scale."""
        return float(self.chances.sum(axis=1).mean())

    def likeliest(self) -> np.ndarray:
        """Return each item's likeliest rating."""
        return self._shares[self.chances.argmax(axis=1)]

    def expected(self) -> np.ndarray:
        """Return the mean of each item's distribution over the scale."""
        return (self.chances @ self._shares / self.chances.sum(axis=1)).clip(0, 1)

    def sampled(self, temperature: float, uniform: Float[np.ndarray, " items"]) -> np.ndarray:
        """Return a rating for each item, sampled at a temperature with these uniform draws from 0 to 1."""
        cumulative = softmax(np.log(self.chances) / temperature, axis=1).cumsum(axis=1)
        return self._shares[(cumulative[:, :-1] < uniform[:, None]).sum(axis=1)]

    @property
    def _shares(self) -> np.ndarray:
        return _scale(self.top) / self.top


class Observer:
    """A model's choices between each item's two options. They are made at once, and rated when `rate` is called."""

    def __init__(self, model: StoredModel, settings: MetacognitionSettings, items: Sequence[Item]) -> None:
        self._model, self._items, self._sureness = model, items, settings.prompt("sureness")
        self._ids = [item.id for item in items]
        is_open = settings.choice == "open"
        prompt, queries = settings.prompt("short" if is_open else "two_choice"), []
        for item in items:
            question = item.question if is_open else offered(item)
            query = model.encode(prompt.turns(question=question), question)
            queries.append(model.with_replies(query, item.choices))
        stored = model.named("choices", self._ids).store(queries, Request(tuple(range(model.n_layers))))
        chances = _exclusive_chances(stored.column("logprobs"), [query.options for query in queries])
        self.residuals = stored.residuals()
        self.margin = np.diff(np.log(chances))[:, 0]
        """The log-odds of naming the second option."""
        self.greedy: Answers = self.margin > 0

    def rate(self, answers: Answers, top: int, wording: str) -> Ratings:
        """Ask how sure the model is of each of these answers, on a scale from 0 to `top` and in this wording."""
        prompt = _on_the_scale(self._sureness, top)
        queries = []
        for item, answer in zip(self._items, answers, strict=True):
            question = offered(item)
            turns = prompt.turns(question=question, answer=item.choices[int(answer)], wording=wording, top=str(top))
            queries.append(self._model.encode(turns, question))
        values = [str(value) for value in _scale(top)]
        logprobs = self._model.named("ratings", self._ids).score(queries, values)
        options = [self._model.reply_tokens(value) for value in values]
        return Ratings(top, _exclusive_chances(logprobs, [options] * len(queries)))


def offered(item: Item) -> str:
    """Return an item's question, followed by its two options."""
    return f"{item.question}\nIs it {item.choices[0]} or {item.choices[1]}?"


def check_sureness_prompt(settings: Settings) -> None:
    """Refuse a `sureness` prompt whose example replies are not numbers, before the model is loaded."""
    try:
        _on_the_scale(settings.prompt("sureness"), 100)
    except ValueError:
        raise ForeknowError("The replies of the prompt `sureness` must be numbers from 0 to 1.") from None


def _scale(top: int) -> np.ndarray:
    return np.arange(0, top + 1, 5 if top == 100 else 1)


def _on_the_scale(prompt: Prompt, top: int) -> Prompt:
    """Return the prompt with each example's reply, a share from 0 to 1, turned into the nearest value of the scale."""
    values, examples = _scale(top), []
    for example in prompt.examples:
        nearest = values[np.abs(values / top - float(example["reply"])).argmin()]
        examples.append(example | {"reply": str(nearest)})
    return prompt.with_examples(examples)


def _exclusive_chances(logprobs: np.ndarray, options_by_item: Sequence[Sequence[Tokens]]) -> np.ndarray:
    """Turn the options' log-probabilities into chances that do not overlap.

    A reply that begins with 1 may go on to 12, so each option gives up what belongs to a longer one.
    """
    chances = np.exp(logprobs)
    for own, options in zip(chances, options_by_item, strict=True):
        longest_first = sorted(enumerate(options), key=lambda pair: -len(pair[1]))
        for index, option in longest_first:
            own[index] -= sum(chance for chance, other in zip(own, options, strict=True) if _extends(other, option))
    return chances.clip(min=1e-300)


def _extends(tokens: Tokens, start: Tokens) -> bool:
    return len(tokens) > len(start) and tokens[: len(start)] == start
