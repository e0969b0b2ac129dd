"""The gradient of a log-odds with respect to a vector that is added at some tokens of each layer.

A vector of zeros is added wherever an intervention could go, so one backward pass gives every layer and position.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from jaxtyping import Float

from foreknow.activations.engines.backends import Taps
from foreknow.activations.engines.backward import (
    affordable_tokens,
    can_recompute,
    recomputing_blocks,
    watching_gradients,
)
from foreknow.activations.engines.batching import default_budget
from foreknow.activations.engines.decoding import describe_first_token
from foreknow.activations.engines.memory import OutOfMemory, attempt, too_large
from foreknow.activations.engines.network import Network
from foreknow.activations.engines.plain import forget_earlier_lengths
from foreknow.activations.engines.sessions import Session, pad
from foreknow.activations.requests import LASTING, Query, Reply, Request, Site, Tokens
from foreknow.errors import ForeknowError

_MEMORY_FACTOR = 4
"""A token that waits for the backward pass takes the room of this many in a batch's budget."""

Logits = Float[torch.Tensor, "n vocabulary"]


class _Row(NamedTuple):
    """A prompt, followed by all but the last token of some of its options."""

    query: int
    start: Tokens


def token_budget(network: Network, batch_tokens: int | None) -> int:
    """Return the most tokens in one backward pass."""
    if batch_tokens:
        return max(1, batch_tokens // _MEMORY_FACTOR)
    return min(default_budget(network) // _MEMORY_FACTOR, affordable_tokens(network))


def option_starts(query: Query) -> list[Tokens]:
    """List the distinct options without their last token. Each needs a row, so options of one token share a row."""
    return list(dict.fromkeys(option[:-1] for option in query.options))


class _Pass:
    def __init__(self, network: Network, queries: Sequence[Query], request: Request) -> None:
        self._queries, self._request, self._device = queries, request, network.device
        self.rows = [_Row(index, start) for index, query in enumerate(queries) for start in option_starts(query)]
        self._layers = sorted(set(request.layers))
        shape = (len(queries), len(request.reads), network.config.hidden_size)
        self._added = {layer: torch.zeros(shape, device=self._device, requires_grad=True) for layer in self._layers}
        self._norms = {layer: torch.zeros(*shape[:2], 1, device=self._device) for layer in self._layers}

    def tokens(self, row: _Row) -> Tokens:
        return self._queries[row.query].tokens + row.start

    def taps(self, rows: Sequence[_Row], width: int) -> Taps:
        """Make the taps for a pass over the last `width` tokens of these rows."""
        inside, reached = (torch.zeros(len(rows), width, len(self._request.reads)) for _ in range(2))
        for index, row in enumerate(rows):
            shift = width - len(self.tokens(row))
            for column, read in enumerate(self._request.reads):
                start, end = self._queries[row.query].span(read.position)
                first, _ = self._queries[row.query].averaged_span(read.position)
                inside[index, first + shift : end + shift, column] = 1 / (end - first)
                reached[index, start + shift : width if read.position in LASTING else end + shift, column] = 1
        owners = torch.tensor([row.query for row in rows], device=self._device)
        tap = partial(self._tap, owners, inside.to(self._device), reached.to(self._device))
        return {Site(layer): partial(tap, layer) for layer in self._layers}

    def _tap(
        self, owners: torch.Tensor, inside: torch.Tensor, reached: torch.Tensor, layer: int, hidden: torch.Tensor
    ) -> torch.Tensor:
        lengths = hidden.detach().float().norm(dim=-1, keepdim=True).to(self._device)
        self._norms[layer][owners] = inside.mT @ lengths
        return hidden + (reached @ self._added[layer][owners]).to(hidden)

    def replies(self, logits: Sequence[Logits]) -> list[Reply]:
        """Run the backward pass, from the logits of each row's last tokens."""
        logprobs = {row: own.log_softmax(-1) for row, own in zip(self.rows, logits, strict=True)}
        replies, total = [Reply() for _ in self._queries], torch.zeros((), device=self._device)
        for index, (query, reply) in enumerate(zip(self._queries, replies, strict=True)):
            steps = [logprobs[_Row(index, option[:-1])][-len(option) :] for option in query.options]
            scores = torch.stack([own[range(len(o)), o].sum() for own, o in zip(steps, query.options, strict=True)])
            first, second = scores.tensor_split([self._request.first_options])
            total = total + first.logsumexp(0) - second.logsumexp(0)
            reply.option_logprobs = scores.tolist()
            describe_first_token([reply], steps[0][:1].detach())
        if not total.requires_grad:
            raise ForeknowError("No gradient reaches this model's layers. Load it outside torch.inference_mode.")
        found = torch.autograd.grad(total, list(self._added.values()), materialize_grads=True)
        gradients = dict(zip(self._layers, found, strict=True))
        for kind, by_layer in (("gradient", gradients), ("norm", self._norms)):
            values = torch.stack([by_layer[layer] for layer in self._request.layers], 2).cpu().numpy()
            for reply, own in zip(replies, values, strict=True):
                reply.activations |= {read.of(kind): own[n] for n, read in enumerate(self._request.reads)}
        return replies


def in_a_batch(session: Session, queries: Sequence[Query], request: Request) -> list[Reply]:
    """Take the gradients of some queries at once. The session has a row for each of their `option_starts`.

    The session's prefix takes no part in the backward pass.
    """
    network = session.network
    with torch.enable_grad():
        work = _Pass(network, queries, request)
        tokens, mask = pad([work.tokens(row)[session.prefix_length :] for row in work.rows], network.device)
        kept = 1 + max(len(row.start) for row in work.rows)
        with watching_gradients(network):
            logits = session.extend(tokens, mask, work.taps(work.rows, tokens.shape[1]), kept)
        return work.replies(list(logits))


def alone(network: Network, query: Query, request: Request, most_tokens: int) -> Reply:
    """Take one query's gradients with no padding and no prefix.

    Beyond `most_tokens`, or if memory runs out, each block is computed again in the backward pass.
    """
    reply: Reply | OutOfMemory = OutOfMemory()
    if len(query.tokens) * len(option_starts(query)) <= most_tokens or not can_recompute(network):
        reply = attempt(_alone, network, query, request)
    if isinstance(reply, OutOfMemory) and can_recompute(network):
        network.fall_back("To save memory, the gradients of long prompts compute each block twice.")
        with recomputing_blocks(network):
            reply = attempt(_alone, network, query, request)
    if isinstance(reply, OutOfMemory):
        raise too_large(network.device)
    return reply


@torch.enable_grad()
def _alone(network: Network, query: Query, request: Request) -> Reply:
    work, logits = _Pass(network, [query], request), []
    for row in work.rows:
        tokens, kept = work.tokens(row), 1 + len(row.start)
        forget_earlier_lengths(network, len(tokens))
        inputs = {"input_ids": torch.tensor([tokens], device=network.device), "use_cache": False}
        if "logits_to_keep" in network.accepts:
            inputs["logits_to_keep"] = kept
        with watching_gradients(network):
            output = network.backend.forward(inputs, work.taps([row], len(tokens)))
        logits.append(output.logits[0, -kept:].to(network.device).float())
    return work.replies(logits)[0]
