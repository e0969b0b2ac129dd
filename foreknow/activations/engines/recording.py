"""Reads the activations that a request asks for, during one pass."""

from functools import partial
from typing import NamedTuple

import torch
from jaxtyping import Float

from foreknow.activations.engines.backends import Taps
from foreknow.activations.engines.decoding import LogProbs
from foreknow.activations.engines.editing import Masks, edit_taps, reply_masks
from foreknow.activations.engines.sessions import Batch, Session
from foreknow.activations.requests import Edits, Read, Request, Site

Pooled = Float[torch.Tensor, "rows layers width"]


class Recorder:
    """Taps for one pass. Edits come first, so that what is read includes them."""

    def __init__(self, request: Request, masks: Masks, averaged: Masks, device: torch.device) -> None:
        self._request, self._masks, self._device = request, averaged, device
        self._reads = request.reads if request.layers else ()
        self._edits = edit_taps(request.edits, masks)
        self._seen: dict[Read, dict[int, torch.Tensor]] = {read: {} for read in self._reads}

    def taps(self) -> Taps:
        """Return a tap for each site that is read or edited."""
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
        """Return what the pass gave for each read, by name."""
        return {
            read.name: torch.stack([seen[layer] for layer in self._request.layers], 1)
            for read, seen in self._seen.items()
        }


class Step(NamedTuple):
    """What a step of writing gives for each row."""

    logprobs: LogProbs
    residuals: Pooled | None


def take_step(session: Session, tokens: Batch, layers: tuple[int, ...], edits: tuple[Edits, ...] = ()) -> Step:
    """Append one token to each row under some edits, and read the residuals of `layers` at it."""
    masks = reply_masks(tokens.device)
    recorder = Recorder(Request(layers, edits=edits), masks, masks, tokens.device)
    logits = session.extend(tokens, taps=recorder.taps())
    return Step(logits[:, 0].log_softmax(-1), recorder.pooled().get("before"))
