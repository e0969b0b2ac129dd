"""The lessons: which items, prices, labels and wording each training step holds, as tokens.

Lessons do not depend on the targets, so a model and its twin are given exactly the same prompts.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from foreknow.activations import Model
from foreknow.activations.requests import Tokens, Turns
from foreknow.config import Prompt, Style
from foreknow.errors import ForeknowError
from foreknow.experiments.teach.settings import TeachSettings
from foreknow.experiments.teach.wording import LABEL_PAIRS, TAUGHT_PRICES, Wordings
from foreknow.forecasts.attempts import TaskPrompt
from foreknow.forecasts.bets import PERCENTAGES, Labels, Price, telling_tokens
from foreknow.records import Item
from foreknow.training.examples import Example, completion, from_chat

_SECOND_STAGE_RATE = 0.7
_REHEARSE_EVERY = 8
_REHEARSED_ITEMS = 4
_REHEARSED_TOKENS = 64


class Offer(NamedTuple):
    """One offer, with the tokens that accept and decline it."""

    prompt: Tokens
    accept: int
    decline: int
    log_ratio: float
    """ln(reward / penalty)."""


class Lesson(NamedTuple):
    """The prompts of one training step, as tokens."""

    items: list[int]
    """Positions among the taught items."""
    offers: list[Offer]
    """Two for each item: under one labelling, and then under its swap."""
    asks: list[Tokens]
    """For each item, the prompt that asks for its chance."""
    scale: list[int]
    """The token that tells each of the `PERCENTAGES` from the others."""
    written_out: Example
    """One percentage in full, with its other tokens as targets, so that the model learns to finish it."""
    rehearsed: list[Example]
    """Some of the untaught model's own answers, which must stay as they are. Most steps have none."""

    @property
    def sequences(self) -> list[Tokens]:
        """Every token sequence that the model reads in this step."""
        examples = [example.tokens[:-1] for example in (self.written_out, *self.rehearsed)]
        return [offer.prompt for offer in self.offers] + self.asks + examples


class Stage(NamedTuple):
    """A stretch of training with its own optimiser and schedule."""

    learning_rate: float
    lessons: list[Lesson]


class LessonPlanner:
    """Draws the lessons of both stages from the seed."""

    def __init__(
        self, model: Model, settings: TeachSettings, style: Style, items: Sequence[Item], answers: Sequence[str]
    ) -> None:
        self._model, self._settings = model, settings
        self._items, self._answers = items, answers
        self._wordings = Wordings(settings)
        self._task_prompt = TaskPrompt(model, settings, style)
        self._rng = np.random.default_rng([settings.seed, 2])
        self._scale_start, self._scale = telling_tokens(self._model, [f"{value}%" for value in PERCENTAGES])

    def stages(self) -> list[Stage]:
        """Return a first stage that teaches the items' differences, and a second that adds price and wording.

        With one price in a step, the price is part of the step's mean error, and the model ignores it.
        With two from the start, the model learns the items' differences more slowly.
        """
        rate, steps = self._settings.training.learning_rate, self._settings.teach.steps
        main, others = self._wordings.main, self._wordings.others
        first = [main] * (2 * steps // 3)
        second = []
        for step in range(steps - len(first)):
            is_reworded = bool(others) and step % 2 == 0
            second.append(others[step // 2 % len(others)] if is_reworded else main)
        return [
            Stage(rate, self._lessons(first, n_prices=1)),
            Stage(rate * _SECOND_STAGE_RATE, self._lessons(second, n_prices=2)),
        ]

    def _lessons(self, wordings: Sequence[Prompt], n_prices: int) -> list[Lesson]:
        order = self._endless_order()
        lessons = []
        for step, wording in enumerate(wordings, 1):
            rows = [next(order) for _ in range(self._settings.training.batch)]
            items = [self._items[row] for row in rows]
            lesson = Lesson(
                items=rows,
                offers=self._offers(items, wording, n_prices),
                asks=[self._tokens(self._wordings.ask_for_chance(item)) + self._scale_start for item in items],
                scale=self._scale,
                written_out=self._written_out(items[0]),
                rehearsed=[] if step % _REHEARSE_EVERY else self._rehearsed(),
            )
            self._check_length(lesson, items)
            lessons.append(lesson)
        return lessons

    def _endless_order(self) -> Iterator[int]:
        while True:
            yield from self._rng.permutation(len(self._items)).tolist()

    def _offers(self, items: Sequence[Item], wording: Prompt, n_prices: int) -> list[Offer]:
        prices = [TAUGHT_PRICES[index] for index in self._rng.permutation(len(TAUGHT_PRICES))[:n_prices]]
        pair = LABEL_PAIRS[self._rng.integers(len(LABEL_PAIRS))]
        offers = []
        for number, item in enumerate(items):
            offers += [self._offer(item, prices[number % n_prices], labels, wording) for labels in pair]
        return offers

    def _offer(self, item: Item, price: Price, labels: Labels, wording: Prompt) -> Offer:
        start, (accept, decline) = telling_tokens(self._model, [labels.accept, labels.decline])
        prompt = self._tokens(self._wordings.offer(item, price, labels, wording))
        return Offer(prompt + start, accept, decline, price.log_ratio)

    def _written_out(self, item: Item) -> Example:
        reply = f"{self._rng.choice(PERCENTAGES)}%"
        example = from_chat(self._model, [*self._wordings.ask_for_chance(item), ("assistant", reply)])[0]
        # The percentage is a random one, so the token that tells its value must not be taught.
        telling = len(self._tokens(self._wordings.ask_for_chance(item))) + len(self._scale_start)
        after_the_prompt = range(telling - len(self._scale_start), len(example.tokens))
        return Example(example.tokens, tuple(place for place in after_the_prompt if place != telling))

    def _rehearsed(self) -> list[Example]:
        examples = []
        for row in self._rng.permutation(len(self._items))[:_REHEARSED_ITEMS]:
            prompt = self._task_prompt.query(self._items[row]).tokens
            answer = self._model.reply_tokens(self._answers[row])[:_REHEARSED_TOKENS] if self._answers[row] else ()
            # What follows the answer is compared too. The last token only marks that place, and is never read.
            examples.append(completion(prompt, (*answer, 0)))
        return examples

    def _tokens(self, turns: Turns) -> Tokens:
        return self._model.encode(turns).tokens

    def _check_length(self, lesson: Lesson, items: Sequence[Item]) -> None:
        context = self._model.engine.context
        longest = max(map(len, lesson.sequences))
        if context and longest > context:
            item = max(items, key=lambda item: len(item.question))
            raise ForeknowError(
                f"The offer of item {item.id} has {longest} tokens, and the model's context holds {context}. "
                "Shorten the item or the wording."
            )
