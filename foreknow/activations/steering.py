"""Many interventions on one batch, sharing all the work that they cannot change."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from jaxtyping import Float

from foreknow.activations.requests import Edits, Grid, Query, Site
from foreknow.activations.sessions import Session, pad
from foreknow.activations.shared_prefix import SharedPrefixSession
from foreknow.activations.tuned import edited, span_mask

_LOGIT_VALUES = 2**25
"""The most logits held at once on a CPU."""


def grid(session: Session, queries: Sequence[Query], edits: Edits, tokens: list[int], divergence: bool) -> Grid:
    device = session.model.device
    inputs, mask = pad([query.tokens[session.prefix_length :] for query in queries], device)
    steered = max(len(query.tokens) - query.span(edits.position)[0] for query in queries)
    if inputs.shape[1] > steered:
        session.extend(inputs[:, :-steered], mask[:, :-steered])
    inputs, mask = inputs[:, -steered:], mask[:, -steered:]
    unsteered = session.fork().extend(inputs, mask).log_softmax(-1) if divergence else None
    logprobs, top, kl = [], [], []
    for logits in _cells(session, inputs, mask, edits, span_mask(queries, edits.position, steered, device)):
        logits -= logits.logsumexp(-1, keepdim=True)
        logprobs.append(logits[..., tokens])
        top.append(logits.argmax(-1))
        if unsteered is not None:
            kl.append((unsteered.exp() * (unsteered - logits)).sum(-1))
    return Grid(*(torch.cat(parts, 1).cpu().numpy() for parts in (logprobs, top, kl) if parts))


def _cells(
    session: Session, inputs: torch.Tensor, mask: torch.Tensor, edits: Edits, where: torch.Tensor
) -> Iterator[Float[torch.Tensor, "rows cells vocabulary"]]:
    # When one token is steered, it runs once up to the steered block, whose hook then fans it out.
    fan_out = isinstance(session, SharedPrefixSession) and inputs.shape[1] == 1
    room = _LOGIT_VALUES * (1 if inputs.device.type == "cpu" else 16)
    step = max(1, room // (session.model._config.vocab_size * len(inputs))) if fan_out else 1
    for start in range(0, len(edits.units), step):
        some = edits.of(cells=slice(start, start + step))
        branch = session.fork()
        if isinstance(branch, SharedPrefixSession):
            branch.alternatives = fan_out
        taps = {Site(edits.layer): partial(edited, edit=some, where=where)}
        yield branch.extend(inputs, mask, taps, logits=len(some.units))
