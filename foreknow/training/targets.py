"""Chooses which of a model's weights a LoRA adapter trains."""

from typing import Any, NamedTuple

import torch
from transformers.pytorch_utils import Conv1D

from foreknow.activations.engines.network import Network
from foreknow.activations.engines.sites import find_sublayer
from foreknow.activations.requests import Site
from foreknow.errors import ForeknowError
from foreknow.progress import notice

_ROUTERS = ("router", "gate", "shared_expert_gate")


class Targets(NamedTuple):
    """The names of the weights to train, which peft takes as `target_modules` and `target_parameters`."""

    layers: list[str]
    experts: list[str]
    """The weights of a mixture of experts, each of which stacks the matrices of all its experts."""


def from_layer_up(network: Network, first: int) -> Targets:
    """Choose every linear layer and every expert from a block upwards. Routers stay as they are."""
    targets = Targets([], [])
    for layer in range(first, network.n_layers):
        path = network.backend.path(Site(layer))
        targets.layers.extend(_linear_layers(network, path))
        targets.experts.extend(_expert_weights(network, path))
    if any(network.module.get_parameter(name).is_meta for name in targets.experts):
        raise ForeknowError("Offloaded experts cannot be trained. Keep them on a card, or raise training.first_layer.")
    return targets


def one_output(network: Network, block: int) -> Targets:
    """Choose the layer through which a block's MLP writes to the residual stream.

    A mixture of experts has no single such layer, so there it is the attention's.
    """
    path, kind = network.backend.path(Site(block)), "mlp"
    if _expert_weights(network, path):
        notice(f"{network.name} has experts in place of one MLP, so the rank-1 adapter goes on the attention's output.")
        kind = "attention"
    child = find_sublayer(network.module.get_submodule(path), kind)
    layers = _linear_layers(network, f"{path}.{child}") if child else []
    outputs = [name for name in layers if _width(network.module.get_submodule(name)) == network.config.hidden_size]
    if not outputs:
        raise ForeknowError(f"The blocks of {network.name} have no {kind} output to put a rank-1 adapter on.")
    return Targets(outputs[-1:], [])


def _linear_layers(network: Network, path: str) -> list[str]:
    names = []
    for name, part in network.module.get_submodule(path).named_modules(prefix=path):
        if isinstance(part, torch.nn.Linear | Conv1D) and name.rpartition(".")[2] not in _ROUTERS:
            names.append(name)
    return names


def _expert_weights(network: Network, path: str) -> list[str]:
    names = []
    for name, part in network.module.get_submodule(path).named_modules(prefix=path):
        if "Experts" in type(part).__name__:
            names += [f"{name}.{own}" for own, weight in part.named_parameters(recurse=False) if weight.ndim == 3]
    return names


def _width(layer: Any) -> int:
    return layer.nf if isinstance(layer, Conv1D) else layer.out_features
