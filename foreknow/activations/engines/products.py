"""The matrix products of float32 linear layers on a CPU: which library computes them, and from which copy."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
from torch.nn import Linear

Joined = tuple[Linear, ...]
"""Linear layers that are given the same input."""

_VERY_FEW_ROWS = 3
_FEW_ROWS = 256
_MOST_PACKED_BYTES = 2**31


def onednn_suits(module: torch.nn.Module) -> bool:
    """Tell whether a module is an ordinary linear layer whose product oneDNN can compute."""
    return (
        type(module) is Linear
        and "forward" not in module.__dict__
        and type(module.weight) is torch.nn.Parameter
        and module.weight.device.type == "cpu"
        and module.weight.dtype == torch.float32
        and torch.backends.mkl.is_available()
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


@cache
def _made_by(vendor: str) -> bool:
    info = Path("/proc/cpuinfo")
    return info.exists() and vendor in info.read_text()


def _mkl_is_faster(x: torch.Tensor) -> bool:
    """Tell whether MKL multiplies this many rows faster than oneDNN does.

    It repacks the weights on each call, so it needs many rows, though on Intel it has a direct kernel for very few.
    On AMD it leaves AVX-512 unused.
    """
    rows = x.numel() // x.shape[-1]
    if rows <= _FEW_ROWS:
        return rows <= _VERY_FEW_ROWS and _made_by("GenuineIntel")
    return not (_made_by("AuthenticAMD") and torch.backends.cpu.get_cpu_capability() == "AVX512")


class Products:
    """Computes the linear layers of one call on a model. Any copy of their weights ends with that call.

    Args:
        packable: The groups of layers that `pack` may copy.
    """

    def __init__(self, packable: Sequence[Joined] = ()) -> None:
        self._packable = packable
        self._packed: dict[Joined, tuple[torch.Tensor, torch.Tensor | None]] = {}

    def pack(self) -> None:
        """Copy weights into the layout that oneDNN reads fastest, as far as 2 GB go. It costs a few steps' time."""
        room, groups, self._packable = _MOST_PACKED_BYTES, self._packable, ()
        for layers in groups:
            room -= sum(layer.weight.nbytes for layer in layers)
            if room < 0:
                return
            biases: list[torch.Tensor] = [layer.bias for layer in layers if layer.bias is not None]
            if len(biases) in (0, len(layers)):
                weight = torch.cat([layer.weight for layer in layers]) if layers[1:] else layers[0].weight
                packed = torch.ops.mkldnn._reorder_linear_weight(weight, 32)
                self._packed[layers] = packed, torch.cat(biases) if biases else None

    def joined(self, layers: Joined, x: torch.Tensor) -> torch.Tensor:
        """Return the layers' outputs, one after the other along the last axis, with no gradient."""
        if layers in self._packed and not _mkl_is_faster(x):
            return _onednn(x, *self._packed[layers])
        return torch.cat([self.linear(layer, x) for layer in layers], -1)

    def apart(self, layers: Joined, x: torch.Tensor) -> Sequence[torch.Tensor]:
        """Return the outputs of layers that are all of one size, with no gradient."""
        if layers in self._packed and not _mkl_is_faster(x):
            return _onednn(x, *self._packed[layers]).chunk(len(layers), -1)
        return [self.linear(layer, x) for layer in layers]

    def linear(self, layer: Linear, x: torch.Tensor) -> torch.Tensor:
        """Return one layer's output. oneDNN's call is not used for a gradient or under autocast, as it has neither."""
        differentiated = torch.is_grad_enabled() and (x.requires_grad or layer.weight.requires_grad)
        if differentiated or torch.is_autocast_enabled("cpu") or _mkl_is_faster(x):
            return torch.nn.functional.linear(x, layer.weight, layer.bias)
        return _onednn(x, *(self._packed.get((layer,)) or (layer.weight, layer.bias)))


def _onednn(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")
