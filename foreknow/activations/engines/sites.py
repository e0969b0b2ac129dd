"""Where a block's attention and MLP add to the residual stream, which differs between families."""

from typing import Any, NamedTuple

from foreknow.errors import ForeknowError

_SUBLAYERS = {
    "attention": ("self_attn", "attn", "attention", "self_attention", "linear_attn"),
    "mlp": ("mlp", "feed_forward", "block_sparse_moe", "ffn"),
}
_OTHER_OUTPUTS = (
    # Gemma 2 to 4 and OLMo 2 and 3 normalise what a sublayer puts out, and GLM-4 does so under other names.
    {"attention": "post_attention_layernorm", "mlp": "post_feedforward_layernorm"},
    {"attention": "post_self_attn_layernorm", "mlp": "post_mlp_layernorm"},
)
_ADDS_THE_RESIDUAL_ITSELF = {"BloomBlock": {"attention": "self_attention.dense", "mlp": "mlp.dense_4h_to_h"}}


class Contribution(NamedTuple):
    """The part of a block whose output, times `scale`, is added to the residual stream."""

    child: str
    scale: float


def find_sublayer(block: Any, kind: str) -> str | None:
    """Name the child of a block that is its `attention` or its `mlp`, or return None."""
    return next((child for child in _SUBLAYERS[kind] if hasattr(block, child)), None)


def find_contribution(block: Any, kind: str) -> Contribution:
    """Find what a block's `attention` or `mlp` adds to the residual stream."""
    child = find_sublayer(block, kind)
    for children in _OTHER_OUTPUTS:
        if all(hasattr(block, name) for name in children.values()):
            child = children[kind]
    child = _ADDS_THE_RESIDUAL_ITSELF.get(type(block).__name__, {}).get(kind, child)
    if child is None:
        raise ForeknowError(f"This model's blocks have no separate {kind} output. Use the residual site.")
    return Contribution(child, getattr(block, "residual_multiplier", 1.0))  # Granite scales both.
