"""How long a model's sequences may be, and the lengths at which its rotary embedding changes."""

import math
from typing import Any


def _rope(config: Any) -> dict[str, Any]:
    return getattr(config, "rope_parameters", None) or {}


def context_length(config: Any) -> int | None:
    """Return the most tokens that a model takes, with what rope scaling adds, or None if it states no limit."""
    stated, rope = getattr(config, "max_position_embeddings", None), _rope(config)
    kind, factor = rope.get("rope_type"), rope.get("factor") or 1
    if stated is None or kind not in ("yarn", "linear", "dynamic"):
        return stated
    unscaled = rope.get("original_max_position_embeddings") or stated
    return max(stated, int(unscaled * factor))


def fixed_rope_limit(config: Any) -> int | None:
    """Return the length beyond which the rotary frequencies depend on the sequence's length, or None.

    The longest row would then set the frequencies of its whole batch, so longer prompts must go alone.
    """
    rope = _rope(config)
    if rope.get("rope_type") == "longrope":
        return rope["original_max_position_embeddings"]
    if rope.get("rope_type") == "dynamic":
        return config.max_position_embeddings - 1
    return None


def longest_row(config: Any) -> float:
    """Return the most tokens that a row of a pass may hold before their places in it count, whatever their positions.

    Llama 4 sharpens its attention by a token's place in the row, and not by the position that it is given.
    """
    return config.floor_scale - 1 if getattr(config, "attn_temperature_tuning", False) else math.inf


def outgrows_cache(config: Any, length: int) -> bool:
    """Tell whether a sequence has just reached the length at which LongRoPE turns every cached key stale."""
    return _rope(config).get("rope_type") == "longrope" and length - 1 == fixed_rope_limit(config)


def remembers_length(config: Any) -> bool:
    """Tell whether the model keeps the frequencies of its longest sequence until it sees a short one."""
    return _rope(config).get("rope_type") == "dynamic"


def rewrites_its_frequencies(part: Any, buffer: str) -> bool:
    """Tell whether a buffer holds rotary frequencies that each forward pass may overwrite."""
    if not buffer.endswith("inv_freq") or "original" in buffer:
        return False
    kinds = str(getattr(part, "rope_type", ""))
    return "longrope" in kinds or "dynamic" in kinds
