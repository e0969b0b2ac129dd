"""The reference: one prompt at a time, with no padding, no shared prefix and every logit."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from foreknow.activations.decoding import append, choose, describe_first_token
from foreknow.activations.model import Model
from foreknow.activations.requests import Edits, Grid, Query, Reply, Request, Site, Tokens


def forward(
    model: Model,
    tokens: Tokens,
    sites: Sequence[Site] = (),
    edit: tuple[Edits, tuple[int, int]] | None = None,
    cache: Any = None,
) -> tuple[torch.Tensor, dict[Site, torch.Tensor], Any]:
    """Log-probabilities and activations at every position, and the model's cache if it keeps one."""
    seen = {}

    def tap(site: Site, hidden: torch.Tensor) -> torch.Tensor:
        if edit and site == Site(edit[0].layer):
            span = slice(*edit[1])
            hidden = hidden.clone()
            hidden[:, span] = hidden[:, span].float() + edit[0].change(hidden[:, span])
        seen[site] = hidden[0].float().cpu().clone()
        return hidden

    taps = {site: partial(tap, site) for site in [*sites, *([Site(edit[0].layer)] if edit else [])]}
    inputs = {"input_ids": torch.tensor([tokens], device=model.device), "use_cache": True}
    output = model._backend.forward(inputs | ({"past_key_values": cache} if cache is not None else {}), taps)
    logprobs = output.logits[0].to(model.device).float().log_softmax(-1)
    return logprobs, seen, getattr(output, "past_key_values", None)


def respond(model: Model, queries: Sequence[Query], request: Request) -> list[Reply]:
    return [
        _respond(model, query, request, request.edit.of([index]) if request.edit else None)
        for index, query in enumerate(queries)
    ]


def _respond(model: Model, query: Query, request: Request, cell: Edits | None) -> Reply:
    reply = Reply()
    edit = (cell, query.span(cell.position)) if cell else None
    sites = [Site(layer, read.kind) for read in request.reads for layer in request.layers]

    def pooled(seen: dict[Site, torch.Tensor], kind: str, span: slice) -> np.ndarray:
        return torch.stack([seen[Site(layer, kind)][span].mean(0) for layer in request.layers]).numpy()

    logprobs, seen, cache = forward(model, query.tokens, sites, edit)
    for read in request.reads if request.layers else ():
        reply.activations[read.name] = pooled(seen, read.kind, slice(*query.span(read.position)))
    describe_first_token([reply], logprobs[-1:])
    for option in query.options:
        steps = forward(model, query.tokens + option[:-1], (), edit)[0] if option[1:] else logprobs
        reply.option_logprobs.append(float(steps[-len(option) :][range(len(option)), list(option)].sum()))
    if request.decoding is None:
        return reply
    generator = torch.Generator(model.device).manual_seed(query.seed)
    while True:
        for moment in request.moments:
            if moment == "after" or len(reply.tokens) <= request.during_tokens:
                reply.activations[moment] = pooled(seen, "residual", slice(-1, None))
        token = int(choose(logprobs[-1:], request.decoding.temperature, [generator]))
        if not append(model, reply, token, float(logprobs[-1, token]), request.decoding):
            return reply
        if cache is None:
            logprobs, seen, _ = forward(model, query.tokens + tuple(reply.tokens), sites, edit)
        else:
            logprobs, seen, cache = forward(model, (token,), sites, cache=cache)


def grid(model: Model, queries: Sequence[Query], edits: Edits, tokens: list[int], divergence: bool) -> Grid:
    """One hooked pass per query and cell."""
    shape = edits.amounts.shape
    logprobs, top, kl = np.empty((*shape, len(tokens)), np.float32), np.empty(shape, int), np.zeros(shape)
    for row, query in enumerate(queries):
        unsteered = forward(model, query.tokens)[0][-1] if divergence else None
        for cell in range(shape[1]):
            edit = edits.of([row], slice(cell, cell + 1)), query.span(edits.position)
            steered = forward(model, query.tokens, (), edit)[0][-1]
            logprobs[row, cell], top[row, cell] = steered[tokens].cpu().numpy(), int(steered.argmax())
            if unsteered is not None:
                kl[row, cell] = float(unsteered.exp() @ (unsteered - steered))
    return Grid(logprobs, top, kl if divergence else None)
