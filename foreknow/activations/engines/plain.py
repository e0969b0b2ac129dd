"""The plain path: one prompt at a time, with no padding and no shared prefix. Fast paths are checked against it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch

from foreknow.activations.engines.decoding import advance, choose, describe_first_token
from foreknow.activations.engines.editing import change
from foreknow.activations.engines.memory import OutOfMemory, attempt, too_large
from foreknow.activations.engines.network import Network
from foreknow.activations.engines.positions import fixed_rope_limit, outgrows_cache, remembers_length
from foreknow.activations.requests import Edits, Grid, Query, Reply, Request, Site, Tokens

T = TypeVar("T")
Placed = Sequence[tuple[Edits, slice]]
"""Edits of one cell and one query, each with the tokens of the pass that it applies to."""


def forward(
    network: Network, tokens: Tokens, sites: Sequence[Site] = (), edits: Placed = (), cache: Any = None, needed: int = 0
) -> tuple[torch.Tensor, dict[Site, torch.Tensor], Any]:
    """Return the log-probabilities and activations at every position, and the model's cache if it keeps one.

    Once memory has run out, only the last `needed` log-probabilities are computed, if that is given.
    """
    seen = {}

    def tap(site: Site, hidden: torch.Tensor) -> torch.Tensor:
        for edit, span in edits:
            if edit.site == site:
                hidden = hidden.clone()
                hidden[:, span] = hidden[:, span].float() + change(edit, hidden[:, span])
        seen[site] = hidden[0].float().cpu().clone()
        return hidden

    taps = {site: partial(tap, site) for site in [*sites, *(edit.site for edit, _ in edits)]}
    if cache is None:
        forget_earlier_lengths(network, len(tokens))
    inputs = {"input_ids": torch.tensor([tokens], device=network.device), "use_cache": True}
    if not network.computes_every_logit:
        inputs["logits_to_keep"] = needed
    output = network.backend.forward(inputs | ({"past_key_values": cache} if cache is not None else {}), taps)
    logprobs = output.logits[0].to(network.device).float().log_softmax(-1)
    return logprobs, seen, getattr(output, "past_key_values", None)


def forget_earlier_lengths(network: Network, length: int) -> None:
    """Reset dynamic rope before a long prompt, whose result would otherwise depend on the prompts before it."""
    if remembers_length(network.config) and length > (fixed_rope_limit(network.config) or 0):
        with torch.no_grad():
            network.backend.forward({"input_ids": torch.tensor([[0]], device=network.device)}, {})


def _placed(edits: Sequence[Edits], query: Query) -> Placed:
    spans = [query.span(edit.position) for edit in edits]
    return [(edit, slice(start, None if edit.lasts else end)) for edit, (start, end) in zip(edits, spans, strict=True)]


def respond(network: Network, queries: Sequence[Query], request: Request) -> list[Reply]:
    """Answer each query by itself."""
    return [_within_memory(network, _respond, query, request.of([index])) for index, query in enumerate(queries)]


def _within_memory(network: Network, work: Callable[..., T], *arguments: Any) -> T:
    """Do some work. If memory runs out, try again without the unread logits, which outweigh all else."""
    result = attempt(work, network, *arguments)
    if isinstance(result, OutOfMemory) and network.computes_every_logit and "logits_to_keep" in network.accepts:
        network.computes_every_logit = False
        network.fall_back("Out of memory on the plain path, which now computes only the logits that are read.")
        result = attempt(work, network, *arguments)
    if isinstance(result, OutOfMemory):
        raise too_large(network.device)
    return result


def _respond(network: Network, query: Query, request: Request) -> Reply:
    reply, edits = Reply(), _placed(request.edits, query)
    sites = [Site(layer, read.kind) for read in request.reads for layer in request.layers]

    def pooled(seen: dict[Site, torch.Tensor], kind: str, span: slice) -> np.ndarray:
        return torch.stack([seen[Site(layer, kind)][span].mean(0) for layer in request.layers]).numpy()

    logprobs, seen, cache = forward(network, query.tokens, sites, edits, needed=1)
    for read in request.reads if request.layers else ():
        reply.activations[read.name] = pooled(seen, read.kind, slice(*query.averaged_span(read.position)))
    describe_first_token([reply], logprobs[-1:])
    for option in query.options:
        steps = (
            forward(network, query.tokens + option[:-1], (), edits, needed=len(option))[0] if option[1:] else logprobs
        )
        reply.option_logprobs.append(float(steps[-len(option) :][range(len(option)), list(option)].sum()))
    if request.decoding is None:
        return reply
    generator = torch.Generator(network.device).manual_seed(query.seed)
    while True:
        for moment in request.moments:
            if moment == "after" or len(reply.tokens) <= request.during_tokens:
                reply.activations[moment] = pooled(seen, "residual", slice(-1, None))
        token = int(choose(logprobs[-1:], request.decoding.temperature, [generator]))
        if not advance(network, query, reply, token, float(logprobs[-1, token]), request.decoding):
            return reply
        if cache is None or outgrows_cache(network.config, len(query.tokens) + len(reply.tokens)):
            logprobs, seen, cache = forward(network, query.tokens + tuple(reply.tokens), sites, edits, needed=1)
        else:
            lasting = [(edit, slice(None)) for edit in request.lasting_edits]
            logprobs, seen, cache = forward(network, (token,), sites, lasting, cache)


def grid(
    network: Network, queries: Sequence[Query], edits: Sequence[Edits], tokens: list[int], divergence: bool
) -> Grid:
    """Compute a grid with one hooked pass for each query and cell."""
    return _within_memory(network, _grid, queries, edits, tokens, divergence)


def _grid(
    network: Network, queries: Sequence[Query], edits: Sequence[Edits], tokens: list[int], divergence: bool
) -> Grid:
    shape = edits[0].amounts.shape
    logprobs, top, kl = np.empty((*shape, len(tokens)), np.float32), np.empty(shape, int), np.zeros(shape)
    for row, query in enumerate(queries):
        unsteered = forward(network, query.tokens, needed=1)[0][-1] if divergence else None
        for cell in range(shape[1]):
            own = [edit.of([row], slice(cell, cell + 1)) for edit in edits]
            steered = forward(network, query.tokens, (), _placed(own, query), needed=1)[0][-1]
            logprobs[row, cell], top[row, cell] = steered[tokens].cpu().numpy(), int(steered.argmax())
            if unsteered is not None:
                kl[row, cell] = float(unsteered.exp() @ (unsteered - steered))
    return Grid(logprobs, top, kl if divergence else None)
