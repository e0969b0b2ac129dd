"""Conversations that grow side by side, each reading only what is new to its key-value cache."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import torch

from foreknow.activations.chat import common_length
from foreknow.activations.engines import tuned
from foreknow.activations.engines.hardware import inference
from foreknow.activations.engines.memory import out_of_memory
from foreknow.activations.engines.shared_prefix import SharedPrefixSession
from foreknow.activations.engines.shortcuts import Shortcut
from foreknow.activations.requests import Query, Reply, Request, Tokens, new_tokens
from foreknow.errors import ForeknowError

if TYPE_CHECKING:
    from foreknow.activations.engines.torch_engine import TorchEngine


class Dialogues:
    """Continues conversations from their key-value cache, so that each turn reads only its new tokens.

    The replies are those that `TorchEngine.respond` would give. A conversation is known by its key. Its earlier turns
    may be rewritten: the cache is then cut back to what still matches.
    """

    def __init__(self, engine: "TorchEngine") -> None:
        self._engine = engine
        self._session: SharedPrefixSession | None = None
        self._prefix: Tokens = ()
        self._held: dict[Hashable, Tokens] = {}
        """Each row's cached tokens after the prefix, in the order of the rows."""
        self.tokens_read = 0

    def respond(self, queries: Mapping[Hashable, Query], request: Request, aside: bool = False) -> list[Reply]:
        """Return the next reply in each conversation.

        Args:
            queries: Each whole conversation, by key. One that is left out is over, unless this is an aside.
            request: What to write and read.
            aside: Leave the cache as it was, as if this exchange had not happened.
        """
        engine, asked = self._engine, list(queries.values())
        new = new_tokens(asked, request)
        engine.check_sites([*request.reads, *request.edits])
        shortcut = engine.shortcut(asked, request)
        # A stock cache may hold windows or recurrent state, which cannot be cut back row by row.
        keeps_cache = shortcut is not None and shortcut.session is SharedPrefixSession
        if shortcut is None or not (keeps_cache and request.logits and set(request.positions) == {"last"}):
            if engine.tuned and not keeps_cache:
                engine.network.fall_back("On this path each turn of a conversation reads the whole of it again.")
            self.tokens_read += sum(len(query.tokens) for query in asked)
            return engine.respond(asked, request)
        try:
            with inference(engine.network, tuned=True):
                replies = self._respond(shortcut, queries, request, new, aside)
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
            raise ForeknowError(
                f"Out of memory with {len(asked)} conversations at once. Lower part_size in the config."
            ) from error
        return engine.finished(asked, request, replies)

    def _respond(
        self, shortcut: Shortcut, queries: Mapping[Hashable, Query], request: Request, new: int, aside: bool
    ) -> list[Reply]:
        asked = list(queries.values())
        session, prefix, held = self._resume(shortcut, queries, aside)
        rests = [query.tokens[len(prefix) :] for query in asked]
        kept = [common_length(old, rest[:-1]) for old, rest in zip(held, rests, strict=True)]
        unread = [rest[count:] for rest, count in zip(rests, kept, strict=True)]
        session.forget(torch.tensor(kept, device=session.network.device), max(map(len, unread)) + new)
        self.tokens_read += sum(map(len, unread))
        shortened = [replace(q, tokens=prefix + own, question=None) for q, own in zip(asked, unread, strict=True)]
        replies = tuned.respond_in_session(session, shortened, request)
        if not aside:
            # An edited token is read again next time, so that an edit lasts for its own reply alone.
            rests = [rest[:-1] for rest in rests] if request.edits else rests
            self._session, self._prefix, self._held = session, prefix, dict(zip(queries, rests, strict=True))
        return replies

    def _resume(
        self, shortcut: Shortcut, queries: Mapping[Hashable, Query], aside: bool
    ) -> tuple[SharedPrefixSession, Tokens, Sequence[Tokens]]:
        network, old, prefix = self._engine.network, self._session, self._prefix
        fits = all(
            key in self._held and len(q.tokens) > len(prefix) and q.tokens[: len(prefix)] == prefix
            for key, q in queries.items()
        )
        if old is None or not fits:
            prefix = shortcut.prefix(list(queries.values()), ["last"])
            return SharedPrefixSession(network, prefix, len(queries), 0), prefix, [()] * len(queries)
        # `old` is about to change. If this turn fails or is interrupted, the next must not take it for what it was.
        session, self._session = (old.fork(), old) if aside else (old, None)
        if list(queries) != (keys := list(self._held)):
            session.keep(torch.tensor([keys.index(key) for key in queries], device=network.device))
        return session, prefix, [self._held[key] for key in queries]
