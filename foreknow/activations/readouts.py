"""What a dose-response measures. These three are read from the next token, so all their doses share one pass."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import logsumexp, softmax

from foreknow.activations.chat import common_length
from foreknow.activations.model import Model
from foreknow.activations.requests import Grid, Query, Tokens
from foreknow.errors import ForeknowError


@dataclass(frozen=True)
class Measured:
    """A readout's values, and what the likeliest reply was."""

    values: Float[np.ndarray, "*cases"]
    chosen: Bool[np.ndarray, "*cases"] | None = None
    """Whether the likeliest next token begins the first word."""
    valid: Bool[np.ndarray, "*cases"] | None = None
    """Whether it begins any of the readout's words."""


@dataclass(frozen=True)
class Reading:
    """A readout as it applies to one model and its prompts."""

    queries: Sequence[Query]
    tokens: list[int]
    read: Callable[[Grid], Measured]
    divergence: bool = False
    appended: int = 0
    """How many tokens of the reply have joined each query."""


class NextToken(ABC):
    """A readout of the distribution over the next token."""

    @abstractmethod
    def reading(self, model: Model, queries: Sequence[Query]) -> Reading: ...


@dataclass(frozen=True)
class LogOdds(NextToken):
    """The log-odds that the reply begins with `word` rather than with `other`.

    Each is read from its first token, in any usual case and with or without a space. Without `other`, the
    first token of `word` as it is written stands against all other tokens.
    """

    word: str
    other: str | None = None

    def __post_init__(self) -> None:
        words = [self.word] if self.other is None else [self.word, self.other]
        if not all(isinstance(word, str) and word.strip() for word in words):
            raise ForeknowError('LogOdds takes one or two words, such as LogOdds("Yes", "No").')

    def reading(self, model: Model, queries: Sequence[Query]) -> Reading:
        if self.other is None:
            return self._against_the_rest(queries, _shared_tokens(model, queries, self.word)[0])
        first, second = model.chat.first_tokens(self.word, self.other)

        def read(grid: Grid) -> Measured:
            ours, theirs = np.split(grid.logprobs.astype(float), [len(first)], axis=-1)
            log_odds = logsumexp(ours, axis=-1) - logsumexp(theirs, axis=-1)
            return Measured(log_odds, np.isin(grid.top_token, first), np.isin(grid.top_token, first + second))

        return Reading(queries, first + second, read)

    @staticmethod
    def _against_the_rest(queries: Sequence[Query], token: int) -> Reading:
        def read(grid: Grid) -> Measured:
            logprobs = grid.logprobs[..., 0].astype(float)
            the_rest = np.log(-np.expm1(np.minimum(logprobs, -1e-7)))
            return Measured(logprobs - the_rest, grid.top_token == token)

        return Reading(queries, [token], read)


@dataclass(frozen=True)
class Expectation(NextToken):
    """The mean of some replies' values, weighed by their chances, as in `Expectation({"1": 1, "2": 2, "3": 3})`.

    Tokens that all the replies start with join the prompt. The next token must then tell them apart.
    """

    values: Mapping[str, float]

    def __post_init__(self) -> None:
        if not isinstance(self.values, Mapping) or not all(isinstance(text, str) for text in self.values):
            raise ForeknowError('Expectation takes the value of each reply\'s text, such as {"1": 1, "2": 2}.')

    def reading(self, model: Model, queries: Sequence[Query]) -> Reading:
        replies = [_shared_tokens(model, queries, text) for text in self.values]
        shared = common_length(min(replies), max(replies)) if replies else 0
        tokens = [reply[shared] for reply in replies if len(reply) > shared]
        if len(replies) < 2 or len(set(tokens)) < len(replies):
            raise ForeknowError(
                f"Expectation needs two or more replies that one token tells apart, and {list(self.values)} are "
                "not such. Use single digits or letters, or a function that calls model.score."
            )

        def read(grid: Grid) -> Measured:
            means = softmax(grid.logprobs.astype(float), axis=-1) @ np.array(list(self.values.values()))
            return Measured(means, valid=np.isin(grid.top_token, tokens))

        extended = [replace(query, tokens=query.tokens + replies[0][:shared]) for query in queries]
        return Reading(extended, tokens, read, appended=shared)


@dataclass(frozen=True)
class Divergence(NextToken):
    """How far steering moves the whole next-token distribution: KL(unsteered, steered), in nats."""

    def reading(self, model: Model, queries: Sequence[Query]) -> Reading:
        return Reading(queries, [0], lambda grid: Measured(np.asarray(grid.divergence)), divergence=True)


def _shared_tokens(model: Model, queries: Sequence[Query], text: str) -> Tokens:
    """The tokens of a reply, which must be the same after every prompt."""
    one_of_each_ending = {query.raw_text: query for query in queries}.values()
    found = {model.tokens_after(query, text) for query in one_of_each_ending}
    if len(found) > 1:
        raise ForeknowError(f"{text!r} has other tokens after some prompts than after others. End them all alike.")
    return found.pop()
