"""Many interventions on one batch, sharing all the work that they cannot change."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext

import torch
from jaxtyping import Float

from foreknow.activations.engines.backends import in_order
from foreknow.activations.engines.editing import Masks, edit_taps, prompt_masks
from foreknow.activations.engines.sessions import Session, pad
from foreknow.activations.engines.shared_prefix import SharedPrefixSession
from foreknow.activations.engines.skipping import can_skip, skipping
from foreknow.activations.requests import Edits, Grid, Query

_LOGIT_VALUES = 2**25
"""The most logits held at once on a CPU."""


def grid(
    session: Session, queries: Sequence[Query], edits: Sequence[Edits], tokens: list[int], divergence: bool
) -> Grid:
    """Score `tokens` as the next token of each query, under each cell of the edits.

    The tokens before the first steered one are computed once for all the cells.
    """
    device, positions = session.network.device, [edit.position for edit in edits]
    inputs, mask = pad([query.tokens[session.prefix_length :] for query in queries], device)
    steered = max(len(query.tokens) - query.span(position)[0] for query in queries for position in set(positions))
    if inputs.shape[1] > steered:
        session.read(inputs[:, :-steered], mask[:, :-steered])
    inputs, mask = inputs[:, -steered:], mask[:, -steered:]
    unsteered = session.fork().extend(inputs, mask).log_softmax(-1) if divergence else None
    logprobs, top, kl = [], [], []
    for logits in _cells(session, inputs, mask, edits, prompt_masks(queries, positions, steered, device)):
        logits -= logits.logsumexp(-1, keepdim=True)
        logprobs.append(logits[..., tokens])
        top.append(logits.argmax(-1))
        if unsteered is not None:
            kl.append((unsteered.exp() * (unsteered - logits)).sum(-1))
    return Grid(*(torch.cat(parts, 1).cpu().numpy() for parts in (logprobs, top, kl) if parts))


def _cells(
    session: Session, inputs: torch.Tensor, mask: torch.Tensor, edits: Sequence[Edits], masks: Masks
) -> Iterator[Float[torch.Tensor, "rows cells vocabulary"]]:
    # When one token is steered, it runs once up to the first steered block, whose hook then fans it out.
    lowest = in_order(edit.site for edit in edits)[0]
    can_share = isinstance(session, SharedPrefixSession) and lowest.kind == "residual"
    fan_out = can_share and inputs.shape[1] == 1
    room = _LOGIT_VALUES * (1 if inputs.device.type == "cpu" else 16)
    step = max(1, room // (session.network.config.vocab_size * len(inputs))) if fan_out else 1
    # When several are, the blocks up to that one run once, and every cell starts from what they gave.
    below: list[torch.Tensor] = []
    if can_share and not fan_out and len(edits[0].units) > 1 and can_skip(session.network):
        session.fork().extend(inputs, mask, {lowest: below.append}, logits=0)
    for start in range(0, len(edits[0].units), step):
        some = [edit.of(cells=slice(start, start + step)) for edit in edits]
        branch = session.fork()
        if isinstance(branch, SharedPrefixSession):
            branch.alternatives = fan_out
        with skipping(session.network, lowest.layer, below[0]) if below else nullcontext():
            logits = branch.extend(inputs, mask, edit_taps(some, masks), logits=len(some[0].units))
        yield logits
