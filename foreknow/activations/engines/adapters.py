"""Putting a peft adapter on a model, and making it a lasting part of that model."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from foreknow.errors import ForeknowError, import_extra

WEIGHTS_FILE = "adapter_model.safetensors"


def is_adapter(name: str) -> bool:
    """Tell whether a model's name is the folder of an adapter."""
    return (Path(name) / "adapter_config.json").is_file()


def saved_shapes(folder: Path) -> dict[str, list[int]]:
    """Map the name of each tensor in an adapter's file to its shape."""
    with safe_open(folder / WEIGHTS_FILE, "pt") as file:
        return {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118


def is_offloaded(module: Any) -> bool:
    """Tell whether some of a model's weights wait on the host or the disk between passes."""
    return any(weight.is_meta for weight in module.parameters())


def inject(module: Any, config: Any) -> Any:
    """Wrap a transformers model in a new peft adapter, whose weights are never offloaded."""
    with _stand_ins_for_offloaded_weights(module):
        return import_extra("peft", "training").get_peft_model(module, config).eval()


@contextmanager
def _stand_ins_for_offloaded_weights(module: Any) -> Iterator[None]:
    """Give each offloaded layer a dummy weight on the device where it runs, so that peft puts its adapter there."""
    replaced = []
    for part in module.modules():
        device = getattr(getattr(part, "_hf_hook", None), "execution_device", None)
        weight = part._parameters.get("weight")
        if weight is not None and weight.is_meta and device is not None:
            stand_in = torch.zeros((), dtype=weight.dtype, device=device).expand(weight.shape)
            part._parameters["weight"] = torch.nn.Parameter(stand_in, requires_grad=False)
            replaced.append((part, weight))
    try:
        yield
    finally:
        for part, weight in replaced:
            part._parameters["weight"] = weight.requires_grad_(False)


def attach(module: Any, folder: Path, config: Any) -> Any:
    """Put a saved adapter on its base model. Raises ValueError unless its file and its layers match exactly."""
    config.inference_mode = True
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # peft warns of what the two checks below refuse.
        wrapped = inject(module, config)
        # Given a map that offloads, peft would spread the model anew, and ignore where the user put it.
        places = vars(module).pop("hf_device_map", None)
        renaming = getattr(module, "_checkpoint_conversion_mapping", {})
        loaded = wrapped.load_adapter(str(folder), "default", torch_device="cpu", key_mapping=renaming)
    if places is not None:
        module.hf_device_map = places
    if loaded.missing_keys:
        raise ValueError(f"its file lacks weights that its target_modules need ({min(loaded.missing_keys)})")
    if loaded.unexpected_keys:
        raise ValueError(f"its file has weights outside its target_modules ({min(loaded.unexpected_keys)})")
    return wrapped


def fold(wrapped: Any, into_weights: bool = False) -> Any:
    """Turn a model with an adapter into a plain transformers model that computes the same.

    In float32 the adapter is merged into the weights. Fewer bits would round a small update away, so there each
    layer keeps its update beside it, in float32.

    Args:
        wrapped: A peft model, which is used up.
        into_weights: Refuse an update that cannot be merged, for a back end that reads the weights directly.
    """
    layer_type = import_extra("peft.tuners.tuners_utils", "training").BaseTunerLayer
    uses = Counter(id(weight) for _, weight in wrapped.named_parameters(remove_duplicate=False))
    for layer in [part for part in wrapped.modules() if isinstance(part, layer_type)]:
        base = layer.get_base_layer()
        if hasattr(layer, "parameter_name"):
            layer.merge()  # peft adds an update of experts to their weights on every pass anyway.
        elif base.weight.dtype == torch.float32 and not base.weight.is_meta:
            if uses[id(base.weight)] > 1:  # A head that is tied to the input embeddings must not take them along.
                base.weight = torch.nn.Parameter(base.weight.detach().clone(), base.weight.requires_grad)
                wrapped.config.tie_word_embeddings = False
            layer.merge()
        elif _is_plain_lora(layer) and not into_weights:
            _keep_beside(layer, base)
        else:
            raise ForeknowError(
                "This adapter must be merged into its model, which loses small updates in fewer than 32 bits. "
                "Use --dtype float32, and offload no layers."
            )
    module = wrapped.unload()
    vars(module).pop("peft_config", None)
    return module


def _is_plain_lora(layer: Any) -> bool:
    is_lora = hasattr(layer, "lora_A") and len(layer.active_adapters) == 1
    return is_lora and not layer.lora_variant and not any(layer.lora_bias.values())


def _keep_beside(layer: Any, base: torch.nn.Module) -> None:
    (name,) = layer.active_adapters
    if name in layer.lora_embedding_A:
        down, up = layer.lora_embedding_A[name], layer.lora_embedding_B[name]
        up = up * getattr(base, "embed_scale", 1.0)  # Gemma scales its embeddings.
    else:
        down, up = layer.lora_A[name].weight, layer.lora_B[name].weight
    down, up = down.detach().float(), up.detach().float() * layer.scaling[name]
    if hasattr(base, "update_down"):  # An earlier adapter's, so the ranks add up.
        earlier_down, earlier_up = base.get_buffer("update_down"), base.get_buffer("update_up")
        down, up = torch.cat([earlier_down, down]), torch.cat([earlier_up, up], 1)
    else:
        base.register_forward_hook(add_kept_update)
    base.register_buffer("update_down", down)
    base.register_buffer("update_up", up)


def add_kept_update(layer: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> torch.Tensor:
    """Add the low-rank update that `fold` has kept beside a layer to its output. This is a forward hook."""
    given, down = inputs[0].to(layer.update_down.device), layer.update_down.T
    low = given.float() @ down if given.is_floating_point() else down[given]
    return (output.float() + (low @ layer.update_up.T).to(output.device)).to(output.dtype)
