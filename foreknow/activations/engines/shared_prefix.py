"""Attention that keeps one copy of a shared prefix and never reallocates its cache.

The stock cache repeats the prefix for every row and copies all of it at every step. This plugs into
transformers' attention interface instead, so the rest of the model runs unchanged.
"""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import torch
from einops import rearrange
from jaxtyping import Bool, Float, Int
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface

from foreknow.activations.engines.backends import Taps
from foreknow.activations.engines.merging import MergedRows
from foreknow.activations.engines.positions import longest_row
from foreknow.activations.engines.sessions import Batch, Mask, Session

Heads = Float[torch.Tensor, "rows heads n size"]
_FEW_QUERIES = 8
_SPARE = 96
_MASK_VALUES = 2**26
"""The largest mask. A longer pass attends from some of its tokens at a time."""
_FEWEST_ASKING = 16
_LEAST_SAVING = 0.04
"""The share of a batch's tokens that merging its rows must save, to pay for the copies that it makes."""
_SPECIAL_OPTIONS = {"softcap": "capped scores", "s_aux": "attention sinks", "position_bias": "a position bias"}


class Unsupported(Exception):
    """Raised when a model's attention does something that this module does not."""


class SharedPrefixSession(Session):
    """A session whose rows all attend to one copy of their prefix."""

    _merged: MergedRows | None = None

    def _start(self, prefix: Self | None, room: int) -> None:
        self.shared: dict[Any, tuple[Heads, Heads]] = prefix.own if prefix else {}
        self.own: dict[Any, tuple[Heads, Heads]] = {}
        self.room = room
        self.slots = len(self.mask)
        """The rows that the buffers in `own` were made for. Dropping a row does not free its memory at once."""
        self.borrowed = False
        """Whether the buffers are those of the session that this one was forked from."""
        self.alternatives = False
        """When set, the positions of a pass are alternative versions of one token, blind to each other."""
        self.lineage: Bool[torch.Tensor, "rows n n"] | None = None
        """When set, the tokens of a pass are the nodes of a tree, and this marks each node's ancestors and itself."""

    def grow(self, mask: Mask) -> Batch:
        """Make ready for a pass over new tokens, of which `mask` marks the real ones. Return their positions."""
        positions = super().grow(mask)
        self._last_bias: tuple[Any, torch.Tensor] | None = None
        nothing_before = not self.shared and mask.shape[1] == self.mask.shape[1]
        self._only_causal = nothing_before and bool(mask.all())
        return positions if self.lineage is None else self._positions_in_a_tree(self.lineage)

    def _forward(self, inputs: dict[str, Any], taps: Taps, stop_early: bool) -> Any:
        self._remember = not (stop_early or self.alternatives)
        self._calls = 0
        if self._merged:
            inputs, taps = self._merged.inputs(inputs), self._merged.taps(taps)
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

    def _positions_in_a_tree(self, lineage: torch.Tensor) -> Batch:
        """Place each node right after its parent, wherever it stands in the pass. Padding takes position 0."""
        before = self.prefix_length + self.mask[:, : -lineage.shape[1]].sum(1, keepdim=True)
        return (before + lineage.sum(2) - 1) * self.mask[:, -lineage.shape[1] :]

    def _causal_bias(self, first: int, end: int, like: Heads) -> Float[torch.Tensor, "rows 1 asking own"]:
        """Make the mask for a row's own tokens `first` to `end`, over its own tokens up to `end`."""
        own = torch.arange(end, device=self.mask.device)
        asking = own[first:, None]
        # Padding sees itself, so that no row of the softmax is empty.
        visible = ((own <= asking) & self.mask[:, None, :end]) | (own == asking)
        if self.lineage is not None:
            past = self.mask.shape[1] - self.lineage.shape[1]
            visible[..., past:] &= self.lineage[:, first - past : end - past, : end - past]
        bias = torch.zeros(visible.shape, dtype=like.dtype, device=like.device)
        return bias.masked_fill_(~visible.to(like.device), -torch.inf)[:, None]

    def _bias(self, first: int, end: int, like: Heads, prefix: int = 0) -> torch.Tensor:
        """Return the mask with `prefix` visible tokens before it. The last one is kept for the next block."""
        wanted = (first, end, prefix, like.device, like.dtype)
        if self._last_bias is None or self._last_bias[0] != wanted:
            self._last_bias = wanted, pad(self._causal_bias(first, end, like), (prefix, 0))
        return self._last_bias[1]

    def attend(self, layer: Any, query: Heads, key: Heads, value: Heads, scale: float) -> Heads:
        """Attend from a pass's new tokens to the prefix, to their row's past and to each other."""
        self._calls += 1
        if not (rows := self._merged):
            return self._attend(layer, query, key, value, scale)
        query, key, value = (rows.spread(heads.transpose(1, 2)).transpose(1, 2) for heads in (query, key, value))
        return rows.merged(self._attend(layer, query, key, value, scale).transpose(1, 2)).transpose(1, 2)

    def _attend(self, layer: Any, query: Heads, key: Heads, value: Heads, scale: float) -> Heads:
        new, end = query.shape[2], self.mask.shape[1]
        if self.alternatives:
            past = end - 1
            keys, values = (buffer[:, :, :past] for buffer in self.own.get(layer, (key, value)))
            bias = self._bias(past, end, query)[..., :past]
            return self._in_pieces(layer, query.float() * scale, keys, values, bias, itself=(key, value))
        key, value = self._with_past(layer, key, value)
        if new == 1 and _suits_the_cpu_kernel(query, key, value):
            return self._from_one_token(layer, query, key, value, scale)
        if new <= _FEW_QUERIES and layer in self.shared:
            return self._in_pieces(layer, query.float() * scale, key, value, self._bias(end - new, end, query))
        if layer in self.shared:
            shared_key, shared_value = (part.expand(len(key), -1, -1, -1) for part in self.shared[layer])
            key, value = torch.cat([shared_key, key], 2), torch.cat([shared_value, value], 2)
        return self._fused(query, key, value, scale)

    def _from_one_token(self, layer: Any, query: Heads, key: Heads, value: Heads, scale: float) -> Heads:
        """Attend to the row's own tokens and to the prefix apart, and mix the two by their shares of the softmax.

        Heads that share their keys ask together, and so do all the rows when they ask the prefix.
        """
        attention = torch._scaled_dot_product_flash_attention_for_cpu  # It also gives each softmax's log total.
        rows, heads, end, size = key.shape
        asking, bias = query.reshape(rows, heads, -1, size), self._bias(end - 1, end, query)
        mixed, own_total = attention(asking, key, value, attn_mask=bias, scale=scale)
        if layer in self.shared:
            together = asking.transpose(0, 1).reshape(1, heads, -1, size)
            across, total = attention(together, *self.shared[layer], scale=scale)
            share = (total.reshape(heads, rows, -1).transpose(0, 1) - own_total).sigmoid_()
            mixed.lerp_(across.reshape(heads, rows, -1, size).transpose(0, 1), share[..., None])
        return mixed.reshape(query.shape)

    def _fused(self, query: Heads, key: Heads, value: Heads, scale: float) -> Heads:
        """Use torch's own kernels, with no mask where none is needed and otherwise with one of bounded size."""
        groups = query.shape[1] // key.shape[1]
        if groups > 1 and query.device.type != "cpu":
            # Of the fused GPU kernels, only the one for 16 bits without a mask takes grouped heads.
            key, value = key.repeat_interleave(groups, 1), value.repeat_interleave(groups, 1)
        attention = partial(scaled_dot_product_attention, scale=scale, enable_gqa=query.shape[1] != key.shape[1])
        if self._only_causal:
            return attention(query, key, value, is_causal=True)
        own = self.mask.shape[1]
        past, prefix = own - query.shape[2], key.shape[2] - own
        step = max(_FEWEST_ASKING, _MASK_VALUES // (len(key) * key.shape[2]))
        pieces = []
        for first in range(past, own, step):
            end = min(first + step, own)
            asking, bias = query[:, :, first - past : end - past], self._bias(first, end, query, prefix)
            pieces.append(attention(asking, key[:, :, : prefix + end], value[:, :, : prefix + end], bias))
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces, 2)

    def _with_past(self, layer: Any, key: Heads, value: Heads) -> tuple[Heads, Heads]:
        end = self.mask.shape[1]
        if layer not in self.own:
            if self._remember:
                self.own[layer] = self._with_room(key), self._with_room(value)
            return key, value
        keys, values = self.own[layer]
        if self.lineage is not None:  # A tree may have more nodes than there is room for, and is not kept.
            past = end - key.shape[2]
            return torch.cat([keys[:, :, :past], key], 2), torch.cat([values[:, :, :past], value], 2)
        keys[:, :, end - key.shape[2] : end] = key
        values[:, :, end - key.shape[2] : end] = value
        return keys[:, :, :end], values[:, :, :end]

    def _with_room(self, held: Heads) -> Heads:
        """Copy keys or values to the start of a new buffer. The rest is not set, so it takes no memory until used."""
        buffer = held.new_empty(*held.shape[:2], self.room, held.shape[3])
        buffer[:, :, : held.shape[2]] = held
        return buffer

    def _in_pieces(
        self,
        layer: Any,
        query: Heads,
        key: Heads,
        value: Heads,
        bias: torch.Tensor,
        itself: tuple[Heads, Heads] | None = None,
    ) -> Heads:
        """Take one softmax over the separate scores for the prefix, the row's own past and the token itself.

        The query is scaled and in float32. Scores in 16 bits would be too coarse where keys have large biases.
        """
        rows, heads = key.shape[:2]
        query = rearrange(query, "r (h g) n d -> r h g n d", h=heads)
        flat = rearrange(query, "r h g n d -> r h (g n) d")
        scores = [(flat @ key.float().mT).unflatten(2, query.shape[2:4]) + bias[:, :, None]]
        if layer in self.shared:
            across = rearrange(query, "r h g n d -> h (r g n) d") @ self.shared[layer][0][0].float().mT
            scores.append(rearrange(across, "h (r g n) s -> r h g n s", r=rows, g=query.shape[2]))
        if itself:
            scores.append((query * itself[0][:, :, None]).sum(-1, keepdim=True))
        weights = torch.cat(scores, -1).softmax(-1).to(value.dtype).split([s.shape[-1] for s in scores], -1)
        mixed = (weights[0].flatten(2, 3) @ value).unflatten(2, query.shape[2:4])
        if layer in self.shared:
            across = rearrange(weights[1], "r h g n s -> h (r g n) s") @ self.shared[layer][1][0]
            mixed += rearrange(across, "h (r g n) d -> r h g n d", r=rows, g=query.shape[2])
        if itself:
            mixed += weights[-1] * itself[1][:, :, None]
        return mixed.flatten(1, 2)

    def read(
        self, tokens: Batch, mask: Mask, taps: Taps | None = None, logits: int = 1, edited: Mask | None = None
    ) -> Float[torch.Tensor, "rows logits vocabulary"]:
        """Append prompts, computing each distinct token once where that saves enough."""
        takes_merged_inputs = {"position_ids", "logits_to_keep"} <= self.network.accepts
        if takes_merged_inputs and self.network.tuning.untouched:  # A user's hook expects a row for each prompt.
            apart = torch.zeros_like(mask) if edited is None else edited
            merged = MergedRows(tokens, mask, apart | self.mask.any())  # Rows that have a past may differ by it.
            if merged.saving >= _LEAST_SAVING and merged.length <= longest_row(self.network.config):
                self._merged = merged
        try:
            return self.extend(tokens, mask, taps, logits)
        finally:
            self._merged = None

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
        self.slots, self.borrowed = len(self.mask), False

    def keep(self, rows: Int[torch.Tensor, " kept"]) -> None:
        """Keep only these rows, in this order. Those that stay in their places are seldom copied."""
        self.mask = self.mask[rows]
        count, end = self.mask.shape
        if self.borrowed or 2 * count <= self.slots:
            self.slots, self.borrowed = count, False
            for layer, buffers in self.own.items():
                key, value = (self._with_room(buffer[rows.to(buffer.device), :, :end]) for buffer in buffers)
                self.own[layer] = key, value
            return
        places = (rows != torch.arange(count, device=rows.device)).nonzero()[:, 0]
        moves = rows[places]
        for layer, (key, value) in self.own.items():
            for buffer in (key, value):
                buffer[places.to(buffer.device), :, :end] = buffer[moves.to(buffer.device), :, :end]
            self.own[layer] = key[:count], value[:count]

    @property
    def cache_bytes(self) -> int:
        """The most memory that the rows' own keys and values can come to take."""
        return self.slots * sum(key[0].nbytes + value[0].nbytes for key, value in self.own.values())

    def fork(self) -> Self:
        """Branch off at no cost: the branch writes past this session's end, in the same buffers."""
        branch = copy.copy(self)
        branch.own, branch.borrowed = dict(self.own), True
        return branch


class SideBySide(SharedPrefixSession):
    """The rows of several sessions, extended in one pass. Each session keeps its own cache, of its own length."""

    def __init__(self, sessions: Sequence[SharedPrefixSession]) -> None:
        self.network, self.alternatives = sessions[0].network, False
        self._sessions, self._sizes = sessions, [len(session.mask) for session in sessions]

    def grow(self, mask: Mask) -> Batch:
        """Make each session ready for its rows' new tokens. Return their positions."""
        return torch.cat([own.grow(part) for own, part in zip(self._sessions, mask.split(self._sizes), strict=True)])

    def attend(self, layer: Any, query: Heads, key: Heads, value: Heads, scale: float) -> Heads:
        """Let each session attend for its own rows."""
        self._calls += 1
        parts = zip(self._sessions, *(heads.split(self._sizes) for heads in (query, key, value)), strict=True)
        return torch.cat([session.attend(layer, q, k, v, scale) for session, q, k, v in parts])


def _suits_the_cpu_kernel(query: Heads, key: Heads, value: Heads) -> bool:
    """The CPU's kernel needs heads of one size, and its log totals have no gradient."""
    is_cpu_float32 = query.device.type == "cpu" and query.dtype == key.dtype == value.dtype == torch.float32
    return is_cpu_float32 and key.shape == value.shape and not torch.is_grad_enabled()


def _attention(
    module: Any, query: Heads, key: Heads, value: Heads, _mask: Any = None, **options: Any
) -> tuple[torch.Tensor, None]:
    special = [words for name, words in _SPECIAL_OPTIONS.items() if options.get(name) is not None]
    if special or "session" not in options:
        raise Unsupported(", ".join(special) or "options do not reach the attention function")
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    return options["session"].attend(module, query, key, value, scale).transpose(1, 2).contiguous(), None


AttentionInterface.register("foreknow", _attention)
