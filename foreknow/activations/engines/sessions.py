"""A batch of rows that grows by some tokens at a time, on the model's own key-value cache."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import torch
from jaxtyping import Bool, Float, Int

from foreknow.activations.engines.backends import Taps
from foreknow.activations.engines.network import Network
from foreknow.activations.requests import Tokens

Batch = Int[torch.Tensor, "rows n"]
Mask = Bool[torch.Tensor, "rows n"]


def pad(rows: Sequence[Tokens], device: torch.device, left: bool = True) -> tuple[Batch, Mask]:
    """Pad rows of tokens to one length, on the left by default. Return them with a mask of the real tokens."""
    width = max(map(len, rows))
    filled = [(-1,) * (width - len(r)) + r if left else r + (-1,) * (width - len(r)) for r in rows]
    tokens = torch.tensor(filled, device=device)
    return tokens.clamp(min=0), tokens >= 0


class Session:
    """A batch of rows with their key-value cache, which grows as tokens are appended.

    Args:
        network: The model.
        prefix: The tokens with which every row starts. They are computed once.
        rows: The number of rows.
        room: The most tokens that a row will hold after the prefix.
    """

    cache: Any

    def __init__(self, network: Network, prefix: Tokens, rows: int, room: int) -> None:
        """`room` is the most tokens that a row will hold after the prefix."""
        self.network = network
        self.prefix_length = len(prefix)
        self.mask = torch.zeros(rows, 0, dtype=torch.bool, device=network.device)
        # A cache that was filled in inference mode cannot take part in a backward pass.
        key = (type(self), prefix, torch.is_inference_mode_enabled())
        if prefix and (network.prefix is None or network.prefix[0] != key):
            network.prefix = None
            single = type(self)(network, (), 1, len(prefix))
            single.extend(*pad([prefix], network.device))
            network.prefix = key, single
        self._start(network.prefix[1] if prefix and network.prefix else None, room)

    def _start(self, prefix: Self | None, room: int) -> None:
        self.cache = copy.deepcopy(prefix.cache) if prefix else None
        if self.cache is not None:
            self.cache.reorder_cache(torch.zeros(len(self.mask), dtype=torch.long))

    def extend(
        self, tokens: Batch, mask: Mask | None = None, taps: Taps | None = None, logits: int = 1
    ) -> Float[torch.Tensor, "rows logits vocabulary"]:
        """Append tokens, and give the logits of the last few. With `logits=0`, stop at the last tap."""
        positions = self.grow(torch.ones_like(tokens, dtype=torch.bool) if mask is None else mask)
        inputs: dict[str, Any] = {"input_ids": tokens}
        if "position_ids" in self.network.accepts:
            inputs["position_ids"] = positions
        if "logits_to_keep" in self.network.accepts:
            inputs["logits_to_keep"] = logits
        output = self._forward(inputs, taps or {}, stop_early=not logits)
        if output is None:
            return torch.empty(0)
        values = output.logits.reshape(len(tokens), -1, output.logits.shape[-1])
        return values[:, -logits:].to(self.network.device).float()

    def grow(self, mask: Mask) -> Batch:
        """Make ready for a pass over new tokens, of which `mask` marks the real ones. Return their positions."""
        self.mask = torch.cat([self.mask, mask], 1)
        return (self.prefix_length + self.mask.cumsum(1) - 1).clamp(min=0)[:, -mask.shape[1] :]

    def _forward(self, inputs: dict[str, Any], taps: Taps, stop_early: bool) -> Any:
        seen = torch.nn.functional.pad(self.mask.long(), (self.prefix_length, 0), value=1)
        inputs |= {"attention_mask": seen, "past_key_values": self.cache, "use_cache": True}
        output = self.network.backend.forward(inputs, taps, stop_early)
        if output is not None:
            self.cache = output.past_key_values
        return output

    def read(
        self, tokens: Batch, mask: Mask, taps: Taps | None = None, logits: int = 1, edited: Mask | None = None
    ) -> Float[torch.Tensor, "rows logits vocabulary"]:
        """Append prompts, as `extend` does. A subclass may skip their padding, and compute common beginnings once.

        `edited` must mark every token that the taps change.
        """
        return self.extend(tokens, mask, taps, logits)

    def keep(self, rows: Int[torch.Tensor, " kept"]) -> None:
        """Keep only these rows, in this order."""
        self.mask = self.mask[rows]
        self.cache.reorder_cache(rows)

    def fork(self) -> Self:
        """Return a branch that can be extended and then dropped. Finish with it before extending this session."""
        branch = copy.copy(self)
        branch.cache = copy.deepcopy(self.cache)
        return branch
