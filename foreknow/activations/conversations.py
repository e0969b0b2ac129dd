"""Conversations that grow side by side, on any engine."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from foreknow.activations.engine import Engine
from foreknow.activations.interventions import Intervention, edits_of
from foreknow.activations.requests import Decoding, Query, Reply, Request, Turns
from foreknow.files import seed_from

Key = TypeVar("Key", bound=Hashable)


class Conversations:
    """What `Model.conversations` gives. A conversation is known by its key, and is given whole at each turn."""

    def __init__(self, engine: Engine, seed: int, check: Callable[[Sequence[Intervention]], None]) -> None:
        self._engine, self._seed, self._check = engine, seed, check
        self._exchange = engine.exchange()
        # `fits` and `reply` are mostly asked about the same turns.
        self._encode = lru_cache(maxsize=256)(engine.encode)
        self._sent: defaultdict[Hashable, list[Query]] = defaultdict(list)

    def fits(self, turns: Turns, room: int) -> bool:
        """Whether the model's context holds these turns and `room` more tokens."""
        context = self._engine.context
        return not context or len(self._encode(tuple(turns), None, False).tokens) + room <= context

    def reply(
        self,
        conversations: Mapping[Key, Turns],
        decoding: Decoding,
        *,
        capture: bool = False,
        interventions: Sequence[Intervention] = (),
        aside: bool = False,
        draw: int = 0,
    ) -> dict[Key, Reply]:
        """The next reply in each conversation, without white space round its text.

        Args:
            conversations: Turns by key. One that is left out is over, unless this is an aside.
            decoding: A base model's own stop patterns are added to it.
            capture: Also give each reply's `residuals`, at every layer.
            interventions: They last for this reply alone.
            aside: The model forgets this exchange, and goes on with all its conversations afterwards.
            draw: Tells apart samples from one prompt.
        """
        if not conversations:
            return {}
        self._check(interventions)
        decoding = decoding.for_conversations(self._engine.reply_stops)
        queries: dict[Hashable, Query] = {}
        for key, turns in conversations.items():
            query = self._encode(tuple(turns), None, decoding.thinking)
            if decoding.temperature:
                query = replace(query, seed=seed_from(self._seed, str(key), draw, query.tokens))
            queries[key] = query
            self._sent[key].append(query)
        layers = tuple(range(self._engine.n_layers)) if capture else ()
        request = Request(layers, decoding=decoding, edits=edits_of(interventions, len(queries)))
        replies = self._exchange(queries, request, aside)
        return {key: replace(own, text=own.text.strip()) for key, own in zip(conversations, replies, strict=True)}

    def take_prompts(self, key: Hashable) -> list[str]:
        """The exact text of what one conversation has sent since this was last called for it."""
        return [self._engine.text_of(query) for query in self._sent.pop(key, [])]
