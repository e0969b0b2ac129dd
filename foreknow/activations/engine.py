"""Runs requests on the fastest path that is right for the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float

from foreknow.activations import plain, steering, tuned
from foreknow.activations.batching import in_batches
from foreknow.activations.decoding import require_finite
from foreknow.activations.hardware import HostCopy, inference
from foreknow.activations.model import Model
from foreknow.activations.requests import Edits, Grid, Query, Reply, Request
from foreknow.activations.sessions import Session
from foreknow.activations.shortcuts import Shortcut, choose_shortcut
from foreknow.errors import ForeknowError


def new_tokens(queries: Sequence[Query], request: Request) -> int:
    """The most positions that a request fills after a prompt."""
    generated = request.decoding.max_new_tokens if request.decoding else 0
    return max(generated, *(len(option) for query in queries for option in query.options), 1) - 1


def check_context(model: Model, query: Query, new: int, what: str) -> None:
    if model._context and len(query.tokens) + new > model._context:
        raise ForeknowError(
            f"The prompt for {what} has {len(query.tokens)} tokens and needs {new} more for the reply, but "
            f"the context of {model.name} holds {model._context}. Shorten or remove that question, lower "
            "attempt.max_new_tokens, or use a model with a longer context."
        )


@dataclass
class Engine:
    """Use it in a `with` block: it keeps a prefix's cache, so the weights must not change meanwhile."""

    model: Model
    tuned: bool = True
    batch_tokens: int | None = None

    def __enter__(self) -> Self:
        self.model._prefix = None
        return self

    def __exit__(self, *_: object) -> None:
        self.model._prefix = None

    def shortcut(self, queries: Sequence[Query], new: int) -> Shortcut | None:
        longest = max(queries, key=lambda query: len(query.tokens))
        check_context(self.model, longest, new, "one question")
        return choose_shortcut(self.model, len(longest.tokens) + new) if self.tuned else None

    def respond(self, queries: Sequence[Query], request: Request) -> list[Reply]:
        new = new_tokens(queries, request)
        shortcut = self.shortcut(queries, new)
        with inference(self.model, tuned=shortcut is not None):
            if shortcut is None:
                replies = plain.respond(self.model, queries, request)
            else:
                replies = self._respond(shortcut, queries, request, new)
        require_finite(all(np.isfinite(x).all() for reply in replies for x in reply.activations.values()))
        return replies

    def _respond(self, shortcut: Shortcut, queries: Sequence[Query], request: Request, new: int) -> list[Reply]:
        prefix = shortcut.prefix(queries, request.positions)
        lengths = [len(query.tokens) - len(prefix) for query in queries]

        def work(batch: list[int]) -> tuple[list[Reply], dict[str, HostCopy]]:
            session = shortcut.session(self.model, prefix, len(batch), lengths[batch[0]] + new)
            own = replace(request, edit=request.edit.of(batch)) if request.edit else request
            return tuned.respond(session, [queries[index] for index in batch], own)

        cached = new + (len(prefix) if shortcut.session is Session else 0)
        replies = {}
        for batch, (found, copies) in in_batches(self.model, lengths, work, self.batch_tokens, cached, new > 0):
            arrays = {name: copy.numpy() for name, copy in copies.items()}
            for row, (index, reply) in enumerate(zip(batch, found, strict=True)):
                reply.activations = {name: array[row] for name, array in arrays.items()}
                replies[index] = reply
        return [replies[index] for index in range(len(queries))]

    def grid(self, queries: Sequence[Query], edits: Edits, tokens: list[int], divergence: bool = False) -> Grid:
        """The log-probabilities of `tokens`, and the likeliest token, after each query under each cell."""
        shortcut = self.shortcut(queries, 0)
        with inference(self.model, tuned=shortcut is not None):
            if shortcut is None:
                grid = plain.grid(self.model, queries, edits, tokens, divergence)
            else:
                grid = self._grid(shortcut, queries, edits, tokens, divergence)
        require_finite(bool(np.isfinite(grid.logprobs).all()))
        return grid

    def _grid(
        self, shortcut: Shortcut, queries: Sequence[Query], edits: Edits, tokens: list[int], divergence: bool
    ) -> Grid:
        prefix = shortcut.prefix(queries, [edits.position])
        lengths = [len(query.tokens) - len(prefix) for query in queries]

        def work(batch: list[int]) -> Grid:
            session = shortcut.session(self.model, prefix, len(batch), lengths[batch[0]])
            return steering.grid(session, [queries[i] for i in batch], edits.of(batch), tokens, divergence)

        cached = 2 * len(prefix) if shortcut.session is Session else 0
        batches, grids = zip(*in_batches(self.model, lengths, work, self.batch_tokens, cached), strict=True)
        order = np.argsort(np.concatenate(batches))
        names = ["logprobs", "top_token", *(["divergence"] if divergence else [])]
        return Grid(*(np.concatenate([getattr(grid, name) for grid in grids])[order] for name in names))


def capture(
    model: Model, prompts: Sequence[str], layers: Sequence[int] | None = None
) -> Float[np.ndarray, "prompts layers width"]:
    """The residual stream at the last token of each text, as given. The pass stops at the last layer asked for."""
    wanted = tuple(range(model.n_layers) if layers is None else layers)
    if not wanted or not all(0 <= layer < model.n_layers for layer in wanted):
        raise ForeknowError(f"{model.name} has layers 0 to {model.n_layers - 1}; {list(wanted)} were asked for.")
    if isinstance(prompts, str) or not len(prompts):
        raise ForeknowError("capture takes a list of one or more prompts.")
    queries = [model._chat.query([("raw", prompt)]) for prompt in prompts]
    with Engine(model) as engine:
        replies = engine.respond(queries, Request(wanted, logits=False))
    return np.stack([reply.activations["before"] for reply in replies])
