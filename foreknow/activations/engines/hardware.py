"""The code that differs between devices: matrix kernels, and copies to the host."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from foreknow.activations.engines.network import Network

_FEW_ROWS = 256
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
    linear = [m for m in modules if _onednn_suits(m)] if tuned and network.backend.native else []
    forwards = {module: partial(_linear, module) for module in linear}
    if tuned and network.device.type == "cpu":
        _keep_freed_memory()
    for module in training:
        module.training = False
    try:
        with torch.no_grad(), replaced_forwards(forwards | (in_float32(network) if float32_head else {})):
            yield
    finally:
        for module in training:
            module.training = True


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


def _onednn_suits(module: torch.nn.Module) -> bool:
    return (
        type(module) is torch.nn.Linear
        and "forward" not in module.__dict__
        and type(module.weight) is torch.nn.Parameter
        and module.weight.device.type == "cpu"
        and module.weight.dtype == torch.float32
        and torch.backends.mkl.is_available()
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


@cache
def _mkl_holds_back() -> bool:
    """Tell whether this is an AMD processor with AVX-512, which MKL leaves unused and oneDNN uses."""
    info = Path("/proc/cpuinfo")
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and info.exists() and "AuthenticAMD" in info.read_text()


def _linear(module: torch.nn.Linear, x: torch.Tensor) -> torch.Tensor:
    """Compute a linear layer with the faster library. MKL repacks the weights on each call, so it needs many rows.

    oneDNN's call has no gradient, so it is never used where one is needed.
    """
    differentiated = torch.is_grad_enabled() and (x.requires_grad or module.weight.requires_grad)
    if not differentiated and (x.numel() // x.shape[-1] <= _FEW_ROWS or _mkl_holds_back()):
        return torch.ops.mkldnn._linear_pointwise(x, module.weight, module.bias, "none", [], "")
    return torch.nn.functional.linear(x, module.weight, module.bias)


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
