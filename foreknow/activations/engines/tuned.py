"""Capture, option scoring and generation for one batch, in one session."""

from collections.abc import Sequence
from functools import partial

import torch
from jaxtyping import Float

from foreknow.activations.engines.backends import Taps
from foreknow.activations.engines.decoding import LogProbs, advance, choose, describe_first_token
from foreknow.activations.engines.editing import Masks, edit_taps, prompt_masks, reply_masks
from foreknow.activations.engines.hardware import HostCopy
from foreknow.activations.engines.options import score_options
from foreknow.activations.engines.sessions import Session, pad
from foreknow.activations.requests import Query, Read, Reply, Request, Site

Pooled = Float[torch.Tensor, "rows layers width"]


class _Recorder:
    """Taps for one pass. Edits come first, so that what is read includes them."""

    def __init__(self, request: Request, masks: Masks, averaged: Masks, device: torch.device) -> None:
        self._request, self._masks, self._device = request, averaged, device
        self._reads = request.reads if request.layers else ()
        self._edits = edit_taps(request.edits, masks)
        self._seen: dict[Read, dict[int, torch.Tensor]] = {read: {} for read in self._reads}

    def taps(self) -> Taps:
        sites = {Site(layer, read.kind) for read in self._reads for layer in self._request.layers}
        return {site: partial(self._tap, site) for site in sites | set(self._edits)}

    def _tap(self, site: Site, hidden: torch.Tensor) -> torch.Tensor | None:
        changed = self._edits[site](hidden) if site in self._edits else None
        for read in self._reads:
            if read.kind == site.kind:
                self._seen[read][site.layer] = self._pool(hidden if changed is None else changed, read)
        return changed

    def _pool(self, hidden: torch.Tensor, read: Read) -> torch.Tensor:
        index = -1 if read.position == "last" else read.position
        if isinstance(index, int) and index < 0:  # Rows are padded on the left, so their ends line up.
            return hidden[:, index].to(self._device, torch.float32, copy=True)
        where = self._masks[read.position][..., None]
        return torch.where(where, hidden.to(self._device).float(), 0).sum(1) / where.sum(1)

    def pooled(self) -> dict[str, Pooled]:
        return {
            read.name: torch.stack([seen[layer] for layer in self._request.layers], 1)
            for read, seen in self._seen.items()
        }


def respond(
    session: Session, queries: Sequence[Query], request: Request, lasting: bool = False
) -> tuple[list[Reply], dict[str, HostCopy]]:
    """Do all that a request asks for one batch of queries.

    Args:
        session: A session with a row for each query.
        queries, request: What to compute.
        lasting: Leave the session holding the prompts of all its rows, without the replies, for a later turn.

    Returns:
        The replies, and their activations by name, which may still be on their way to the host.
    """
    device = session.network.device
    tokens, mask = pad([query.tokens[session.prefix_length :] for query in queries], device)
    edited = prompt_masks(queries, request.positions, tokens.shape[1], device)
    averaged = prompt_masks(queries, request.positions, tokens.shape[1], device, Query.averaged_span)
    recorder = _Recorder(request, edited, averaged, device)
    changed = torch.zeros_like(mask)
    for edit in request.edits:
        changed |= edited[edit.position]
    logits = session.read(tokens, mask, recorder.taps(), int(request.logits), changed)
    pooled = recorder.pooled()
    copies = {name: HostCopy(values) for name, values in pooled.items()}
    replies = [Reply() for _ in queries]
    if request.logits:
        logprobs = logits[:, 0].log_softmax(-1)
        describe_first_token(replies, logprobs)
        score_options(session, queries, replies, logprobs, request.lasting_edits)
        moments = {moment: pooled["before"].clone() for moment in request.moments}
        _generate(session.fork() if lasting else session, queries, replies, logprobs, request, moments)
        copies |= {name: HostCopy(values) for name, values in moments.items()}
    return replies, copies


def _generate(
    session: Session,
    queries: Sequence[Query],
    replies: list[Reply],
    logprobs: LogProbs,
    request: Request,
    moments: dict[str, Pooled],
) -> None:
    network, decoding = session.network, request.decoding
    if decoding is None:
        return
    generators = [torch.Generator(network.device).manual_seed(query.seed) for query in queries]
    live = list(range(len(queries)))
    masks = reply_masks(network.device)
    for step in range(1, decoding.max_new_tokens + 1):
        chosen = choose(logprobs, decoding.temperature, [generators[row] for row in live])[:, None]
        steps = zip(live, chosen[:, 0].tolist(), logprobs.gather(1, chosen)[:, 0].tolist(), strict=True)
        going = []
        for place, (row, token, logprob) in enumerate(steps):
            if advance(network, queries[row], replies[row], token, logprob, decoding):
                going.append(place)
        if not going:
            return
        if len(going) < len(live):
            kept = torch.tensor(going, device=network.device)
            session.keep(kept)
            chosen, live = chosen[kept], [live[i] for i in going]
        due = [moment for moment in moments if moment == "after" or step <= request.during_tokens]
        edits = tuple(edit.of(live) for edit in request.lasting_edits)
        recorder = _Recorder(Request(request.layers if due else (), edits=edits), masks, masks, network.device)
        logprobs = session.extend(chosen, taps=recorder.taps())[:, 0].log_softmax(-1)
        for moment in due:
            moments[moment][live] = recorder.pooled()["before"]
