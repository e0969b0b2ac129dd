"""Fine-tuning on chats. A resumed run takes the same steps as an uninterrupted one."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from foreknow.config import TrainingConfig
from foreknow.progress import progress
from foreknow.training.examples import Example, target_logprobs
from foreknow.training.lora import Adapter

CHECKPOINT_SECONDS = 30
_TOKENS_AT_ONCE = 4096


def fine_tune(
    adapter: Adapter,
    groups: Sequence[Sequence[Example]],
    settings: TrainingConfig,
    seed: int,
    checkpoint: Path,
    label: str,
) -> list[float]:
    """Gives the loss at each step. A group, such as one choice in both orders, stays together when shuffled."""
    rng = np.random.default_rng(seed)
    order = [example for _ in range(settings.epochs) for n in rng.permutation(len(groups)) for example in groups[n]]
    batches = [order[start : start + settings.batch] for start in range(0, len(order), settings.batch)]
    adapter.restart()
    losses: list[float] = adapter.restore(checkpoint) if checkpoint.exists() else []
    saved = time.monotonic()
    with progress(label if len(losses) < len(batches) else None, len(batches), len(losses), "step") as bar:
        for step in range(len(losses), len(batches)):
            losses.append(_accumulate(adapter, batches[step]))
            # Up over the first tenth of the steps, and down over the last third.
            share = min(1, (step + 1) / max(1, len(batches) / 10), 3 * (1 - step / len(batches)))
            adapter.step(settings.learning_rate * share)
            if (last := step + 1 == len(batches)) or time.monotonic() - saved >= CHECKPOINT_SECONDS:
                adapter.checkpoint(checkpoint, losses, optimiser=not last)
                saved = time.monotonic()
            bar.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
            bar.update()
    return losses


def _accumulate(adapter: Adapter, batch: Sequence[Example]) -> float:
    size = max(1, _TOKENS_AT_ONCE // max(len(example.tokens) for example in batch))
    targets, total = sum(len(example.targets) for example in batch), 0.0
    for start in range(0, len(batch), size):
        loss = -target_logprobs(adapter.model, batch[start : start + size])[0].sum() / targets
        loss.backward()
        total += loss.item()
    return total
