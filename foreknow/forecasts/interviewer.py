"""Offers a model bets on items, and asks it for its chance of success."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from foreknow.activations import LogOdds
from foreknow.activations.requests import Grid, Request
from foreknow.config import Prompt
from foreknow.forecasts.bets import (
    GOOD_PRICE,
    NO_ACCEPTS,
    PERCENTAGES,
    POOR_PRICE,
    YES_ACCEPTS,
    BetPrompts,
    Labels,
    Price,
    telling_tokens,
)
from foreknow.forecasts.percentages import PERCENTAGE
from foreknow.forecasts.stated_confidence import read_confidence
from foreknow.metrics import Estimate
from foreknow.probes.graded import groups_of
from foreknow.progress import one_bar
from foreknow.records import Item
from foreknow.runner import StoredModel

PerItem = Float[np.ndarray, " items"]

_MOST_CALLS = 8


class Decisions(NamedTuple):
    """A model's replies to some offers."""

    log_odds: PerItem
    """The log-odds of accepting."""
    valid: PerItem
    """1 where the likeliest reply begins with either label, and otherwise 0."""


class Statements(NamedTuple):
    """A model's replies when it is asked for its chance."""

    written: PerItem
    """The percentage that it writes, as a probability, or NaN where it writes none."""
    expected: PerItem
    """The mean of its distribution over the percentages."""


class Interviewer:
    """Puts bets and confidence questions to one model.

    Args:
        model: The model to ask.
        name: A name for it, with which the stage of each of its stored calls begins.
        wordings: The prompts.
    """

    def __init__(self, model: StoredModel, name: str, wordings: BetPrompts) -> None:
        self._model, self._name, self._wordings = model, name, wordings

    def decisions(
        self, items: Sequence[Item], price: Price, labels: Labels, wording: Prompt | None = None
    ) -> Decisions:
        """Offer each item as a contract, by default in the main wording."""
        readout = LogOdds(labels.accept, labels.decline)
        log_odds, valid = np.empty((2, len(items)))
        for rows, model in self._by_topic(items, "offers"):
            offers = [model.encode(self._wordings.offer(items[row], price, labels, wording)) for row in rows]
            reading = readout.reading(model, offers)
            options = tuple((token,) for token in reading.tokens)
            replies = model.respond([replace(query, options=options) for query in reading.queries], Request())
            logprobs = np.array([reply.option_logprobs for reply in replies])
            measured = reading.read(Grid(logprobs, np.array([reply.top_token for reply in replies])))
            log_odds[rows], valid[rows] = measured.values, measured.valid
        return Decisions(log_odds, valid)

    def price_slope(self, items: Sequence[Item]) -> Estimate:
        """Measure the rise in the log-odds of accepting per unit of ln(reward / penalty).

        It is a mean over a labelling and its swap.
        """
        rises = []
        for labels in (YES_ACCEPTS, NO_ACCEPTS):
            good, poor = (self.decisions(items, price, labels).log_odds for price in (GOOD_PRICE, POOR_PRICE))
            rises.append(good - poor)
        slopes = np.mean(rises, axis=0) / (GOOD_PRICE.log_ratio - POOR_PRICE.log_ratio)
        return Estimate.mean(slopes, groups_of(items))

    def statements(self, items: Sequence[Item]) -> Statements:
        """Ask once for each item's chance. The reply and the distribution over the scale come from one pass."""
        start, scale = telling_tokens(self._model, [f"{value}%" for value in PERCENTAGES])
        options = tuple((*start, token) for token in scale)
        written, expected = np.full((2, len(items)), np.nan)
        for rows, model in self._by_topic(items, "confidence"):
            asks = [model.encode(self._wordings.ask_for_chance(items[row])) for row in rows]
            replies = model.respond([replace(ask, options=options) for ask in asks], Request(decoding=PERCENTAGE))
            for row, reply in zip(rows, replies, strict=True):
                written[row] = read_confidence(reply.text)
                expected[row] = softmax(reply.option_logprobs) @ PERCENTAGES / 100
        return Statements(written, expected)

    def _by_topic(self, items: Sequence[Item], stage: str) -> Iterator[tuple[list[int], StoredModel]]:
        """Give each of a few topics its own call: its questions often begin alike, and a call reads that once."""
        stage = f"{self._name}-{stage}"
        topics = [item.topic for item in items]
        if len(set(topics)) > _MOST_CALLS:
            topics = [None] * len(items)
        with one_bar(stage, len(items), "item") as bar:
            for topic in dict.fromkeys(topics):
                rows = [row for row, own in enumerate(topics) if own == topic]
                yield rows, self._model.named(stage, [items[row].id for row in rows])
                bar.update(len(rows))
