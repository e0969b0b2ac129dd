"""Helpers for the backward passes of `sensitivity` and training: they bound memory, and catch broken gradients."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

from foreknow.activations.engines.hardware import replaced_forwards
from foreknow.activations.engines.network import Network
from foreknow.errors import ForeknowError

KEPT_BYTES = 6 * 2**30
"""The most that a batch keeps for its backward pass, unless the user sets `batch_tokens`."""
_REMEDY = "Gradients would be wrong. Load the model unquantised, or in 4 bits with --dtype 4bit."


def kept_per_token(network: Network) -> int:
    """Estimate the bytes that autograd keeps for each token of a forward pass."""
    config, width = network.config, network.config.hidden_size
    inner = getattr(config, "intermediate_size", None) or 4 * width
    if experts := getattr(config, "num_experts_per_tok", None):
        inner = experts * (getattr(config, "moe_intermediate_size", None) or inner)
    if isinstance(inner, list):  # One size for each block.
        inner = max(inner)
    return network.n_layers * network.dtype.itemsize * (10 * width + 3 * inner)


def affordable_tokens(network: Network) -> int:
    """Return how many tokens a backward pass may hold within `KEPT_BYTES`."""
    return max(1, KEPT_BYTES // kept_per_token(network))


def can_recompute(network: Network) -> bool:
    """Tell whether `recomputing_blocks` works on this model's back end."""
    return network.backend.name == "hooks"


@contextmanager
def recomputing_blocks(network: Network) -> Iterator[None]:
    """Save memory by keeping only each block's input, and computing the block again in the backward pass.

    The backward pass must run inside this context.
    """
    with replaced_forwards({block: partial(_recomputed, block, block.forward) for block in network.blocks}):
        yield


def _recomputed(block: Any, forward: Callable, *arguments: Any, **named: Any) -> Any:
    inputs = _floats((*arguments, *named.values()))
    if not any(tensor.requires_grad for tensor in (*inputs, *block.parameters())):
        return forward(*arguments, **named)  # The backward pass never reaches this block.
    return checkpoint(forward, *arguments, use_reentrant=False, preserve_rng_state=False, **named)


@contextmanager
def frozen(module: Any) -> Iterator[None]:
    """Freeze a module's weights, so that nothing is kept for their own gradients."""
    # By name, because an offloaded weight is a new object after every pass.
    trainable = {name for name, weight in module.named_parameters() if weight.requires_grad}
    module.requires_grad_(False)
    try:
        yield
    finally:
        for name, weight in module.named_parameters():
            weight.requires_grad_(name in trainable)


def require_gradients(network: Network) -> None:
    """Refuse a model that is known beforehand to pass no gradient."""
    if any(weight.is_inference() for weight in network.module.parameters()):
        raise ForeknowError("No gradient passes weights that were made in torch.inference_mode. Load them outside it.")
    quantiser = getattr(network.module, "hf_quantizer", None)
    if quantiser is not None and not quantiser.is_trainable:
        raise ForeknowError(f"The quantised layers of {network.name} have no backward pass. {_REMEDY}")


@contextmanager
def watching_gradients(network: Network) -> Iterator[None]:
    """Raise after the block if, in a forward pass inside it, any layer cut the gradient off.

    The residual stream carries a gradient round such a layer, so autograd itself would not complain.
    """
    cut: list[str] = []

    def watch(path: str, _part: Any, arguments: tuple, named: dict[str, Any], output: Any) -> None:
        given, made = _floats((*arguments, named.get("hidden_states"))), _floats(output)
        needed = torch.is_grad_enabled() and given and given[0].requires_grad
        if needed and made and not any(tensor.requires_grad for tensor in made):
            cut.append(path)

    with ExitStack() as stack:
        for path, part in network.module.named_modules():
            # A rotary embedding is given the hidden states for their dtype alone.
            if "rotary" not in f"{path} {type(part).__name__}".lower():
                stack.enter_context(part.register_forward_hook(partial(watch, path), with_kwargs=True))
        yield
    if cut:
        raise ForeknowError(f"The layer {cut[0]} of {network.name} has no backward pass. {_REMEDY}")


def _floats(values: Any) -> list[torch.Tensor]:
    listed = values if isinstance(values, tuple) else (values,)
    return [value for value in listed if isinstance(value, torch.Tensor) and value.is_floating_point()]
