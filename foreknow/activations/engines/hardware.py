"""The code that differs between devices: matrix kernels, and copies to the host."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from foreknow.activations.engines.lean import LEAN, LeanBlock, Rotation, can_be_lean, joined_layers
from foreknow.activations.engines.network import Network, Tuning
from foreknow.activations.engines.products import Joined, Products, onednn_suits
from foreknow.activations.engines.user_hooks import find_user_hooks

_HEAD_ROWS = 4096


@contextmanager
def inference(network: Network, tuned: bool, float32_head: bool = False) -> Iterator[None]:
    """Run a model with no gradients and no dropout, while other threads wait. It is left as it was found."""
    with network.lock, _prepared(network, tuned, float32_head):
        yield


@contextmanager
def _prepared(network: Network, tuned: bool, float32_head: bool) -> Iterator[None]:
    modules = list(network.module.modules())
    training = [module for module in modules if module.training]
    outer = network.tuning
    network.tuning, forwards = _tune(network, modules) if tuned and network.backend.native else (Tuning(), {})
    if tuned and network.device.type == "cpu":
        _keep_freed_memory()
    for module in training:
        module.training = False
    try:
        with torch.no_grad(), replaced_forwards(forwards | (in_float32(network) if float32_head else {})):
            yield
    finally:
        network.tuning = outer
        for module in training:
            module.training = True


def _tune(network: Network, modules: list[Any]) -> tuple[Tuning, dict[Any, Callable]]:
    """Choose what a call may do faster, and return that with the `forward` functions that do it."""
    linear = [module for module in modules if onednn_suits(module)]
    # A user's code must see every part run, and may change a weight at any time.
    untouched = not find_user_hooks(network)
    lean = network.blocks if untouched and network.verified.get(LEAN) and can_be_lean(network) else []
    groups: list[Joined] = [layers for block in lean for layers in joined_layers(block)]
    joined = {layer for layers in groups for layer in layers}
    groups += [(layer,) for layer in linear if layer not in joined]
    products = Products(groups if untouched else ())
    forwards: dict[Any, Callable] = {layer: partial(products.linear, layer) for layer in linear}
    rotation = Rotation()
    forwards |= {block: LeanBlock(block, products, rotation) for block in lean}
    return Tuning(products, untouched), forwards


@contextmanager
def replaced_forwards(forwards: Mapping[Any, Callable]) -> Iterator[None]:
    """Have some modules compute something else for a while. Their hooks still run."""
    before = {module: module.__dict__.get("forward") for module in forwards}
    for module, forward in forwards.items():
        module.__dict__["forward"] = forward
    try:
        yield
    finally:
        for module, forward in before.items():
            del module.__dict__["forward"]
            if forward is not None:
                module.__dict__["forward"] = forward


def in_float32(network: Network) -> dict[Any, Callable]:
    """Return replacement `forward` functions that compute a 16-bit model's output head in float32.

    In 16 bits, the head's rounding often moves a logit further than steering does.
    """
    if network.dtype not in (torch.bfloat16, torch.float16):
        return {}
    parts = network.module.get_output_embeddings().modules()
    heads = [part for part in parts if type(part) is torch.nn.Linear and part.weight.dtype == network.dtype]
    return {head: partial(_float32_linear, head) for head in heads}


class _Float32Product(torch.autograd.Function):
    """`x @ weight.T` for a frozen 16-bit weight, a slice at a time, so that no float32 copy of it is made or kept."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        context.weight = weight
        return torch.cat([x @ rows.float().T for rows in weight.split(_HEAD_ROWS)], -1)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[Any, None]:  # type: ignore[override]
        slices = zip(gradient.split(_HEAD_ROWS, -1), context.weight.split(_HEAD_ROWS), strict=True)
        return sum(own @ rows.float() for own, rows in slices), None


def _float32_linear(head: torch.nn.Linear, x: torch.Tensor) -> torch.Tensor:
    hook = getattr(head, "_hf_hook", None)  # accelerate's, which brings offloaded weights to their device
    if hook:
        (x,), _ = hook.pre_forward(head, x)
    logits = _Float32Product.apply(x.float(), head.weight)
    logits = logits if head.bias is None else logits + head.bias.float()
    return hook.post_forward(head, logits) if hook else logits


@cache
def _keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the kernel, after which the next layer faults it in again."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_MMAP_THRESHOLD_" not in os.environ:
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 * 2**20)
        libc.mallopt(trim_threshold, 512 * 2**20)


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class HostCopy:
    """A copy of a tensor to the host, which on CUDA runs in the background so that the next batch need not wait.

    It goes to pinned memory, on a second stream. `numpy` waits for it.
    """

    def __init__(self, tensor: torch.Tensor) -> None:
        self._done = None
        if not tensor.is_cuda:
            self._host = tensor.cpu()
            return
        self._host = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
        stream = _copy_stream(tensor.device)
        stream.wait_stream(torch.cuda.current_stream(tensor.device))
        with torch.cuda.stream(stream):
            self._host.copy_(tensor, non_blocking=True)
        tensor.record_stream(stream)
        self._done = stream.record_event()

    def numpy(self) -> np.ndarray:
        """Wait for the values, and move them out of pinned memory, which cannot be swapped and is scarce."""
        if self._done is not None:
            self._done.synchronize()
            self._host, self._done = torch.from_numpy(self._host.numpy().copy()), None
        return self._host.numpy()
