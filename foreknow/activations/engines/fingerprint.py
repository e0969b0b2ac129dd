"""Hashes of a model's weights."""

import json
from typing import Any, NamedTuple

import torch
import xxhash
from accelerate.utils import align_module_device

_NOT_BEHAVIOUR = {"_name_or_path", "transformers_version", "dtype", "use_cache", "output_attentions"}


class Hashes(NamedTuple):
    fingerprint: str
    """Names the model whatever its device, back end, or float32 or bfloat16 dtype."""
    exact: str
    """Changes with any bit of any weight, and with the model's configuration."""


def hash_model(module: Any) -> Hashes:
    config = {key: value for key, value in module.config.to_dict().items() if key not in _NOT_BEHAVIOUR}
    exact = xxhash.xxh3_128(json.dumps(config, default=str).encode())
    rounded = set()
    for part in module.modules():
        # An adapter can be switched off or rescaled without touching a weight.
        if hasattr(part, "disable_adapters") and hasattr(part, "scaling"):
            exact.update(repr((part.disable_adapters, part.active_adapters, part.scaling)).encode())
        if not part._parameters:
            continue
        with align_module_device(part):
            for weight in part._parameters.values():
                if weight is not None:
                    values = weight.detach().cpu().contiguous().flatten()
                    exact.update(values.view(torch.uint8).numpy())
                    rounded.add(xxhash.xxh3_128_digest(values.bfloat16().view(torch.uint8).numpy()))
    # A set, because wrappers reorder modules and offloading unties shared weights.
    return Hashes(xxhash.xxh3_128_hexdigest(b"".join(sorted(rounded))), exact.hexdigest())
