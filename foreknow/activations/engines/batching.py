"""Length-sorted batches under a token budget that shrinks when memory runs out."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from foreknow.activations.engines.memory import MemoryLimit, OutOfMemory, attempt, too_large
from foreknow.activations.engines.network import Network

T = TypeVar("T")
_CACHE_FACTOR = 4
"""A cached token costs less memory than one in flight, so a batch may cache this many budgets."""
_MOST_PADDING = 0.06
_DOING = {"reading": "reading prompts", "decoding": "writing replies", "gradients": "taking gradients"}


def default_budget(network: Network) -> int:
    """Return the most prompt tokens in a batch, where the user has set no `batch_tokens`."""
    return 2048 if network.device.type == "cpu" else 32768


def in_batches(
    network: Network,
    lengths: Sequence[int],
    work: Callable[[list[int]], T],
    budget: int | None = None,
    cached: int = 0,
    kind: str = "reading",
    last_resort: Callable[[int], T] | None = None,
) -> Iterator[tuple[list[int], T]]:
    """Call `work` on batches of row numbers, longest first, and yield each batch with its result.

    Args:
        network: The model, which remembers what has run out of memory.
        lengths: The tokens that each row sends through the model.
        work: Computes a batch. It is called again on fewer rows if memory runs out.
        budget: The most tokens in a batch.
        cached: How many other tokens each row keeps in the cache.
        kind: `reading`, `decoding` or `gradients`. Each has a memory limit of its own.
        last_resort: Computes a row that does not fit even alone.
    """
    budget = budget or default_budget(network)
    limit = network.memory_limits.setdefault(kind, MemoryLimit())
    waiting = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    while waiting:
        allowed, longest = limit.within(budget), lengths[waiting[0]]
        row_cost = max(longest, (longest + cached) / _CACHE_FACTOR)
        batch = waiting[: max(1, int(allowed / row_cost))]
        if kind != "decoding":
            batch = _trim_padding(batch, lengths, allowed // 4)
        result = attempt(work, batch)
        if not isinstance(result, OutOfMemory):
            limit.note_success(len(batch) * row_cost)
        elif len(batch) > 1:
            limit.note_failure(len(batch) * row_cost)
            network.fall_back(f"Out of memory while {_DOING[kind]}, so batches are cut to {limit.tokens} tokens.")
            continue
        elif last_resort:
            result = last_resort(batch[0])
        else:
            raise too_large(network.device)
        yield batch, result
        waiting = waiting[len(batch) :]


def _trim_padding(batch: list[int], lengths: Sequence[int], enough: int) -> list[int]:
    """Once a batch is large enough to be efficient, leave much shorter rows to the next one."""
    longest = lengths[batch[0]]
    for size, index in enumerate(batch):
        if size * longest >= enough and lengths[index] < (1 - _MOST_PADDING) * longest:
            return batch[:size]
    return batch
