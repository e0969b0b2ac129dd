"""Hashes of a model's tensors, which are cheap to repeat.

Every call reads all the weights once, because an edit through `weight.data` leaves no other trace. Only the
tensors that have changed since the last call are then copied to the host and rounded.
"""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
import xxhash
from accelerate.utils import align_module_device

from foreknow.activations.engines.positions import rewrites_its_frequencies

_WORDS_PER_ROW = 64


class TensorHash(NamedTuple):
    """The hashes of one tensor of a model."""

    path: str
    kind: str
    """`weight`, `buffer` (saved with a checkpoint) or `derived` (computed from the configuration)."""
    exact: bytes
    rounded: bytes
    """The same for a float32 tensor and for its bfloat16 copy."""


class _Known(NamedTuple):
    checksum: Hashable
    exact: bytes
    rounded: bytes


_KNOWN: WeakKeyDictionary[torch.nn.Module, dict[str, _Known]] = WeakKeyDictionary()


def hash_tensors(module: Any) -> list[TensorHash]:
    """Hash every weight and buffer of a torch module, as it is now."""
    hashes = []
    for path, part in module.named_modules():
        tensors = list(_own_tensors(part))
        if not tensors:
            continue
        known = _KNOWN.setdefault(part, {})
        checksums = {name: _checksum(tensor) for name, _, tensor in tensors}
        changed = {name for name in checksums if name not in known or known[name].checksum != checksums[name]}
        if changed:
            with align_module_device(part):  # Brings offloaded weights back for a moment.
                for name, kind, tensor in _own_tensors(part):
                    if name in changed:
                        known[name] = _Known(checksums[name], *_digests(tensor, kind))
        for name, kind, _ in tensors:
            hashes.append(TensorHash(f"{path}.{name}", kind, known[name].exact, known[name].rounded))
    return hashes


def _own_tensors(part: Any) -> Iterator[tuple[str, str, torch.Tensor]]:
    """Yield the name, kind and values of each tensor that a module holds itself."""
    for name, weight in part._parameters.items():
        if weight is not None:
            yield name, "weight", weight
            # bitsandbytes keeps the scales of 4-bit weights beside them.
            quantisation = getattr(weight, "quant_state", None)
            if quantisation is not None:
                yield f"{name}.scales", "buffer", quantisation.absmax
    for name, buffer in part._buffers.items():
        if buffer is not None and not rewrites_its_frequencies(part, name):
            empty_bias = name == "bias" and not buffer.is_meta and not buffer.any()  # TransformerLens adds one.
            yield name, "derived" if empty_bias or name in part._non_persistent_buffers_set else "buffer", buffer
    # MXFP4 experts are neither parameters nor buffers, but objects of the kernel library.
    for name in ("gate_up_proj", "down_proj"):
        precision = vars(part).get(f"{name}_precision_config")
        if precision is not None:
            yield name, "buffer", getattr(part, name).storage.data
            yield f"{name}.scales", "buffer", precision.weight_scale.storage.data


def _as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().contiguous().flatten().view(torch.uint8)


def _checksum(tensor: torch.Tensor) -> Hashable:
    """Summarise a tensor on its own device, so that a change shows without a copy to the host."""
    if tensor.is_meta:
        return "offloaded"
    data = _as_bytes(tensor)
    if tensor.device.type == "cpu" or len(data) % (8 * _WORDS_PER_ROW) or data.storage_offset() % 8:
        return tensor.dtype, xxhash.xxh3_128_digest(data.cpu().numpy().data)
    sums = data.view(torch.int64).view(-1, _WORDS_PER_ROW).sum(1)
    # Each sum gets an odd factor of its own, so that rows which swap places are noticed too.
    factors = torch.arange(1, 2 * len(sums), 2, device=tensor.device)
    return tensor.dtype, int((sums * factors).sum())


def _digests(tensor: torch.Tensor, kind: str) -> tuple[bytes, bytes]:
    values = tensor.detach().cpu()
    exact = xxhash.xxh3_128_digest(_as_bytes(values).numpy().data)
    # Rounding would wipe out the low bits of buffers that pack several weights into an integer.
    if kind != "weight" and not values.is_floating_point():
        return exact, exact
    return exact, xxhash.xxh3_128_digest(_as_bytes(values.bfloat16()).numpy().data)
