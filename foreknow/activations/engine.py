"""What a `Model` needs from whatever runs it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, runtime_checkable

from foreknow.activations.requests import Edits, Grid, Query, Reply, Request, Turns
from foreknow.errors import ForeknowError
from foreknow.records import Row

Exchange = Callable[[Mapping[Hashable, Query], Request, bool], list[Reply]]
"""The next reply in each conversation, known by its key. The last argument marks an aside, which leaves no trace."""


class Identity(NamedTuple):
    key: list[Any]
    """All that affects what the engine gives for a query."""
    fingerprint: str
    """Names the model whatever its device, back end or dtype. Compare two with `same_model`. Empty if unseen."""
    hooks: tuple[str, ...] = ()
    """The user's hooks that are attached now. What they do cannot be hashed, so `key` does not cover them."""


@runtime_checkable
class Engine(Protocol):
    name: str
    supports: frozenset[str]
    """Some of `generation`, `activations`, `scores` and `interventions`."""
    n_layers: int
    context: int | None
    """The most tokens in a prompt and its reply together, where that is known."""
    reply_stops: tuple[str, ...]
    """Patterns that end a reply to a conversation, beside the model's own end tokens."""

    def identity(self) -> Identity: ...

    def describe(self) -> Row:
        """Its entries in a run's manifest."""

    def part_size(self, conversations: bool) -> int:
        """How many prompts, or whole conversations, are worth doing between two saves."""

    def encode(self, turns: Turns, question: str | None = None, thinking: bool = False) -> Query: ...

    def text_of(self, query: Query) -> str:
        """Exactly what the model is given."""

    def working(self) -> AbstractContextManager[Any]:
        """Calls inside this block may share work, so the weights must not change during it."""

    def respond(self, queries: Sequence[Query], request: Request) -> list[Reply]: ...

    def grid(self, queries: Sequence[Query], edits: Sequence[Edits], tokens: list[int], divergence: bool) -> Grid: ...

    def exchange(self) -> Exchange:
        """For conversations that grow turn by turn, inside one `working` block."""


def check_context(engine: Engine, query: Query, new: int, what: str) -> None:
    """Refuse a prompt that leaves no room for `new` more tokens."""
    if engine.context and len(query.tokens) + new > engine.context:
        raise ForeknowError(
            f"The prompt for {what} has {len(query.tokens)} tokens and needs {new} more for the reply, but "
            f"the context of {engine.name} holds {engine.context}. Shorten or remove that question, lower "
            "max_new_tokens (attempt.max_new_tokens in a run), or use a model with a longer context."
        )
