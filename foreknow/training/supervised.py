"""Fine-tuning on chats. A resumed run takes the same steps as an uninterrupted one."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from foreknow.config import TrainingConfig
from foreknow.progress import progress
from foreknow.training.accumulating import accumulate
from foreknow.training.examples import Example, target_logprobs
from foreknow.training.lora import Adapter

CHECKPOINT_SECONDS = 30


def fine_tune(
    adapter: Adapter,
    groups: Sequence[Sequence[Example]],
    settings: TrainingConfig,
    seed: int,
    checkpoint: Path,
    label: str,
) -> list[float]:
    """Train an adapter on examples, and return the loss at each step.

    Args:
        adapter: Its optimiser starts afresh.
        groups: Each, such as one choice in both orders, stays together when the examples are shuffled.
        settings: The learning rate, the batch size and the number of epochs.
        seed: Fixes the order of the examples.
        checkpoint: A file from which training resumes if it exists.
        label: The title of the progress bar.
    """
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
    def summed_loss(rows: slice) -> torch.Tensor:
        return -target_logprobs(adapter.model, batch[rows])[0].sum()

    lengths, targets = [len(example.tokens) for example in batch], sum(len(example.targets) for example in batch)
    return accumulate(adapter.model.network, lengths, summed_loss, targets)
