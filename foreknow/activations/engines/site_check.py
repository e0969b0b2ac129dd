"""Checking that the `attention` and `mlp` sites together are all that a block adds to the residual stream."""

import torch

from foreknow.activations.engines import plain
from foreknow.activations.engines.hardware import inference
from foreknow.activations.engines.network import Network
from foreknow.activations.engines.sites import find_sublayer
from foreknow.activations.engines.user_hooks import find_user_hooks
from foreknow.activations.requests import Site
from foreknow.errors import ForeknowError
from foreknow.records.direction import SITES

_TOLERANCE = 0.02


def require_sublayer_sites(network: Network) -> None:
    """Refuse the two sites on a family whose blocks add something else, as their values would mislead."""
    with network.lock:
        if "sites" not in network.verified:
            # TransformerLens finds the sites itself, and a user's hook may well add to the stream.
            if not network.backend.native or find_user_hooks(network):
                return
            network.verified["sites"] = _sites_add_up(network)
    if not network.verified["sites"]:
        raise ForeknowError(
            f"The attention and mlp outputs of {network.name} do not add up to what its blocks add to the "
            "residual stream, so foreknow does not know where they are. Use the residual site."
        )


def _sites_add_up(network: Network) -> bool:
    layers = [layer for layer, block in enumerate(network.blocks) if layer and _is_a_plain_sum(block)]
    sites = [Site(layer - 1) for layer in layers] + [Site(layer, kind) for layer in layers for kind in SITES]
    with inference(network, tuned=False):
        seen = plain.forward(network, network.trial_tokens(4), sites)[1]
    for layer in layers:
        attention, mlp, after = (seen[Site(layer, kind)] for kind in ("attention", "mlp", "residual"))
        if not attention.shape == mlp.shape == after.shape:
            return False
        change = after - seen[Site(layer - 1)]
        rounding = 4 * torch.finfo(network.dtype).eps * after.norm(dim=-1)
        if ((attention + mlp - change).norm(dim=-1) > _TOLERANCE * change.norm(dim=-1) + rounding).any():
            return False
    return True


def _is_a_plain_sum(block: torch.nn.Module) -> bool:
    """Gemma 4 goes on to add an embedding for each layer and to scale the whole stream."""
    has_both = all(find_sublayer(block, kind) for kind in ("attention", "mlp"))
    return has_both and not hasattr(block, "layer_scalar")
