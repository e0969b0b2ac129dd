"""The `Writer` protocol: what the served engine needs from whatever writes its tokens."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from foreknow.activations.requests import Tokens
from foreknow.records import Row


class Ask(NamedTuple):
    """A request to continue some tokens, from the model's own distribution with no cut-off and no penalty."""

    tokens: Tokens
    most: int
    """How many tokens to write, unless one of `end_tokens` comes first."""
    temperature: float
    seed: int
    end_tokens: list[int]


class Written(NamedTuple):
    """What a writer gave for one `Ask`."""

    tokens: list[int]
    logprobs: list[float]
    """The log-probability at temperature 1 of each token, up to the first for which the writer gave none."""
    text: str
    """How the writer's own tokenizer spells the tokens."""


Receive = Callable[[int, Written], Ask | None]
"""A function that takes a row's index and what was written for it, and returns the row's next request, if any."""


class Writer(Protocol):
    """Something that continues many sequences of tokens at once."""

    name: str
    """What it is and where, for messages and the manifest."""
    key: Row
    """All that is known to tell it from another writer."""

    def write(self, asks: Sequence[Ask], receive: Receive) -> None:
        """Do each request, and each that `receive` returns. Calls of `receive` never overlap."""
