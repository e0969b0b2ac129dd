"""Finding the code that a user has attached to a model. No hash can tell what it does."""

import sys
from functools import partial
from inspect import isfunction
from typing import Any

from torch.nn.modules import module as torch_module

from foreknow.activations.engines.network import Network

_HOOK_TABLES = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_LIBRARIES = {"transformers", "accelerate", "peft", "bitsandbytes", "compressed_tensors", "nnsight"}
"""These attach hooks of their own, which leave the model's function as it is."""
_OWN_WIRING = ("transformer_lens.model_bridge", "foreknow.activations.engines")
"""The modules whose hooks are not the user's.

TransformerLens attaches a user's hooks from another of its modules, so those are still found. The hooks and `forward`
functions of foreknow's engines depend on nothing but the model's weights and buffers, which are hashed.
"""
_INSTALLED_IN = ("site-packages", "dist-packages", "snapshots")
"""The last is in the hub's cache, from which transformers loads some GPU kernels."""


def find_user_hooks(network: Network) -> tuple[str, ...]:
    """Describe each hook, replaced `forward` and wrapped block on a model, such as `a hook on model.layers.3`."""
    found = []
    for table in _HOOK_TABLES:
        if any(map(_is_users, getattr(torch_module, f"_global{table}").values())):
            found.append("a hook on every torch module")
    for path, part in network.module.named_modules():
        where = path or "the model"
        for table in _HOOK_TABLES:
            if any(map(_is_users, getattr(part, table).values())):
                found.append(f"a hook on {where}")
        if _has_replaced_forward(part):
            found.append(f"a replaced forward on {where}")
    for home in sorted({type(part).__module__ for part in network.module.modules()}):
        if home.startswith("transformers.models."):  # Such as a patched `apply_rotary_pos_emb`.
            for name, value in vars(sys.modules[home]).items():
                if isfunction(value) and _is_patch(value):
                    found.append(f"a replaced {name}")
    if network.backend.native and _is_from_library(network.module):
        for layer, block in enumerate(network.blocks):
            if not _is_from_library(block):
                found.append(f"a {type(block).__name__} in place of block {layer}")
    if getattr(getattr(network.backend, "wrapper", None), "_edits", None):
        found.append("an nnsight edit")
    return tuple(found)


def _has_replaced_forward(part: Any) -> bool:
    if "forward" in vars(part):
        return _is_users(vars(part)["forward"])
    # A library's class whose method has been patched.
    return _is_from_library(part) and _home(type(part).forward).partition(".")[0] not in {*_LIBRARIES, "torch"}


def _is_patch(function: Any) -> bool:
    """Tell whether a function in a model's file is the user's, and not from Python or an installed package."""
    file = function.__code__.co_filename
    is_installed = any(folder in file for folder in _INSTALLED_IN)
    return not is_installed and _is_users(function) and _home(function).partition(".")[0] not in sys.stdlib_module_names


def _is_from_library(part: Any) -> bool:
    return type(part).__module__.partition(".")[0] in _LIBRARIES


def _is_users(function: Any) -> bool:
    home = _home(function)
    return home.partition(".")[0] not in _LIBRARIES and not home.startswith(_OWN_WIRING)


def _home(function: Any) -> str:
    """Name the Python module that defines a callable. `__module__` would not do, as `functools.wraps` copies it."""
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__globals__", {}).get("__name__", type(function).__module__)
