"""The `Engine` protocol: what a `Model` needs from whatever runs it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

from foreknow.activations.chat import Chat
from foreknow.activations.requests import Edits, Grid, Query, Reply, Request, Turns
from foreknow.errors import ForeknowError
from foreknow.records import Row

if TYPE_CHECKING:
    from foreknow.activations.engines.network import Network

GENERATION_ONLY = frozenset({"generation"})
"""What an engine supports if it gives nothing but text."""
EVERYTHING = frozenset({"generation", "activations", "scores", "interventions"})
"""What an engine supports if its model is loaded here."""

Exchange = Callable[[Mapping[Hashable, Query], Request, bool], list[Reply]]
"""A function that returns the next reply in each conversation, given their queries by key and a request.

Its last argument is true for an aside: a question that is not kept in the conversation.
"""


class Identity(NamedTuple):
    """What identifies an engine's model, so that stored work is reused only for the same one."""

    key: list[Any]
    """All that affects what the engine gives for a query."""
    fingerprint: str
    """Identifies the model on any device, back end or dtype. Compare two with `same_model`. Empty if unknown."""
    hooks: tuple[str, ...] = ()
    """The user's hooks that are attached now. What they do cannot be hashed, so `key` does not cover them."""
    writer: Row | None = None
    """What identifies the server that writes the model's replies, if one does. It affects nothing that is only read."""


@runtime_checkable
class Engine(Protocol):
    """The interface between a `Model` and whatever runs it, such as torch or a hosted API.

    To add an engine, write a class with these members and pass an instance to `Model`.
    """

    name: str
    supports: frozenset[str]
    """Some of `generation`, `activations`, `scores` and `interventions`."""
    n_layers: int
    context: int | None
    """The most tokens in a prompt and its reply together, where that is known."""
    reply_stops: tuple[str, ...]
    """Patterns that end a reply to a conversation, beside the model's own end tokens."""

    @property
    def chat(self) -> Chat | None:
        """What turns text into the model's tokens. An engine that supports `scores` must have one."""

    @property
    def network(self) -> "Network | None":
        """The torch model. An engine that supports `activations` must have one."""

    def identity(self) -> Identity:
        """Return what identifies the model as it is now."""

    def describe(self) -> Row:
        """Return the engine's entries for a run's manifest."""

    def part_size(self, conversations: bool) -> int:
        """Return how many prompts, or whole conversations, are worth doing between two saves."""

    def encode(self, turns: Turns, question: str | None = None, thinking: bool = False) -> Query:
        """Turn (role, text) pairs into a query.

        Args:
            turns: The conversation so far.
            question: The item's own text within the turns, so that its tokens can be found.
            thinking: Whether to invite a thought before the answer.
        """

    def text_of(self, query: Query) -> str:
        """Return the exact text that the model is given for a query."""

    def working(self) -> AbstractContextManager[Any]:
        """Return a context manager inside which calls may share work. The weights must not change during it."""

    def respond(self, queries: Sequence[Query], request: Request) -> list[Reply]:
        """Return a reply to each query, with whatever the request asks to have written or read."""

    def grid(self, queries: Sequence[Query], edits: Sequence[Edits], tokens: list[int], divergence: bool) -> Grid:
        """Score `tokens` as the next token of each query, under each of several alternative `edits`.

        With `divergence`, also measure how far each edit moves the whole distribution of the next token.
        """

    def exchange(self) -> Exchange:
        """Return a function that continues conversations turn by turn. Use it inside one `working` block."""


def check_context(engine: Engine, query: Query, new: int, what: str) -> None:
    """Refuse a prompt that leaves no room for `new` more tokens."""
    if engine.context and len(query.tokens) + new > engine.context:
        raise ForeknowError(
            f"The prompt for {what} has {len(query.tokens)} tokens and needs {new} more for the reply, but "
            f"the context of {engine.name} holds {engine.context}. Shorten or remove that question, lower "
            "max_new_tokens (attempt.max_new_tokens in a run), or use a model with a longer context."
        )
