"""Catches out-of-memory errors, and learns from them how large a batch may be."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from foreknow.errors import ForeknowError

T = TypeVar("T")
_SIGNS = ("out of memory", "allocate memory", "status_alloc_failed")
"""What other errors say. cuBLAS and cuDNN take memory outside torch's allocator, and report the last."""


class OutOfMemory:
    """The value that `attempt` returns in place of a result that did not fit in memory."""


def out_of_memory(error: BaseException) -> bool:
    """Tell whether an error means that a device, or the host, has run out of memory."""
    text = str(error).lower()
    return isinstance(error, torch.OutOfMemoryError) or any(sign in text for sign in _SIGNS)


def attempt(work: Callable[..., T], *arguments: Any) -> T | OutOfMemory:
    """Call `work`, and if memory runs out free what it held and return `OutOfMemory`."""
    try:
        return work(*arguments)
    except RuntimeError as error:
        if not out_of_memory(error):
            raise
    # Outside the handler, whose traceback keeps the failed work's tensors alive.
    torch.cuda.empty_cache()
    return OutOfMemory()


def too_large(device: torch.device) -> ForeknowError:
    """Make the error for a prompt that does not fit in memory even alone."""
    return ForeknowError(
        f"Out of memory on {device} with a single prompt. Finished parts are kept. Use --device-map auto, "
        "--dtype bfloat16 or 4bit, shorter prompts or a smaller model."
    )


@dataclass
class MemoryLimit:
    """The most tokens in a batch of one kind of work, as learned from batches that ran out of memory.

    The shortage may pass, so a run of full batches that fit doubles the limit again. Each failure makes
    the next such trial wait twice as long.
    """

    tokens: int | None = None
    _successes: int = 0
    _patience: int = 8

    def within(self, budget: int) -> int:
        """Return the budget, or the limit if that is lower."""
        return min(budget, self.tokens or budget)

    def note_failure(self, tokens: float) -> None:
        """Halve the limit after a batch of this many tokens did not fit."""
        if self._successes or self.tokens is None:
            self._patience *= 2
        self.tokens, self._successes = math.ceil(tokens / 2), 0

    def note_success(self, tokens: float) -> None:
        """Count a batch that fitted, if it came near the limit."""
        if self.tokens is None or 2 * tokens <= self.tokens:
            return
        self._successes += 1
        if self._successes % self._patience == 0:
            self.tokens *= 2
