"""What each component adds to the projection on a direction, from one forward pass over a prompt."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import torch

from foreknow.activations import Model
from foreknow.activations.engines.decoding import require_finite
from foreknow.activations.engines.hardware import inference
from foreknow.activations.engines.network import Network
from foreknow.activations.engines.plain import forget_earlier_lengths
from foreknow.activations.engines.shortcuts import Shortcut
from foreknow.activations.engines.torch_engine import TorchEngine
from foreknow.activations.requests import Query, Request, Site
from foreknow.circuits.components import Component
from foreknow.circuits.passes import add_tap, from_the_end, visiting
from foreknow.circuits.sublayers import Sublayer, comes_after, find_sublayers
from foreknow.errors import ForeknowError
from foreknow.records import Direction

_LEAST_TOLERANCE = 1e-4


def contributing_sublayers(network: Network, direction: Direction) -> list[Sublayer]:
    """List the sublayers whose outputs add up to the activations at the direction's site."""
    site, sublayers = Site(direction.layer, direction.site), find_sublayers(network)
    if direction.site != "residual":
        return [sublayer for sublayer in sublayers if sublayer.site == site]
    return [sublayer for sublayer in sublayers if not comes_after(sublayer.site, site)]


def contributions(
    model: Model, sublayers: Sequence[Sublayer], query: Query, span: tuple[int, int], lead: int, direction: Direction
) -> tuple[dict[Component, float], float]:
    """Return each component's part of the projection, and the projection itself, as means over a span of tokens.

    The first `lead` tokens, which other prompts begin with too, are run once if the engine can share them.
    """
    site, vector = Site(direction.layer, direction.site), torch.tensor(direction.vector).float()
    network, shortcut = model.network, cast(TorchEngine, model.engine).shortcut([query], Request())
    shortcut = shortcut if shortcut and shortcut.shares_prefix else None
    with inference(network, tuned=shortcut is not None):
        embedding, heads, added = _forward(network, shortcut, sublayers, query, span, lead, site)
        parts = {Component("embedding"): embedding @ vector} if site.kind == "residual" else {}
        for sublayer in sublayers:
            if sublayer.projection is None:
                parts[sublayer.components[0]] = added[sublayer.site] @ vector
                continue
            by_head, bias = sublayer.projections(heads[sublayer.site], added[sublayer.site], vector)
            parts.update(zip(sublayer.components, by_head.cpu().T, strict=True))
            parts[Component("bias", sublayer.site.layer)] = bias.cpu()

    total = added[site] @ vector
    missed = (torch.stack(list(parts.values())).sum(0) - total).abs()
    require_finite(bool(missed.isfinite().all()))
    longest = torch.stack([values.norm(dim=-1) for values in added.values()]).amax(0)
    tolerance = max(_LEAST_TOLERANCE, 4 * torch.finfo(network.dtype).eps)
    if (missed > tolerance * longest).any():
        raise ForeknowError(
            f"The heads and MLPs of {network.name} miss the projection by {float(missed.max()):.3g}, so something "
            "else changes its residual stream. Remove any hook of your own; otherwise this family cannot be split."
        )
    return {component: float(values.mean()) for component, values in parts.items()}, float(total.mean())


def _forward(
    network: Network,
    shortcut: Shortcut | None,
    sublayers: Sequence[Sublayer],
    query: Query,
    span: tuple[int, int],
    lead: int,
    site: Site,
) -> tuple[torch.Tensor, dict[Site, torch.Tensor], dict[Site, torch.Tensor]]:
    """Record what enters the first block, the heads' outputs, and the activations at every site up to `site`."""
    window = from_the_end(query, span[0], span[1] - span[0])
    entering: list[torch.Tensor] = []
    heads: dict[Site, torch.Tensor] = {}
    added: dict[Site, torch.Tensor] = {}

    def before_first_block(_block: Any, arguments: tuple, named: dict[str, Any]) -> None:
        hidden = arguments[0] if arguments else named["hidden_states"]
        entering.append(hidden[0, window].float().cpu().clone())

    def visit(sublayer: Sublayer, outputs: torch.Tensor) -> torch.Tensor:
        heads[sublayer.site] = outputs[0].clone()
        return outputs

    def keep(where: Site, hidden: torch.Tensor) -> torch.Tensor:
        added[where] = hidden[0, window].float().cpu().clone()
        return hidden

    lead = min(lead, span[0]) if shortcut else 0
    tokens = torch.tensor([query.tokens[lead:]], device=network.device)
    # The lead runs here, before any hook is attached.
    session = shortcut.session(network, query.tokens[:lead], 1, tokens.shape[1]) if shortcut else None
    if session is None:
        forget_earlier_lengths(network, len(query.tokens))
    with_heads = [sublayer for sublayer in sublayers if sublayer.projection is not None]
    first_block = network.blocks[0].register_forward_pre_hook(before_first_block, with_kwargs=True)
    taps: dict[Site, Callable]
    with first_block, visiting(with_heads, window, visit) as taps:
        for where in {site, *(sublayer.site for sublayer in sublayers)}:
            add_tap(taps, where, partial(keep, where))
        if session is None:
            network.backend.forward({"input_ids": tokens, "use_cache": False}, taps, stop_early=True)
        else:
            session.extend(tokens, taps=taps, logits=0)
    return entering[0], heads, added
