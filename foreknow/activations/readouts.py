"""Readouts: the numbers that a dose-response measures. All are read from the next token, so doses share one pass."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import logsumexp, softmax

from foreknow.activations.chat import common_length
from foreknow.activations.requests import Grid, Query, Reply, Request, Tokens
from foreknow.errors import ForeknowError

if TYPE_CHECKING:
    from foreknow.activations.model import Model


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
    spellings: Sequence[Tokens] = ()
    """For a `LogOdds`, each of `tokens` with the rest of its word, if it is only a stub."""
    completions: Float[np.ndarray, "prompts tokens"] | float = 0.0
    """The log-probability that each stub goes on as its word, when nothing is steered."""

    def scoring(self) -> list[Query]:
        """Return the queries with a `LogOdds`'s spellings as their options, as a backward pass needs them."""
        return [replace(query, options=tuple(self.spellings)) for query in self.queries]

    def read_scored(self, replies: Sequence[Reply]) -> Measured:
        """Read the replies to `scoring()`."""
        of_first_tokens = np.array([reply.option_logprobs for reply in replies]) - self.completions
        return self.read(Grid(of_first_tokens, np.array([reply.top_token for reply in replies])))


class NextToken(ABC):
    """A readout of the distribution over the next token."""

    @abstractmethod
    def reading(self, model: Model, queries: Sequence[Query]) -> Reading:
        """Find the tokens to read, and end each prompt where they come next."""


@dataclass(frozen=True)
class LogOdds(NextToken):
    """The log-odds that the reply begins with `word` rather than with `other`.

    Each is read from its first token, in any usual case and with or without a space. Where a word is one token
    in some cases and several in others, as "In" + "correct" is, the stub counts only as far as the model would
    go on to finish the word. Without `other`, the first token of `word` as it is written stands against all others.
    """

    word: str
    other: str | None = None

    def __post_init__(self) -> None:
        words = [self.word] if self.other is None else [self.word, self.other]
        if not all(isinstance(word, str) and word.strip() for word in words):
            raise ForeknowError('LogOdds takes one or two words, such as LogOdds("Yes", "No").')

    def tokens(self, model: Model, queries: Sequence[Query] = ()) -> tuple[list[int], list[int]]:
        """Return the tokens that count for `word`, and those that count for `other`."""
        if self.other is not None:
            first, second = model.chat.first_tokens(self.word, self.other)
            return first, second
        found = {self._alone_after(model, query).options[0][0] for query in queries}
        if len(found) > 1:
            raise _unlike_endings([self.word])
        return list(found), []

    def spellings(self, model: Model, queries: Sequence[Query] = ()) -> tuple[list[Tokens], list[Tokens]]:
        """Return `tokens`, each with the rest of its word if it is only a stub."""
        first, second = self.tokens(model, queries)
        if self.other is None:
            return [(token,) for token in first], []
        return model.chat.spelled_out(self.word, first), model.chat.spelled_out(self.other, second)

    def prepared(self, model: Model, query: Query) -> Query:
        """End a prompt where the words' tokens come next. At most a space is added to it or taken from it."""
        if self.other is None:
            return replace(self._alone_after(model, query), options=())
        return model.chat.before_words(query, [self.word, self.other])

    def _alone_after(self, model: Model, query: Query) -> Query:
        """Return the prompt with the word, exactly as it is written, as its only option."""
        chat = model.chat
        if query.raw_text is None and not query.start and self.word == self.word.lstrip():
            query = chat.before_words(query, [self.word])
        query = chat.with_options(query, [self.word])
        if not chat.decode_inside(query.options[0][:1]).strip():
            raise ForeknowError(
                f"The first token of {self.word!r} is only its space. Move the space to the end of the prompts, "
                'or give two words, as in LogOdds(" 7", " 3").'
            )
        return query

    def reading(self, model: Model, queries: Sequence[Query]) -> Reading:
        """Find the tokens to read, and end each prompt where they come next."""
        first, second = self.tokens(model, queries)
        prepared = [self.prepared(model, query) for query in queries]
        added = {max(0, len(new.tokens) - len(old.tokens)) for new, old in zip(prepared, queries, strict=True)}
        if len(added) > 1:
            raise _unlike_endings([self.word, self.other or ""])

        spellings = list(chain(*self.spellings(model, queries)))
        completions = _completions(model, prepared, spellings)

        def read(grid: Grid) -> Measured:
            logprobs = grid.logprobs.astype(float)
            if isinstance(completions, np.ndarray):  # A grid has its cells between its prompts and its tokens.
                logprobs += np.expand_dims(completions, tuple(range(1, logprobs.ndim - 1)))
            ours, theirs = np.split(logprobs, [len(first)], axis=-1)
            log_odds = logsumexp(ours, axis=-1) - logsumexp(theirs, axis=-1)
            return Measured(log_odds, np.isin(grid.top_token, first), np.isin(grid.top_token, first + second))

        def read_against_the_rest(grid: Grid) -> Measured:
            logprobs = grid.logprobs[..., 0].astype(float)
            return Measured(logprobs - np.log(chance_of_the_rest(logprobs)), grid.top_token == first[0])

        reader = read if second else read_against_the_rest
        return Reading(
            prepared, first + second, reader, appended=sum(added), spellings=spellings, completions=completions
        )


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
        """Find the tokens to read, and end each prompt where they come next."""
        texts = list(self.values)
        queries = [model.chat.with_options(query, texts) for query in queries] if texts else queries
        if len({query.options for query in queries}) > 1:
            raise _unlike_endings(texts)
        replies = queries[0].options if queries else ()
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

        extended = [replace(query, tokens=query.tokens + replies[0][:shared], options=()) for query in queries]
        return Reading(extended, tokens, read, appended=shared)


@dataclass(frozen=True)
class Divergence(NextToken):
    """How far steering moves the whole next-token distribution: KL(unsteered, steered), in nats."""

    def reading(self, model: Model, queries: Sequence[Query]) -> Reading:
        """Ask for the divergence. No token's own probability is read."""
        return Reading(queries, [0], lambda grid: Measured(np.asarray(grid.divergence)), divergence=True)


def chance_of_the_rest(logprobs: np.ndarray) -> np.ndarray:
    """Return the chance of all other tokens, which is kept above the rounding of float32."""
    return -np.expm1(np.minimum(logprobs, -1e-7))


def _completions(model: Model, queries: Sequence[Query], spellings: Sequence[Tokens]) -> np.ndarray | float:
    """Return the log-probability of the rest of each spelling, given its first token, as (prompts, spellings)."""
    stubs = [place for place, tokens in enumerate(spellings) if len(tokens) > 1]
    if not stubs or not queries:
        return 0.0
    options = (*(spellings[place] for place in stubs), *(spellings[place][:1] for place in stubs))
    replies = model.respond([replace(query, options=options) for query in queries], Request())
    of_words, of_stubs = np.split(np.array([reply.option_logprobs for reply in replies]), 2, axis=1)
    completions = np.zeros((len(queries), len(spellings)))
    completions[:, stubs] = of_words - of_stubs
    return completions


def _unlike_endings(texts: Sequence[str]) -> ForeknowError:
    return ForeknowError(f"{list(texts)} have other tokens after some prompts than after others. End them all alike.")
