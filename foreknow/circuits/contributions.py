"""What each component adds to the projection on a direction, from one forward pass over a prompt."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from foreknow.activations.engines.decoding import require_finite
from foreknow.activations.engines.hardware import inference
from foreknow.activations.engines.network import Network
from foreknow.activations.engines.plain import forget_earlier_lengths
from foreknow.activations.requests import Query, Site
from foreknow.circuits.components import Component
from foreknow.circuits.passes import add_tap, visiting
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
    network: Network, sublayers: Sequence[Sublayer], query: Query, window: slice, direction: Direction
) -> tuple[dict[Component, float], float]:
    """Return each component's part of the projection, and the projection itself, as means over some tokens."""
    site, vector = Site(direction.layer, direction.site), torch.tensor(direction.vector).float()
    with inference(network, tuned=False):
        embedding, heads, added = _forward(network, sublayers, query, window, site)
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
    network: Network, sublayers: Sequence[Sublayer], query: Query, window: slice, site: Site
) -> tuple[torch.Tensor, dict[Site, torch.Tensor], dict[Site, torch.Tensor]]:
    """Record what enters the first block, the heads' outputs, and the activations at every site up to `site`."""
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

    forget_earlier_lengths(network, len(query.tokens))
    with_heads = [sublayer for sublayer in sublayers if sublayer.projection is not None]
    first_block = network.blocks[0].register_forward_pre_hook(before_first_block, with_kwargs=True)
    taps: dict[Site, Callable]
    with first_block, visiting(with_heads, window, visit) as taps:
        for where in {site, *(sublayer.site for sublayer in sublayers)}:
            add_tap(taps, where, partial(keep, where))
        inputs = {"input_ids": torch.tensor([query.tokens], device=network.device), "use_cache": False}
        network.backend.forward(inputs, taps, stop_early=True)
    return entering[0], heads, added
