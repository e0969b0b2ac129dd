"""Passes that start part of the way up, from a residual stream that is known already."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from jaxtyping import Float

from foreknow.activations.engines.hardware import replaced_forwards
from foreknow.activations.engines.memory import out_of_memory
from foreknow.activations.engines.network import Network
from foreknow.activations.requests import Site

Residual = Float[torch.Tensor, "rows n width"]


@contextmanager
def skipping(network: Network, layer: int, residual: Residual) -> Iterator[None]:
    """Skip the blocks up to and including `layer`, and go on from `residual`. Check `can_skip` first."""
    forwards: Mapping[Any, Callable] = dict.fromkeys(network.blocks[: layer + 1], lambda *_, **__: residual)
    network.skipped_blocks = layer + 1
    try:
        with replaced_forwards(forwards):
            yield
    finally:
        network.skipped_blocks = 0


def can_skip(network: Network) -> bool:
    """Tell whether the residual stream is all that passes between this model's blocks."""
    if skipping not in network.verified:
        network.verified[skipping] = network.backend.name == "hooks" and _skipping_agrees(network)
        if not network.verified[skipping]:
            network.fall_back(f"The lower blocks of {network.name} cannot be skipped, so they run every time.")
    return network.verified[skipping]


@torch.no_grad()
def _skipping_agrees(network: Network) -> bool:
    words = network.trial_tokens(4)
    inputs = {"input_ids": torch.tensor([words, words[::-1]], device=network.device), "use_cache": False}
    layer, seen = max(0, network.n_layers - 2), list[Residual]()
    try:
        whole = network.backend.forward(dict(inputs), {Site(layer): seen.append}).logits
        with skipping(network, layer, seen[0]):
            return torch.allclose(network.backend.forward(dict(inputs), {}).logits, whole, atol=1e-4)
    except Exception as error:  # An architecture can refuse this in any way at all.
        if out_of_memory(error):
            raise
        return False
