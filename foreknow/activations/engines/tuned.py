"""Capture, option scoring and generation, in batches."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from foreknow.activations.engines.batching import default_budget, in_batches
from foreknow.activations.engines.decoding import describe_first_token
from foreknow.activations.engines.editing import prompt_masks
from foreknow.activations.engines.hardware import HostCopy
from foreknow.activations.engines.memory import OutOfMemory, attempt
from foreknow.activations.engines.network import Network
from foreknow.activations.engines.options import score_options
from foreknow.activations.engines.recording import Recorder
from foreknow.activations.engines.sessions import Session, pad
from foreknow.activations.engines.shared_prefix import SharedPrefixSession
from foreknow.activations.engines.shortcuts import Shortcut
from foreknow.activations.engines.writing import Start, Writer
from foreknow.activations.requests import Query, Reply, Request, new_tokens

_CACHE_BYTES_PER_TOKEN = 3 * 2**18
"""For each token of a batch's budget, the cache that replies may hold when another batch joins them: 1.6 GB in all."""


class _Read(NamedTuple):
    """What the pass over a batch's prompts gave."""

    replies: list[Reply]
    copies: dict[str, HostCopy]
    """The activations by name, which may still be on their way to the host."""

    def collected(self) -> list[Reply]:
        for name, copy in self.copies.items():
            for reply, values in zip(self.replies, copy.numpy(), strict=True):
                reply.activations[name] = values
        return self.replies


def respond_in_batches(
    network: Network, shortcut: Shortcut, queries: Sequence[Query], request: Request, budget: int | None
) -> list[Reply]:
    """Do all that a request asks for each query. `budget` is the most prompt tokens in a batch."""
    can_refill = request.decoding and shortcut.session is SharedPrefixSession and network.device.type == "cpu"
    if can_refill and network.refills:
        replies = attempt(_respond, network, shortcut, queries, request, budget, True)
        if not isinstance(replies, OutOfMemory):
            return replies
        network.refills = False
        network.fall_back("Out of memory while writing replies, so each batch now ends before the next one starts.")
    return _respond(network, shortcut, queries, request, budget, False)


def _respond(
    network: Network, shortcut: Shortcut, queries: Sequence[Query], request: Request, budget: int | None, refill: bool
) -> list[Reply]:
    """With `refill`, a batch joins the replies that are still being written, as soon as there is room for it."""
    prefix, new = shortcut.prefix(queries, request.positions), new_tokens(queries, request)
    lengths = [len(query.tokens) - len(prefix) for query in queries]
    in_flight: list[HostCopy] = []
    writer = Writer(network, request)

    def work(batch: list[int]) -> _Read:
        session = shortcut.session(network, prefix, len(batch), lengths[batch[0]] + new)
        read, start = _read(session, [queries[index] for index in batch], request.of(batch))
        if start and refill:
            writer.add(session, batch, start)
        elif start:
            Writer(network, request).add(session, batch, start).finish()
        # The batch before this one has arrived meanwhile. Collecting it frees its pinned memory.
        for copy in in_flight:
            copy.numpy()
        in_flight[:] = read.copies.values()
        return read

    def alone(index: int) -> _Read:
        """Read a prompt that did not fit beside the replies under way. If memory runs out again, refilling ends."""
        writer.finish()
        return work([index])

    cached = new + (len(prefix) if shortcut.session is Session else 0)
    kind, batches = "decoding" if new else "reading", []
    for done in in_batches(network, lengths, work, budget, cached, kind, alone if refill else None):
        batches.append(done)
        writer.make_room(_CACHE_BYTES_PER_TOKEN * (budget or default_budget(network)))
    writer.finish()
    replies = {index: reply for batch, read in batches for index, reply in zip(batch, read.collected(), strict=True)}
    return [replies[index] for index in range(len(queries))]


def respond_in_session(session: Session, queries: Sequence[Query], request: Request) -> list[Reply]:
    """Do all that a request asks for a session's rows. It is left holding the prompts, without the replies."""
    read, start = _read(session, queries, request)
    if start:
        Writer(session.network, request).add(session.fork(), range(len(queries)), start).finish()
    return read.collected()


def _read(session: Session, queries: Sequence[Query], request: Request) -> tuple[_Read, Start | None]:
    """Read a batch's prompts and score their options. Also return where writing starts, if replies are wanted."""
    device = session.network.device
    tokens, mask = pad([query.tokens[session.prefix_length :] for query in queries], device)
    edited = prompt_masks(queries, request.positions, tokens.shape[1], device)
    averaged = prompt_masks(queries, request.positions, tokens.shape[1], device, Query.averaged_span)
    recorder = Recorder(request, edited, averaged, device)
    changed = torch.zeros_like(mask)
    for edit in request.edits:
        changed |= edited[edit.position]
    logits = session.read(tokens, mask, recorder.taps(), int(request.logits), changed)
    pooled = recorder.pooled()
    read = _Read([Reply() for _ in queries], {name: HostCopy(values) for name, values in pooled.items()})
    if not request.logits:
        return read, None
    logprobs = logits[:, 0].log_softmax(-1)
    describe_first_token(read.replies, logprobs)
    score_options(session, queries, read.replies, logprobs, request.lasting_edits)
    residuals = pooled["before"] if request.moments else None
    return read, Start(queries, read.replies, logprobs, residuals) if request.decoding else None
