"""Length-sorted batches under a token budget that shrinks when memory runs out."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch

from foreknow.activations.engines.hardware import out_of_memory
from foreknow.activations.engines.network import Network
from foreknow.errors import ForeknowError
from foreknow.progress import notice

T = TypeVar("T")
_CACHE_FACTOR = 4
"""A cached token costs less memory than one in flight, so a batch may cache this many budgets."""
_MOST_PADDING = 0.06


def default_budget(network: Network) -> int:
    return 2048 if network.device.type == "cpu" else 32768


def in_batches(
    network: Network,
    lengths: Sequence[int],
    work: Callable[[list[int]], T],
    budget: int | None = None,
    cached: int = 0,
    decodes: bool = False,
) -> list[tuple[list[int], T]]:
    """Call `work` on batches of indices, longest first. Each row also caches `cached` other tokens."""
    budget = budget or default_budget(network)
    waiting = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    done = []
    while waiting:
        budget = min(budget, network.budget or budget)
        longest = lengths[waiting[0]]
        size = max(1, min(budget // longest, _CACHE_FACTOR * budget // (longest + cached)))
        batch = waiting[:size]
        if not decodes:
            batch = _trim_padding(batch, lengths, budget // 4)
        try:
            done.append((batch, work(batch)))
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
        else:
            waiting = waiting[len(batch) :]
            continue
        # Outside the handler, so that the failed batch's tensors are gone before the next try.
        torch.cuda.empty_cache()
        if len(batch) == 1:
            raise ForeknowError(
                f"Out of memory on {network.device} with a single prompt. Finished parts are kept. Use "
                "--device-map auto, a smaller dtype, shorter prompts or a smaller model."
            )
        network.budget = max(1, len(batch) * longest // 2)
        notice(f"Out of memory; going on with batches of {network.budget} tokens.")
    return done


def _trim_padding(batch: list[int], lengths: Sequence[int], enough: int) -> list[int]:
    """Once a batch is large enough to be efficient, leave much shorter rows to the next one."""
    longest = lengths[batch[0]]
    for size, index in enumerate(batch):
        if size * longest >= enough and lengths[index] < (1 - _MOST_PADDING) * longest:
            return batch[:size]
    return batch
