"""Hashes what identifies a model: its weights, buffers, configuration, tokenizer and chat template."""

import json
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import xxhash
from torch.utils.weak import WeakIdKeyDictionary
from transformers import PreTrainedConfig

from foreknow.activations.engines.network import Network
from foreknow.activations.engines.weight_hashes import TensorHash, hash_tensors

_NOT_BEHAVIOUR = {
    "architectures",
    "dtype",
    "id2label",
    "initializer_range",
    "label2id",
    "model_type",  # Taken from the class, as only a loaded configuration repeats it.
    "output_attentions",
    "output_hidden_states",
    "pad_token_id",
    "quantization_config",  # The weights themselves show it.
    "return_dict",
    "transformers_version",
    "use_cache",
}
_SAMPLE = "  Café, ﬁne?\n\nIt's 1234.5 in 東京!\t"
"""Text whose tokens show how a tokenizer normalises and splits, and whether it adds a start token."""
_VOCABULARIES = WeakIdKeyDictionary()


class Hashes(NamedTuple):
    """The two hashes of a model."""

    fingerprint: str
    """Names the model whatever its device or back end, and in float32 as in bfloat16."""
    exact: str
    """Also changes with any bit of any tensor, and with any layer that is replaced or set otherwise."""


def hash_network(network: Network) -> Hashes:
    """Hash a language model as it is now. `foreknow.records.fingerprints` names the fingerprint's parts."""
    module, tensors = network.module, hash_tensors(network.module)
    parts = [
        _hash_weights(tensors),
        _hash_by_block(tensors),
        _short_hash(_changed_settings(module.config), _adapter_states(module), sorted(network.end_tokens)),
        _hash_tokenizer(network),
        _short_hash(network.chat.has_template and getattr(network.tokenizer, "chat_template", None)),
    ]
    fingerprint = "-".join(parts)
    return Hashes(fingerprint, _hash(fingerprint, _hash_exactly(module, tensors)))


def hash_model(module: Any) -> Hashes:
    """Hash any transformers model, such as a classifier, without its tokenizer."""
    tensors = hash_tensors(module)
    return Hashes(_hash_weights(tensors), _hash(module.config.to_dict(), _hash_exactly(module, tensors)))


def _hash(*values: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(values, default=str).encode())


def _short_hash(*values: Any) -> str:
    return _hash(*values)[:8]


def _hash_weights(tensors: Sequence[TensorHash]) -> str:
    """Hash the weights alone. Stored directions and probes hold this hash, so its recipe must never change."""
    # A set, because wrappers reorder modules and offloading unties shared weights.
    distinct = {tensor.rounded for tensor in tensors if tensor.kind == "weight"}
    return xxhash.xxh3_128_hexdigest(b"".join(sorted(distinct)))


def _hash_by_block(tensors: Sequence[TensorHash]) -> str:
    """Hash all that a checkpoint saves, each tensor with the number of its block, which wrappers leave alone."""
    placed = set()
    for tensor in tensors:
        if tensor.kind != "derived":
            block = re.search(r"\.(\d+)\.", tensor.path)
            placed.add((block[1] if block else "", tensor.rounded.hex()))
    return _short_hash(sorted(placed))


def _hash_exactly(module: Any, tensors: Sequence[TensorHash]) -> str:
    layers = []
    for path, part in module.named_modules():
        layers.append((path, type(part).__name__, _numbers_of(part)))
    values = sorted((tensor.path, tensor.exact.hex()) for tensor in tensors)
    return _hash(layers, values, module.config.get_text_config()._attn_implementation)


def _numbers_of(part: Any) -> dict[str, Any]:
    """Return a layer's numbers, such as a router's `top_k`. Its flags are left out, as calls themselves set some."""
    settings = {}
    for name, value in vars(part).items():
        is_state = name.startswith("_") or name == "max_seq_len_cached"
        if type(value) is float or (type(value) is int and not is_state):
            settings[name] = value
    return settings


def _changed_settings(config: Any) -> str:
    """List the settings that differ from their defaults, so that one which transformers adds changes nothing."""
    kind: Any = type(config)
    defaults, changed = _default_settings(kind), {"model_type": kind.model_type}
    for name, value in vars(config).items():
        # A plan says how to split the model over cards, and differs between versions of transformers.
        if name.startswith("_") or name.endswith("_plan") or name in _NOT_BEHAVIOUR:
            continue
        if isinstance(value, PreTrainedConfig):
            changed[name] = _changed_settings(value)
        elif value != defaults.get(name):
            changed[name] = value
    # Through JSON and back, as a saved configuration goes, where 10000.0 may also be written as 10000.
    return json.dumps(json.loads(json.dumps(changed, default=str), parse_int=float), sort_keys=True)


@cache
def _default_settings(config_class: type) -> dict[str, Any]:
    try:
        return vars(config_class())
    except (TypeError, ValueError):  # Some configurations cannot be made without arguments.
        return {}


def _adapter_states(module: Any) -> list[str]:
    """List the state of the adapters, which can be switched off or rescaled without touching a weight."""
    states = set()
    for part in module.modules():
        if "scaling" in vars(part) and hasattr(part, "disable_adapters"):
            scales = [float(part.scaling[name]) for name in part.active_adapters if name in part.scaling]
            states.add(repr((part.disable_adapters, scales)))
    return sorted(states)


def _hash_tokenizer(network: Network) -> str:
    """Hash a tokenizer, apart from its padding token: foreknow never uses that, and users often set it."""
    tokenizer, sample = network.tokenizer, network.chat.encode(_SAMPLE, add_bos=True)
    added = getattr(tokenizer, "added_tokens_decoder", None)  # Mistral's own tokenizers cannot gain tokens.
    state = (len(added) if isinstance(added, dict) else 0, tokenizer.bos_token_id, tokenizer.eos_token_id, sample)
    # Reading a large vocabulary takes a second, so it is repeated only when the quicker signs change.
    if tokenizer not in _VOCABULARIES or _VOCABULARIES[tokenizer][0] != state:
        _VOCABULARIES[tokenizer] = state, _hash(sorted(tokenizer.get_vocab().items()), _merges(tokenizer))
    return _short_hash(state[1:], _VOCABULARIES[tokenizer][1])


def _merges(tokenizer: Any) -> list[str]:
    core = getattr(tokenizer, "backend_tokenizer", None)
    merges = json.loads(core.to_str())["model"].get("merges", []) if core else []
    return [merge if isinstance(merge, str) else " ".join(merge) for merge in merges]
