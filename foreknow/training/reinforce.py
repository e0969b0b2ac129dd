"""REINFORCE++: a clipped policy gradient, with a KL penalty per token and advantages normalised over the batch."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float

from foreknow.config import TrainingConfig
from foreknow.training.accumulating import accumulate
from foreknow.training.examples import Example, logprobs_by_example, target_logprobs
from foreknow.training.lora import Adapter
from foreknow.training.packing import FrozenResiduals, PackedModel

PerToken = Float[np.ndarray, " tokens"]


def advantages(rewards: Sequence[float], drift: Sequence[PerToken], kl: float) -> list[PerToken]:
    """Return each token's advantage: its return, normalised over the batch.

    Args:
        rewards: One for each sample.
        drift: Each token's log-ratio between the trained model and the base model.
        kl: The weight of the penalty. A token's return is the reward, less this times the drift from it onwards.
    """
    returns = [reward - kl * ratios[::-1].cumsum()[::-1] for reward, ratios in zip(rewards, drift, strict=True)]
    every = np.concatenate(returns)
    # The floor keeps rounding noise from being blown up into a step when all rewards are equal.
    return [(own - every.mean()) / max(every.std(), 0.01) for own in returns]


def update(
    adapter: Adapter,
    examples: Sequence[Example],
    rewards: Sequence[float],
    settings: TrainingConfig,
    kl: float,
    clip: float,
    rng: np.random.Generator,
) -> float:
    """Train the adapter on rewarded samples, and return the KL per token to the base model before this update.

    Args:
        adapter: The adapter whose model wrote the samples.
        examples: The samples, with their replies as the targets.
        rewards: One for each sample.
        settings: The learning rate, the batch size and the number of epochs.
        kl: The weight of the penalty for leaving the base model.
        clip: How far a token's probability ratio may move from 1 before it earns no more.
        rng: Shuffles the samples.
    """
    model = PackedModel(adapter.model, FrozenResiduals(adapter.first_block))
    model.prepare([example.read for example in examples])
    old = logprobs_by_example(model, examples, settings.batch)
    with adapter.switched_off():
        reference = logprobs_by_example(model, examples, settings.batch)
    drift = [ours - theirs for ours, theirs in zip(old, reference, strict=True)]
    weights = advantages(rewards, drift, kl)
    for _ in range(settings.epochs):
        for rows in np.array_split(rng.permutation(len(examples)), max(1, round(len(examples) / settings.batch))):
            if max(np.abs(weights[row]).max() for row in rows) < 1e-6:
                continue
            samples = [_Sample(examples[row], old[row], weights[row]) for row in rows]
            lengths = [len(sample.example.tokens) for sample in samples]
            targets = sum(len(sample.example.targets) for sample in samples)
            accumulate(adapter.model.network, lengths, partial(_clipped_loss, model, samples, clip), targets)
            adapter.step(settings.learning_rate)
    return float(np.concatenate(drift).mean())


class _Sample(NamedTuple):
    example: Example
    logprobs: PerToken
    """The log-probabilities of its targets before the update."""
    advantages: PerToken


def _clipped_loss(model: PackedModel, samples: Sequence[_Sample], clip: float, rows: slice) -> torch.Tensor:
    examples, logprobs, own_advantages = zip(*samples[rows], strict=True)
    values = target_logprobs(model, examples)
    before = torch.tensor(np.concatenate(logprobs)).to(values)
    advantage = torch.tensor(np.concatenate(own_advantages)).to(values)
    ratio = (values - before).exp()
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).sum()
