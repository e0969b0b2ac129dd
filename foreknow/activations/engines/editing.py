"""Turns edits into the taps that apply them to a batch, whose rows are padded on the left."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from jaxtyping import Bool, Float

from foreknow.activations.engines.backends import Taps
from foreknow.activations.requests import LASTING, Edits, Position, Query, Site

Masks = Mapping[Position, Bool[torch.Tensor, "#rows #n"]]
"""Maps each position to a mask of its tokens in a pass."""


def prompt_masks(
    queries: Sequence[Query],
    positions: Sequence[Position],
    width: int,
    device: torch.device,
    span: Callable[[Query, Position], tuple[int, int]] = Query.span,
) -> Masks:
    """Make the masks for a pass over the last `width` tokens of each prompt."""
    columns = torch.arange(-width, 0, device=device)
    lengths = torch.tensor([[len(query.tokens)] for query in queries], device=device)
    masks = {}
    for position in set(positions):
        from_the_end = torch.tensor([span(query, position) for query in queries], device=device) - lengths
        masks[position] = (from_the_end[:, :1] <= columns) & (columns < from_the_end[:, 1:])
    return masks


def reply_masks(device: torch.device) -> Masks:
    """Make the masks for a pass over tokens that follow the prompts."""
    return dict.fromkeys(LASTING, torch.ones(1, 1, dtype=torch.bool, device=device))


def change(edit: Edits, hidden: Float[torch.Tensor, "rows n width"]) -> Float[torch.Tensor, "rows n_or_cells width"]:
    """Return the vectors that an edit adds to the hidden states.

    Either the edit has one cell, or `hidden` holds a single token: once, or once for each cell.
    """
    units = torch.tensor(edit.units, dtype=torch.float32, device=hidden.device)
    amounts = torch.tensor(edit.amounts, dtype=torch.float32, device=hidden.device)
    if edit.replace:
        amounts = amounts - (hidden.float() * units).sum(-1)
    return amounts[..., None] * units


def edit_taps(edits: Sequence[Edits], masks: Masks) -> Taps:
    """Make a tap for each edited site, which applies its edits in order at the tokens that `masks` marks."""
    by_site: defaultdict[Site, list[Edits]] = defaultdict(list)
    for edit in edits:
        by_site[edit.site].append(edit)
    return {site: partial(_edited, own, masks) for site, own in by_site.items()}


def _edited(edits: Sequence[Edits], masks: Masks, hidden: torch.Tensor) -> torch.Tensor:
    values = hidden.float()
    for edit in edits:
        values = values + change(edit, values) * masks[edit.position].to(hidden.device)[..., None]
    return values.to(hidden.dtype)
