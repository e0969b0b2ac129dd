"""Lean blocks: the blocks of Llama, Mistral and Qwen in fewer operations, for float32 on a CPU.

A lean block joins matrix products, works in place, and calls none of its parts. So whenever a part has a hook, the
block's own code runs instead. Hooks on the block itself run either way.
"""

from typing import Any

import torch
from jaxtyping import Float

from foreknow.activations.engines.network import Network
from foreknow.activations.engines.products import Joined, Products, onednn_suits
from foreknow.activations.engines.shared_prefix import Heads, SharedPrefixSession

LEAN = "lean blocks"
"""The key under which `Network.verified` records whether lean blocks agree with the plain path."""
_FAMILIES = {
    f"transformers.models.{family.lower()}.modeling_{family.lower()}.{family}DecoderLayer"
    for family in ("Llama", "Mistral", "Qwen2", "Qwen3")
}
_IDLE_HOOKS = "transformers.utils.output_capturing"
"""The module of the hooks that transformers leaves on a model after returning its hidden states. They are ignored."""

Hidden = Float[torch.Tensor, "rows n width"]
Angles = tuple[Float[torch.Tensor, "rows n size"], Float[torch.Tensor, "rows n size"]]
"""The cosines and sines of the rotary embedding."""


def can_be_lean(network: Network) -> bool:
    """Tell whether all the blocks are of a known family, and still have the parts that transformers gave them."""
    return network.backend.name == "hooks" and all(map(_is_as_built, network.blocks))


def _is_as_built(block: Any) -> bool:
    kind = type(block)
    if f"{kind.__module__}.{kind.__name__}" not in _FAMILIES:
        return False
    if type(getattr(block.mlp, "act_fn", None)).__name__ not in ("SiLU", "SiLUActivation"):
        return False
    family = kind.__name__.removesuffix("DecoderLayer")
    expected = {"self_attn": "Attention", "mlp": "MLP"}
    for path, part in block.named_modules():
        if path.endswith("_proj"):
            is_usual = onednn_suits(part)
        elif path in ("", "mlp.act_fn"):
            is_usual = True
        else:
            is_usual = type(part).__module__ == kind.__module__
            is_usual &= type(part).__name__ == family + expected.get(path, "RMSNorm")
        if not is_usual or "forward" in vars(part):
            return False
    return True


def joined_layers(block: Any) -> list[Joined]:
    """Group a block's linear layers by their input, in the order of their use."""
    attention, mlp = block.self_attn, block.mlp
    first = (attention.q_proj, attention.k_proj, attention.v_proj)
    return [first, (attention.o_proj,), (mlp.gate_proj, mlp.up_proj), (mlp.down_proj,)]


class _Norm:
    """A root-mean-square norm in four operations: x / sqrt(mean(x²) + ε) is x √width / hypot(|x|, √(ε width))."""

    def __init__(self, norm: Any) -> None:
        width = len(norm.weight)
        self._scale = norm.weight.detach() * width**0.5
        self._floor = self._scale.new_tensor((norm.variance_epsilon * width) ** 0.5)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return (x / torch.linalg.vector_norm(x, dim=-1, keepdim=True).hypot_(self._floor)).mul_(self._scale)


class Rotation:
    """The rotary embedding, which turns each coordinate of a head's first half with one of its second.

    The blocks share one, so that a pass's angles are laid out once.
    """

    _given: Angles | None = None

    def __call__(self, heads: Heads, angles: Angles) -> Heads:
        """Return the heads, turned by their tokens' angles."""
        half = heads.shape[-1] // 2
        if angles is not self._given:
            self._given, self._cos, self._sin = angles, angles[0][:, None], angles[1][:, None].clone()
            self._sin[..., :half].neg_()
        return (heads * self._cos).addcmul_(heads.roll(half, -1), self._sin)


class LeanBlock:
    """Stands in for a block's `forward` during one call on a model."""

    def __init__(self, block: Any, products: Products, rotation: Rotation) -> None:
        attention = block.self_attn
        self._block, self._attention, self._products, self._rotation = block, attention, products, rotation
        self._into_heads, (self._out_of_heads,), self._into_mlp, (self._out_of_mlp,) = joined_layers(block)
        self._heads = [len(layer.weight) // attention.head_dim for layer in self._into_heads]
        self._first_norm, self._second_norm = _Norm(block.input_layernorm), _Norm(block.post_attention_layernorm)
        self._head_norms = (_Norm(attention.q_norm), _Norm(attention.k_norm)) if hasattr(attention, "q_norm") else None
        parts = list(block.modules())[1:]
        self._hook_tables = [table for part in parts for table in (part._forward_pre_hooks, part._forward_hooks)]

    def __call__(self, hidden: Hidden, *others: Any, **options: Any) -> Hidden:
        """Return the residual stream that leaves the block."""
        session = options.get("session")
        if session is None or others or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu") or self._hooked():
            return type(self._block).forward(self._block, hidden, *others, **options)
        products = self._products
        mixed = self._attend(session, self._first_norm(hidden), options["position_embeddings"])
        residual = products.linear(self._out_of_heads, mixed).add_(hidden)
        gate, up = products.apart(self._into_mlp, self._second_norm(residual))
        return products.linear(self._out_of_mlp, torch.nn.functional.silu(gate).mul_(up)).add_(residual)

    def _hooked(self) -> bool:
        hooks = (hook for table in filter(None, self._hook_tables) for hook in table.values())
        return any(getattr(hook, "__module__", None) != _IDLE_HOOKS for hook in hooks)

    def _attend(self, session: SharedPrefixSession, x: Hidden, angles: Angles) -> Hidden:
        attention, (rows, n, _), (queries, keys, values) = self._attention, x.shape, self._heads
        heads = self._products.joined(self._into_heads, x).view(rows, n, -1, attention.head_dim).transpose(1, 2)
        turning, value = heads.split_with_sizes([queries + keys, values], 1)
        if self._head_norms:
            parts = zip(self._head_norms, turning.split_with_sizes([queries, keys], 1), strict=True)
            turning = torch.cat([norm(part) for norm, part in parts], 1)
        query, key = self._rotation(turning, angles).split_with_sizes([queries, keys], 1)
        return session.attend(attention, query, key, value, attention.scaling).transpose(1, 2).reshape(rows, n, -1)
