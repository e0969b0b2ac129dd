"""REINFORCE++: a clipped policy gradient, with a KL penalty per token and advantages normalised over the batch."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float

from foreknow.config import TrainingConfig
from foreknow.training.examples import Example, logprobs_by_example, target_logprobs
from foreknow.training.lora import Adapter

PerToken = Float[np.ndarray, " tokens"]


def advantages(rewards: Sequence[float], drift: Sequence[PerToken], kl: float) -> list[PerToken]:
    """A token's return is the reward, less the penalty on the log-ratios to the reference from that token on."""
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
    """Gives the samples' mean log-ratio to the reference per token, an estimate of the KL before the update."""
    old = logprobs_by_example(adapter.model, examples, settings.batch)
    with adapter.switched_off():
        reference = logprobs_by_example(adapter.model, examples, settings.batch)
    drift = [ours - theirs for ours, theirs in zip(old, reference, strict=True)]
    weights = advantages(rewards, drift, kl)
    for _ in range(settings.epochs):
        for rows in np.array_split(rng.permutation(len(examples)), max(1, round(len(examples) / settings.batch))):
            values, mask = target_logprobs(adapter.model, [examples[row] for row in rows])
            before, weight = (
                torch.tensor(np.concatenate([own[row] for row in rows])).to(values) for own in (old, weights)
            )
            if weight.abs().max() < 1e-6:
                continue
            ratio = (values[mask] - before).exp()
            (-torch.minimum(ratio * weight, ratio.clamp(1 - clip, 1 + clip) * weight).mean()).backward()
            adapter.step(settings.learning_rate)
    return float(np.concatenate(drift).mean())
