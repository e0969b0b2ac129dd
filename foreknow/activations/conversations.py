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
    """Several conversations with one model, which advance together. Get one from `Model.conversations`.

    Each conversation is known by a key of your choice, and all its turns are passed again with every call.
    """

    def __init__(self, engine: Engine, seed: int, check: Callable[[Sequence[Intervention]], None]) -> None:
        self._engine, self._seed, self._check = engine, seed, check
        self._exchange = engine.exchange()
        # `fits` and `reply` are mostly asked about the same turns.
        self._encode = lru_cache(maxsize=256)(engine.encode)
        self._sent: defaultdict[Hashable, list[Query]] = defaultdict(list)

    def fits(self, turns: Turns, room: int) -> bool:
        """Tell whether the model's context holds these turns and `room` more tokens."""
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
        """Return the next reply in each conversation, by key. Its text has no white space round it.

        Args:
            conversations: The turns so far, by key. A conversation that is left out is over, unless this is an aside.
            decoding: How to write the replies. A base model's own stop patterns are added to it.
            capture: Also give each reply's `residuals`, at every layer.
            interventions: Changes to the activations, for this reply alone.
            aside: The model forgets this exchange, and goes on with all its conversations afterwards.
            draw: Numbers the samples from one prompt, so that each gets a seed of its own.
        """
        if not conversations:
            return {}
        self._check(interventions)
        decoding = decoding.for_conversations(self._engine.reply_stops)
        queries: dict[Hashable, Query] = {}
        for key, turns in conversations.items():
            query = self._encode(tuple(turns), None, decoding.thinking)
            if query.thinking and self._engine.chat:
                query = self._engine.chat.with_thought_begun(query)
            if decoding.temperature:
                query = replace(query, seed=seed_from(self._seed, str(key), draw, query.tokens))
            queries[key] = query
            self._sent[key].append(query)
        layers = tuple(range(self._engine.n_layers)) if capture else ()
        request = Request(layers, decoding=decoding, edits=edits_of(interventions, len(queries)))
        replies = self._exchange(queries, request, aside)
        return {key: replace(own, text=own.text.strip()) for key, own in zip(conversations, replies, strict=True)}

    def take_prompts(self, key: Hashable) -> list[str]:
        """Return the exact text of each prompt that a conversation has sent since this was last called for it."""
        return [self._engine.text_of(query) for query in self._sent.pop(key, [])]
