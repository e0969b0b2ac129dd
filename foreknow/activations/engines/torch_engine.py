"""Runs requests on this machine, on the fastest path that is right for the model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from foreknow.activations.engine import EVERYTHING, Exchange, Identity, check_context
from foreknow.activations.engines import gradients, plain, steering, tuned
from foreknow.activations.engines.backward import frozen, require_gradients
from foreknow.activations.engines.batching import in_batches
from foreknow.activations.engines.decoding import require_finite
from foreknow.activations.engines.devices import FOUR_BITS
from foreknow.activations.engines.dialogues import Dialogues
from foreknow.activations.engines.fingerprint import hash_network
from foreknow.activations.engines.hardware import inference
from foreknow.activations.engines.network import Network
from foreknow.activations.engines.sessions import Session
from foreknow.activations.engines.shortcuts import Shortcut, choose_shortcut
from foreknow.activations.engines.site_check import require_sublayer_sites
from foreknow.activations.engines.user_hooks import find_user_hooks
from foreknow.activations.requests import Edits, Grid, Query, Read, Reply, Request, Turns, new_tokens, require_replies
from foreknow.records import Row


class TorchEngine:
    """The engine for a model that is loaded in this process. `Engine` describes its methods."""

    supports = EVERYTHING

    def __init__(self, network: Network, tuned: bool = True, batch_tokens: int | None = None) -> None:
        self.network, self.tuned, self.batch_tokens = network, tuned, batch_tokens
        self.name, self.n_layers, self.context = network.name, network.n_layers, network.context
        self.chat, self.reply_stops = network.chat, network.chat.reply_stops
        self._path = "tuned" if tuned else "plain"

    def identity(self) -> Identity:
        """Identify the model as it is now. This reads all the weights once, as writing one token does."""
        network = self.network
        with network.lock:
            hashes, hooks = hash_network(network), find_user_hooks(network)
        key = [hashes.exact, str(network.dtype), network.backend.name, self._path]
        return Identity(key, hashes.fingerprint, hooks)

    def describe(self) -> Row:
        """Return the model's entries in a run's manifest."""
        network = self.network
        in_4_bits = getattr(network.module, "is_loaded_in_4bit", False)
        weights = sum(weight.numel() for weight in network.module.parameters())
        return {
            "model": {
                "revision": network.commit or getattr(network.module.config, "_commit_hash", None),
                "layers": network.n_layers,
                "parameters": network.module.num_parameters() if in_4_bits else weights,
                "chat": network.chat.has_template,
            },
            "device": str(network.device),
            "dtype": FOUR_BITS if in_4_bits else str(network.dtype).removeprefix("torch."),
            "backend": network.backend.name,
            "engine": self._path,
            "fallbacks": list(network.fallbacks),
        }

    def part_size(self, conversations: bool) -> int:
        """Return how many prompts, or whole conversations, to do between two saves. A GPU gets more."""
        if self.network.device.type == "cpu":
            return 16 if conversations else 64
        return 32 if conversations else 1024

    def encode(self, turns: Turns, question: str | None = None, thinking: bool = False) -> Query:
        """Lay out a conversation with the model's template, and tokenise it."""
        return self.network.chat.query(turns, question, thinking)

    def text_of(self, query: Query) -> str:
        """Return the exact text of a query's tokens."""
        return self.network.chat.decode(query.tokens)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Keep the cache of a shared prefix from call to call, until the outermost such block ends."""
        network = self.network
        with network.lock:
            if not network.open_blocks:
                network.prefix = None
            network.open_blocks += 1
        try:
            yield
        finally:
            with network.lock:
                network.open_blocks -= 1
                if not network.open_blocks:
                    network.prefix = None

    def exchange(self) -> Exchange:
        """Return a function that continues conversations from their key-value cache."""
        return Dialogues(self).respond

    def check_sites(self, uses: Sequence[Read | Edits]) -> None:
        """Refuse to read or edit inside a block whose parts are not understood."""
        if any(use.kind != "residual" for use in uses):
            require_sublayer_sites(self.network)

    def shortcut(self, queries: Sequence[Query], request: Request) -> Shortcut | None:
        """Check that the queries fit the context, and choose their path. None is the plain path."""
        longest = max(queries, key=lambda query: len(query.tokens) + new_tokens([query], request))
        new = new_tokens([longest], request)
        check_context(self, longest, new, "one question")
        with self.network.lock:
            return choose_shortcut(self.network, len(longest.tokens) + new) if self.tuned else None

    def respond(self, queries: Sequence[Query], request: Request) -> list[Reply]:
        """Do all that a request asks for each query, in one pass over the prompts."""
        self.check_sites([*request.reads, *request.edits])
        shortcut = self.shortcut(queries, request)
        with self.working(), inference(self.network, shortcut is not None, float32_head=request.decoding is None):
            if request.first_options:
                require_gradients(self.network)
                with torch.inference_mode(False), torch.no_grad(), frozen(self.network.module):
                    replies = self._gradients(shortcut, queries, request)
            elif shortcut is None:
                replies = plain.respond(self.network, queries, request)
            else:
                replies = tuned.respond_in_batches(self.network, shortcut, queries, request, self.batch_tokens)
        return self.finished(queries, request, replies)

    def finished(self, queries: Sequence[Query], request: Request, replies: list[Reply]) -> list[Reply]:
        """Check the replies' numbers, and count their tokens."""
        for query, reply in zip(queries, replies, strict=True):
            numbers: list[Any] = [reply.logprobs, reply.option_logprobs, *reply.activations.values()]
            require_finite(all(np.isfinite(values).all() for values in numbers))
            reply.prompt_tokens, reply.answer_tokens = len(query.tokens), len(reply.tokens)
        return replies

    def _gradients(self, shortcut: Shortcut | None, queries: Sequence[Query], request: Request) -> list[Reply]:
        """Take gradients in batches. A prompt that is too long for a batch's memory goes alone."""
        network, new = self.network, new_tokens(queries, request)
        budget = gradients.token_budget(network, self.batch_tokens)
        prefix = shortcut.prefix(queries, request.positions) if shortcut else ()
        rows = [len(gradients.option_starts(query)) for query in queries]
        sizes = [count * (len(query.tokens) + new - len(prefix)) for query, count in zip(queries, rows, strict=True)]
        batched = [index for index, size in enumerate(sizes) if shortcut and size <= budget]

        def work(batch: list[int]) -> list[Reply]:
            assert shortcut is not None
            own = [batched[index] for index in batch]
            session = shortcut.session(network, prefix, sum(rows[index] for index in own), sizes[own[0]])
            return gradients.in_a_batch(session, [queries[index] for index in own], request)

        def recomputed(index: int) -> list[Reply]:
            return [gradients.alone(network, queries[batched[index]], request, most_tokens=0)]

        replies: dict[int, Reply] = {}
        lengths = [sizes[index] for index in batched]
        for batch, found in in_batches(network, lengths, work, budget, len(prefix), "gradients", recomputed):
            replies.update(zip((batched[index] for index in batch), found, strict=True))
        return [replies.get(n) or gradients.alone(network, query, request, budget) for n, query in enumerate(queries)]

    def grid(self, queries: Sequence[Query], edits: Sequence[Edits], tokens: list[int], divergence: bool) -> Grid:
        """Compute the log-probabilities of `tokens`, and the likeliest token, after each query under each cell."""
        self.check_sites(edits)
        require_replies(queries, [edit.position for edit in edits])
        shortcut = self.shortcut([replace(query, options=()) for query in queries], Request())
        with self.working(), inference(self.network, shortcut is not None, float32_head=True):
            if shortcut is None:
                grid = plain.grid(self.network, queries, edits, tokens, divergence)
            else:
                grid = self._grid(shortcut, queries, edits, tokens, divergence)
        require_finite(bool(np.isfinite(grid.logprobs).all()))
        return grid

    def _grid(
        self, shortcut: Shortcut, queries: Sequence[Query], edits: Sequence[Edits], tokens: list[int], divergence: bool
    ) -> Grid:
        prefix = shortcut.prefix(queries, [edit.position for edit in edits])
        lengths = [len(query.tokens) - len(prefix) for query in queries]

        def work(batch: list[int]) -> Grid:
            session = shortcut.session(self.network, prefix, len(batch), lengths[batch[0]])
            own = [edit.of(batch) for edit in edits]
            return steering.grid(session, [queries[index] for index in batch], own, tokens, divergence)

        cached = 2 * len(prefix) if shortcut.session is Session else 0
        batches, grids = zip(*in_batches(self.network, lengths, work, self.batch_tokens, cached), strict=True)
        order = np.argsort(np.concatenate(batches))
        names = ["logprobs", "top_token", *(["divergence"] if divergence else [])]
        return Grid(*(np.concatenate([getattr(grid, name) for grid in grids])[order] for name in names))
