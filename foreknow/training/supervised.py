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
from foreknow.training.packing import FrozenResiduals, PackedModel

CHECKPOINT_SECONDS = 30


def fine_tune(
    adapter: Adapter,
    groups: Sequence[Sequence[Example]],
    settings: TrainingConfig,
    seed: int,
    checkpoint: Path,
    label: str,
    frozen: FrozenResiduals | None = None,
) -> list[float]:
    """Train an adapter on examples, and return the loss at each step.

    Args:
        adapter: The adapter to train. Its optimiser starts afresh.
        groups: The examples, in groups that stay together when shuffled, such as one choice in both orders.
        settings: The learning rate, the batch size and the number of epochs.
        seed: Fixes the order of the examples.
        checkpoint: The file in which progress is saved. Training resumes from it if it exists.
        label: The title of the progress bar.
        frozen: Keeps the output of the blocks below the adapter, for adapters that are trained on the same texts.
    """
    batches = _shuffled_batches(groups, settings, seed)
    adapter.restart()
    losses: list[float] = adapter.restore(checkpoint) if checkpoint.exists() else []
    if len(losses) == len(batches):
        return losses

    model = PackedModel(adapter.model, frozen)
    model.prepare([example.read for group in groups for example in group])
    saved = time.monotonic()
    with progress(label, len(batches), len(losses), "step") as bar:
        for step in range(len(losses), len(batches)):
            losses.append(_accumulate(adapter, model, batches[step]))
            adapter.step(settings.learning_rate * _rate_share(step, len(batches)))
            last = step + 1 == len(batches)
            if last or time.monotonic() - saved >= CHECKPOINT_SECONDS:
                adapter.checkpoint(checkpoint, losses, optimiser=not last)
                saved = time.monotonic()
            bar.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
            bar.update()
    return losses


def _shuffled_batches(groups: Sequence[Sequence[Example]], settings: TrainingConfig, seed: int) -> list[list[Example]]:
    """Shuffle the groups anew for each epoch, and cut the whole sequence of examples into batches."""
    rng = np.random.default_rng(seed)
    order: list[Example] = []
    for _ in range(settings.epochs):
        for index in rng.permutation(len(groups)):
            order.extend(groups[index])
    return [order[start : start + settings.batch] for start in range(0, len(order), settings.batch)]


def _rate_share(step: int, n_steps: int) -> float:
    """Scale the learning rate: up over the first tenth of the steps, and down over the last third."""
    warming_up = (step + 1) / max(1, n_steps / 10)
    cooling_down = 3 * (1 - step / n_steps)
    return min(1, warming_up, cooling_down)


def _accumulate(adapter: Adapter, model: PackedModel, batch: Sequence[Example]) -> float:
    def summed_loss(rows: slice) -> torch.Tensor:
        return -target_logprobs(model, batch[rows]).sum()

    lengths = [len(example.tokens) for example in batch]
    targets = sum(len(example.targets) for example in batch)
    return accumulate(adapter.model.network, lengths, summed_loss, targets)
