"""Attention that keeps one copy of a shared prefix and never reallocates its cache.

The stock cache repeats the prefix for every row and copies all of it at every step. This plugs into
transformers' attention interface instead, so the rest of the model runs unchanged.
"""

import copy
from typing import Any, Self

import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface

from foreknow.activations.engines.backends import Taps
from foreknow.activations.engines.sessions import Batch, Mask, Session

Heads = Float[torch.Tensor, "rows heads n size"]
_FEW_QUERIES = 8
_SPARE = 96
_WORTH_A_PASS = 96
"""Padding tokens that cost about as much as reading the weights once more."""


class Unsupported(Exception):
    """The model's attention does something that this module does not."""


class SharedPrefixSession(Session):
    def _start(self, prefix: Self | None, room: int) -> None:
        self.shared: dict[Any, tuple[Heads, Heads]] = prefix.own if prefix else {}
        self.own: dict[Any, tuple[Heads, Heads]] = {}
        self.room = room
        self.alternatives = False
        """When set, the positions of a pass are alternative versions of one token, blind to each other."""

    def _forward(self, inputs: dict[str, Any], taps: Taps, stop_early: bool) -> Any:
        self._remember = not (stop_early or self.alternatives)
        self._bias = self._causal_bias(inputs["input_ids"].shape[1])
        self._calls = 0
        config = self.network.config
        original = config._attn_implementation
        config._attn_implementation = "foreknow"
        try:
            output = self.network.backend.forward(inputs | {"use_cache": False, "session": self}, taps, stop_early)
        finally:
            config._attn_implementation = original
        if output is not None and self._calls != self.network.n_layers - self.network.skipped_blocks:
            raise Unsupported("not every block is an attention block")
        return output

    def _causal_bias(self, new: int) -> Float[torch.Tensor, "rows 1 new own"]:
        own = torch.arange(self.mask.shape[1], device=self.mask.device)
        asking = own[-new:, None]
        # Padding sees itself, so that no row of the softmax is empty.
        visible = ((own <= asking) & self.mask[:, None]) | (own == asking)
        return torch.where(visible, 0.0, -torch.inf)[:, None]

    def attend(self, layer: Any, query: Heads, key: Heads, value: Heads, scale: float) -> Heads:
        self._calls += 1
        new, bias = query.shape[2], self._bias.to(query.device)
        if self.alternatives:
            past = self.mask.shape[1] - 1
            keys, values = (buffer[:, :, :past] for buffer in self.own.get(layer, (key, value)))
            return self._in_pieces(layer, query * scale, keys, values, bias[..., :past], itself=(key, value))
        key, value = self._with_past(layer, key, value)
        if new <= _FEW_QUERIES and layer in self.shared:
            return self._in_pieces(layer, query * scale, key, value, bias)
        if layer in self.shared:
            shared_key, shared_value = (part.expand(len(key), -1, -1, -1) for part in self.shared[layer])
            key, value = torch.cat([shared_key, key], 2), torch.cat([shared_value, value], 2)
            bias = pad(bias, (self.prefix_length, 0))
        groups = query.shape[1] // key.shape[1]
        if groups > 1 and query.device.type != "cpu":
            # Given a mask, the fused GPU kernels do not take grouped heads.
            key, value = key.repeat_interleave(groups, 1), value.repeat_interleave(groups, 1)
        grouped = query.shape[1] != key.shape[1]
        return scaled_dot_product_attention(query, key, value, bias.to(query.dtype), scale=scale, enable_gqa=grouped)

    def _with_past(self, layer: Any, key: Heads, value: Heads) -> tuple[Heads, Heads]:
        end = self.mask.shape[1]
        if layer not in self.own:
            if self._remember:
                spare = (0, 0, 0, self.room - end)
                self.own[layer] = pad(key, spare).contiguous(), pad(value, spare).contiguous()
            return key, value
        keys, values = self.own[layer]
        keys[:, :, end - key.shape[2] : end] = key
        values[:, :, end - key.shape[2] : end] = value
        return keys[:, :, :end], values[:, :, :end]

    def _in_pieces(
        self,
        layer: Any,
        query: Heads,
        key: Heads,
        value: Heads,
        bias: torch.Tensor,
        itself: tuple[Heads, Heads] | None = None,
    ) -> Heads:
        """One softmax over scores taken apart for the prefix, the row's own past and the token itself."""
        rows, heads = key.shape[:2]
        query = rearrange(query, "r (h g) n d -> r h g n d", h=heads)
        flat = rearrange(query, "r h g n d -> r h (g n) d")
        scores = [(flat @ key.mT).float().unflatten(2, query.shape[2:4]) + bias[:, :, None]]
        if layer in self.shared:
            across = rearrange(query, "r h g n d -> h (r g n) d") @ self.shared[layer][0][0].mT
            scores.append(rearrange(across, "h (r g n) s -> r h g n s", r=rows, g=query.shape[2]).float())
        if itself:
            scores.append((query * itself[0][:, :, None]).float().sum(-1, keepdim=True))
        weights = torch.cat(scores, -1).softmax(-1).to(query.dtype).split([s.shape[-1] for s in scores], -1)
        mixed = (weights[0].flatten(2, 3) @ value).unflatten(2, query.shape[2:4])
        if layer in self.shared:
            across = rearrange(weights[1], "r h g n s -> h (r g n) s") @ self.shared[layer][1][0]
            mixed += rearrange(across, "h (r g n) d -> r h g n d", r=rows, g=query.shape[2])
        if itself:
            mixed += weights[-1] * itself[1][:, :, None]
        return mixed.flatten(1, 2)

    def head_start(self, tokens: Batch, mask: Mask) -> tuple[Batch, Mask]:
        """Decoding wants one wide batch, but its short rows need not be padded through the prefill."""
        rows, needed = len(mask), (mask * torch.arange(1, len(mask) + 1, device=mask.device)[:, None]).amax(0).tolist()
        saved, columns = max((c * (rows - needed[c - 1]), c) for c in range(len(needed)))
        if saved < _WORTH_A_PASS:
            return tokens, mask
        long = needed[columns - 1]
        self.mask = self.mask[:long]
        self.extend(tokens[:long, :columns], mask[:long, :columns])
        self.mask = pad(self.mask, (0, 0, 0, rows - long))
        for layer, (key, value) in self.own.items():
            others = (0, 0, 0, 0, 0, 0, 0, rows - long)
            self.own[layer] = pad(key, others), pad(value, others)
        return tokens[:, columns:], mask[:, columns:]

    def forget(self, held: Int[torch.Tensor, " rows"], room: int) -> None:
        """Keep each row's first `held` tokens after the prefix, and make room for some more."""
        self.mask = self.mask & (self.mask.cumsum(1) <= held[:, None])
        if self.mask.shape[1] + room <= self.room:
            return
        # The buffers must be copied to grow, so the gaps that padding left are closed on the way.
        width = int(held.max())
        order = (~self.mask).to(torch.uint8).argsort(dim=1, stable=True)[:, :width]
        self.mask, self.room = self.mask.gather(1, order), width + room + _SPARE
        for layer, buffers in self.own.items():
            index = order.to(buffers[0].device)[:, None, :, None]
            key, value = (pad(torch.take_along_dim(b, index, 2), (0, 0, 0, room + _SPARE)) for b in buffers)
            self.own[layer] = key, value

    def keep(self, rows: Int[torch.Tensor, " kept"]) -> None:
        self.mask = self.mask[rows]
        for layer, (key, value) in self.own.items():
            self.own[layer] = key[rows.to(key.device)], value[rows.to(key.device)]

    def fork(self) -> Self:
        """Free: the branch writes past this session's end, in the same buffers."""
        branch = copy.copy(self)
        branch.own = dict(self.own)
        return branch


def _attention(
    module: Any, query: Heads, key: Heads, value: Heads, _mask: Any = None, **options: Any
) -> tuple[torch.Tensor, None]:
    special = [name for name in ("softcap", "s_aux", "position_bias") if options.get(name) is not None]
    if special or "session" not in options:
        raise Unsupported(", ".join(special) or "options do not reach the attention function")
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    return options["session"].attend(module, query, key, value, scale).transpose(1, 2).contiguous(), None


AttentionInterface.register("foreknow", _attention)
