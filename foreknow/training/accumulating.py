"""Computes the gradient of one training step, in as many passes as memory and the dtype need."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

import torch

from foreknow.activations.engines.adapters import is_offloaded
from foreknow.activations.engines.backward import affordable_tokens, recomputing_blocks, watching_gradients
from foreknow.activations.engines.memory import MemoryLimit, OutOfMemory, attempt
from foreknow.activations.engines.network import Network
from foreknow.errors import ForeknowError

SummedLoss = Callable[[slice], torch.Tensor]
"""Runs the model on some of a step's rows, and returns the sum of the loss over their target tokens."""

_TOKENS_AT_ONCE = 4096
_FLOAT16_SCALES = (16.0, 1.0, 2.0**-4, 2.0**-8, 2.0**-12)
"""The weight of each token's loss in float16. The first one whose gradients do not overflow is used."""


def accumulate(network: Network, lengths: Sequence[int], summed_loss: SummedLoss, targets: int) -> float:
    """Set each trainable weight's `grad` to the gradient of the mean loss, and return that loss.

    Args:
        network: The model with its adapter.
        lengths: The number of tokens in each row of the step.
        summed_loss: May be called more than once for a row, if memory runs out or float16 overflows.
        targets: The number of target tokens in all the rows.
    """
    weights = [weight for weight in network.module.parameters() if weight.requires_grad]
    # In float16 the gradients of a mean over many tokens would underflow.
    scales = _FLOAT16_SCALES if network.dtype == torch.float16 else (1 / targets,)
    with network.lock, torch.inference_mode(False), torch.enable_grad():
        for scale in scales:
            total = _within_memory(network, weights, lengths, summed_loss, scale)
            gradients = [weight.grad for weight in weights if weight.grad is not None]
            if scale == scales[-1] or all(gradient.isfinite().all() for gradient in gradients):
                break
    if network.dtype == torch.float16:
        for gradient in gradients:
            gradient /= scale * targets
    return total / targets


def _within_memory(
    network: Network, weights: Sequence[torch.Tensor], lengths: Sequence[int], summed_loss: SummedLoss, scale: float
) -> float:
    """Do the backward passes. When memory runs out, take fewer rows at a time, and then recompute each block."""
    limit, longest = network.memory_limits.setdefault("training", MemoryLimit()), max(lengths)
    while True:
        allowed = limit.within(min(_TOKENS_AT_ONCE, affordable_tokens(network)))
        size = min(len(lengths), max(1, allowed // longest))
        # Autograd would keep every offloaded layer's weights on the device until the backward pass.
        recompute = longest > allowed or is_offloaded(network.module)
        if recompute:
            network.fall_back("To save memory, training computes each block twice.")
        for weight in weights:
            weight.grad = None  # A pass that failed has left a part of its gradient.
        with recomputing_blocks(network) if recompute else nullcontext():
            total = attempt(_backward_passes, network, len(lengths), size, summed_loss, scale)
        if not isinstance(total, OutOfMemory):
            limit.note_success(size * longest)
            return total
        if size == 1 and recompute:
            raise ForeknowError(
                f"Out of memory on {network.device} while training on a single example of {longest} tokens. Use "
                "--device-map auto, --dtype bfloat16 or 4bit, a higher training.first_layer or a smaller model."
            )
        limit.note_failure(size * longest)
        if size > 1:  # Single rows are tried as they are before any block is computed twice.
            limit.tokens = max(limit.within(allowed), longest)
        network.fall_back(f"Out of memory while training, so passes are cut to {limit.tokens} tokens.")


def _backward_passes(network: Network, rows: int, size: int, summed_loss: SummedLoss, scale: float) -> float:
    total = 0.0
    for start in range(0, rows, size):
        with watching_gradients(network):
            loss = summed_loss(slice(start, start + size))
        (loss * scale).backward()
        total += loss.item()
    return total
