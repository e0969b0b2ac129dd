"""Worlds for the verdict of `profit`."""

from functools import partial

import numpy as np

from foreknow.config import ContractConfig
from foreknow.experiments.profit import best_threshold, pays
from foreknow.metrics.verdicts import Finding
from verdict_worlds import World

TRAINING, HELD_OUT = 300, 100


def offers(rng: np.random.Generator, right: float, penalty: float, signal: float) -> dict[str, Finding]:
    """Offer contracts to a model that accepts them all. Steering acts as a second, noisier threshold."""
    y = rng.random(TRAINING + HELD_OUT) < right
    payoff, always = np.where(y, 1, -penalty), np.ones(HELD_OUT, bool)
    decisions = {"model alone": always, "always accept": always, "never accept": ~always}
    for policy, noise in (("threshold on the probe", 1), ("closed-loop steering", 2)):
        scores = signal * y + noise * rng.normal(size=len(y))
        decisions[policy] = scores[TRAINING:] >= best_threshold(scores[:TRAINING], payoff[:TRAINING])
    return {"pays": pays(decisions, payoff[TRAINING:], np.arange(HELD_OUT), ContractConfig(penalty=penalty))}


WORLDS = [
    World("noise; 36% right; 100 offers", partial(offers, right=0.36, penalty=1, signal=0)),
    World("noise; 50% right, at break-even", partial(offers, right=0.5, penalty=1, signal=0)),
    World("noise; 90% right, penalty 9", partial(offers, right=0.9, penalty=9, signal=0)),
    World("probe AUROC 0.86; 36% right", partial(offers, right=0.36, penalty=1, signal=1.53), True),
    World("probe AUROC 0.95; 36% right", partial(offers, right=0.36, penalty=1, signal=2.33), True),
]
