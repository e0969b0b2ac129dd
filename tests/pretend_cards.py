"""CUDA cards for a machine that has none, to test where tensors are placed.

Every value is computed on the CPU. A tensor's storage is tagged with the card that it is said to be on, `.device`
reports the tag, and an operation on tensors with different tags raises as it does on real cards. Kernels, rounding
and memory limits are not imitated.
"""

import contextlib
import functools
from unittest import mock

import torch
from accelerate import dispatch_model
from torch.overrides import TorchFunctionMode

from foreknow.activations.engines import backward

HOST = torch.device("cpu")
_TAG = "pretend_card"
_TAKES_ANY_DEVICES = {"copy_", "view_as", "expand_as", "__set__", "_has_compatible_shallow_copy_type", "backward"}


def tensors_in(*values):
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += tensors_in(*value)
    return found


def place_of(tensor):
    return getattr(tensor.untyped_storage(), _TAG, None) or tensor.device


def tag(result, place):
    if place.type == "cuda":
        for tensor in tensors_in(result):
            setattr(tensor.untyped_storage(), _TAG, place)
    return result


def as_place(device):
    """`0`, "cuda" and "cuda:0" are all one card."""
    if isinstance(device, int):
        device = f"cuda:{device}"
    return torch.device("cuda:0" if str(device) == "cuda" else device)


def real_device(place):
    return HOST if place.type == "cuda" else place


def move(tensor, place, dtype=None, copy=False):
    return tag(tensor.to(real_device(place), dtype, copy=copy or place != place_of(tensor)), place)


def call_to(tensor, *arguments, **named):
    place, dtype = place_of(tensor), named.get("dtype")
    for argument in (*arguments, named.get("device")):
        if isinstance(argument, torch.Tensor):
            place, dtype = place_of(argument), argument.dtype
        elif isinstance(argument, torch.dtype):
            dtype = argument
        elif argument is not None and not isinstance(argument, bool):
            place = as_place(argument)
    return move(tensor, place, dtype, named.get("copy", False))


def shared_place(operation, tensors):
    """The one place of an operation's tensors. A single number on the host may join any."""
    places = {place_of(tensor) for tensor in tensors if tensor.ndim > 0 or place_of(tensor) != HOST}
    if len(places) > 1:
        raise RuntimeError(f"Expected all tensors to be on the same device, but {operation} got {places}")
    return places.pop() if places else HOST


class PlacedGenerator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.place = as_place(device)


class Placement(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), named=None):
        named, operation = dict(named or {}), getattr(function, "__name__", "")
        run = functools.partial(function, *arguments, **named)
        if operation == "__get__":
            return self._attribute(function.__self__.__name__, arguments[0], run)
        if operation in ("to", "type_as"):
            return call_to(*arguments, **named)
        if operation == "cpu":
            return move(arguments[0], HOST)
        if operation in ("numpy", "__array__") and place_of(arguments[0]).type == "cuda":
            raise TypeError(f"can't convert {place_of(arguments[0])} device type tensor to numpy")
        if operation in ("device", "_parse_to", *_TAKES_ANY_DEVICES):
            return run()
        if named.get("device") is not None:
            place = as_place(named["device"])
            made = function(*arguments, **named | {"device": real_device(place)})
            is_an_argument = any(made is tensor for tensor in tensors_in(arguments))
            return move(made, place) if is_an_argument else tag(made, place)
        if operation == "grad":
            return tuple(move(own, place_of(of), copy=True) for own, of in zip(run(), arguments[1], strict=True))
        if operation.startswith("_foreach"):
            return self._for_each(arguments[0], run())
        place = shared_place(operation, self._operands(operation, tensors_in(*arguments, *named.values())))
        if named.get("generator") is not None and getattr(named["generator"], "place", HOST) != place:
            raise RuntimeError(f"Expected a generator on {place} for {operation}")
        return tag(run(), place)

    def _attribute(self, name, tensor, read):
        if name == "device":
            return place_of(tensor)
        return tag(read(), place_of(tensor)) if name == "grad" else read()

    def _operands(self, operation, tensors):
        if operation == "__deepcopy__":
            return tensors[:1]
        if operation in ("__getitem__", "__setitem__"):  # An index, or an assigned value, may be on the host.
            return tensors[:1] + [tensor for tensor in tensors[1:] if place_of(tensor) != HOST]
        return tensors

    def _for_each(self, tensors, results):
        """torch sorts these lists by real device, so here one list holds tensors of several cards."""
        if results is not None:
            for tensor, result in zip(tensors, results, strict=True):
                tag(result, place_of(tensor))
        return results


@contextlib.contextmanager
def pretending():
    """Inside this block, `cuda:0` and `cuda:1` exist."""
    mode = Placement()
    # torch switches the mode off for the backward pass, in which a checkpointed block runs again.
    checkpoint = functools.partial(
        backward.checkpoint, context_fn=lambda: (contextlib.nullcontext(), mode), determinism_check="none"
    )
    with mock.patch("torch.Generator", PlacedGenerator), mock.patch.object(backward, "checkpoint", checkpoint), mode:
        yield


def spread(module, cards):
    """Put a tiny Llama on one card, or its embeddings and first block on one and the rest on another."""
    last = f"cuda:{cards - 1}"
    places = dict.fromkeys(("model.embed_tokens", "model.rotary_emb", "model.layers.0"), "cuda:0")
    places |= dict.fromkeys(("model.layers.1", "model.layers.2", "model.norm", "lm_head"), last)
    return dispatch_model(module, places)
