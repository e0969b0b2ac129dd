"""Capture, option scoring and generation for one batch, in one session."""

from collections.abc import Sequence
from functools import partial

import torch
from jaxtyping import Bool, Float

from foreknow.activations.backends import Taps
from foreknow.activations.decoding import LogProbs, append, choose, describe_first_token
from foreknow.activations.hardware import HostCopy
from foreknow.activations.requests import Edits, Query, Read, Reply, Request, Site
from foreknow.activations.sessions import Session, pad

Pooled = Float[torch.Tensor, "rows layers width"]


def span_mask(
    queries: Sequence[Query], position: str, width: int, device: torch.device
) -> Bool[torch.Tensor, "rows width"]:
    """Where a position's tokens lie among the last `width` columns of a left-padded batch."""
    spans = torch.tensor([[end - len(q.tokens) for end in q.span(position)] for q in queries], device=device)
    columns = torch.arange(-width, 0, device=device)
    return (spans[:, :1] <= columns) & (columns < spans[:, 1:])


def edited(hidden: torch.Tensor, edit: Edits, where: torch.Tensor) -> torch.Tensor:
    return (hidden.float() + edit.change(hidden) * where.to(hidden.device)[..., None]).to(hidden.dtype)


class _Recorder:
    """Taps for one pass. The edit comes first, so that what is read includes it."""

    def __init__(self, queries: Sequence[Query], request: Request, width: int, device: torch.device) -> None:
        self._request, self._device = request, device
        self._reads = request.reads if request.layers else ()
        self._where = {p: span_mask(queries, p, width, device) for p in request.positions if p != "last"}
        self._where["last"] = (torch.arange(width, device=device) == width - 1)[None]
        self._seen: dict[Read, dict[int, torch.Tensor]] = {read: {} for read in self._reads}

    def taps(self) -> Taps:
        sites = {Site(layer, read.kind) for read in self._reads for layer in self._request.layers}
        if self._request.edit:
            sites.add(Site(self._request.edit.layer))
        return {site: partial(self._tap, site) for site in sites}

    def _tap(self, site: Site, hidden: torch.Tensor) -> torch.Tensor | None:
        edit, changed = self._request.edit, None
        if edit and site == Site(edit.layer):
            hidden = changed = edited(hidden, edit, self._where[edit.position])
        for read in self._reads:
            if read.kind != site.kind:
                continue
            if read.position == "last":
                value = hidden[:, -1].to(self._device, torch.float32, copy=True)
            else:
                where = self._where[read.position][..., None]
                value = torch.where(where, hidden.to(self._device).float(), 0).sum(1) / where.sum(1)
            self._seen[read][site.layer] = value
        return changed

    def pooled(self) -> dict[str, Pooled]:
        return {
            read.name: torch.stack([seen[layer] for layer in self._request.layers], 1)
            for read, seen in self._seen.items()
        }


def respond(
    session: Session, queries: Sequence[Query], request: Request, lasting: bool = False
) -> tuple[list[Reply], dict[str, HostCopy]]:
    """A `lasting` session is left holding the prompts, with all its rows and none of the replies."""
    device = session.model.device
    tokens, mask = pad([query.tokens[session.prefix_length :] for query in queries], device)
    if request.logits and set(request.positions) == {"last"} and not session.mask.shape[1]:
        tokens, mask = session.head_start(tokens, mask)
    recorder = _Recorder(queries, request, tokens.shape[1], device)
    logits = session.extend(tokens, mask, recorder.taps(), logits=int(request.logits))
    pooled = recorder.pooled()
    copies = {name: HostCopy(values) for name, values in pooled.items()}
    replies = [Reply() for _ in queries]
    if request.logits:
        logprobs = logits[:, 0].log_softmax(-1)
        describe_first_token(replies, logprobs)
        _score_options(session, queries, replies, logprobs)
        moments = {moment: pooled["before"].clone() for moment in request.moments}
        _generate(session.fork() if lasting else session, queries, replies, logprobs, request, moments)
        copies |= {name: HostCopy(values) for name, values in moments.items()}
    return replies, copies


def _score_options(session: Session, queries: Sequence[Query], replies: list[Reply], first: LogProbs) -> None:
    fed, logits = None, first
    for index in range(max(len(query.options) for query in queries)):
        options = [query.options[index] if index < len(query.options) else (0,) for query in queries]
        tokens, mask = pad(options, first.device, left=False)
        total = first.gather(1, tokens[:, :1])[:, 0]
        if tokens.shape[1] > 1:
            # Neighbours that differ in their last token alone, such as 11 to 19, share a pass.
            if fed != (starts := [option[:-1] for option in options]):
                fed, logits = starts, session.fork().extend(tokens[:, :-1], mask[:, :-1], logits=tokens.shape[1] - 1)
            steps = logits.gather(2, tokens[:, 1:, None])[..., 0] - logits.logsumexp(-1)
            total = total + torch.where(mask[:, 1:], steps, 0).sum(1)
        for query, reply, value in zip(queries, replies, total.tolist(), strict=True):
            if index < len(query.options):
                reply.option_logprobs.append(value)


def _generate(
    session: Session,
    queries: Sequence[Query],
    replies: list[Reply],
    logprobs: LogProbs,
    request: Request,
    moments: dict[str, Pooled],
) -> None:
    model, decoding = session.model, request.decoding
    if decoding is None:
        return
    generators = [torch.Generator(model.device).manual_seed(query.seed) for query in queries]
    live = list(range(len(queries)))
    for step in range(1, decoding.max_new_tokens + 1):
        chosen = choose(logprobs, decoding.temperature, [generators[row] for row in live])[:, None]
        steps = zip(live, chosen[:, 0].tolist(), logprobs.gather(1, chosen)[:, 0].tolist(), strict=True)
        going = [i for i, (row, token, p) in enumerate(steps) if append(model, replies[row], token, p, decoding)]
        if not going:
            return
        if len(going) < len(live):
            kept = torch.tensor(going, device=model.device)
            session.keep(kept)
            chosen, live = chosen[kept], [live[i] for i in going]
        due = [moment for moment in moments if moment == "after" or step <= request.during_tokens]
        recorder = _Recorder((), Request(request.layers if due else ()), 1, model.device)
        logprobs = session.extend(chosen, taps=recorder.taps())[:, 0].log_softmax(-1)
        for moment in due:
            moments[moment][live] = recorder.pooled()["before"]
