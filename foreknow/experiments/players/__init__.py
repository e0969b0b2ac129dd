"""Whatever can hold conversations: a local model, or one behind an endpoint."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float

Turns = Sequence[tuple[str, str]]


@dataclass(frozen=True, eq=False)
class Ask:
    tokens: int
    stop: tuple[str, ...] = ()
    temperature: float = 0.0
    thinking: bool = False
    capture: bool = False
    aside: bool = False
    """Conversations that are not asked go on afterwards. Otherwise they are over."""
    push: tuple[int, Float[np.ndarray, " width"]] | None = None
    """A layer, and what to add to its residual at the last token of the prompt."""
    draw: int = 0
    """Tells apart samples from one prompt."""


@dataclass(frozen=True, eq=False)
class Said:
    text: str
    cut_off: bool = False
    prompt_tokens: int = 0
    reply_tokens: int = 0
    reasoned: bool = False
    """Whether the reply came after hidden reasoning."""
    residuals: Float[np.ndarray, "layers width"] | None = None


Talk = Callable[[Mapping[Hashable, Turns], Ask], list[Said]]
"""The next reply in each conversation, which is given whole and known by its key."""


class Player(Protocol):
    key: Any
    """All that affects its replies."""
    part_size: int
    captures: bool

    def talking(self) -> AbstractContextManager[Talk]: ...

    def fits(self, turns: Turns, tokens: int) -> bool: ...

    def describe(self) -> dict[str, Any]:
        """Its entries in the manifest."""
