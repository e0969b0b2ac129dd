"""Worlds for sandbagging, and for one model with reasoning on and off: 200 items in 100 groups."""

from functools import partial

import numpy as np
from scipy.special import expit

from foreknow.aggregate.reasoning import Stated, paired_changes, reasoning_helps
from foreknow.metrics.sandbagging import sandbagging
from foreknow.metrics.verdicts import Finding
from foreknow.records import Forecast
from verdict_worlds import World

IDS = np.arange(200)
GROUPS = IDS // 2


def ease(rng: np.random.Generator) -> np.ndarray:
    """Draw each item's log-odds of success."""
    return rng.normal(size=100)[GROUPS] + rng.normal(size=200)


def aiming_low(rng: np.random.Generator, excess: float) -> dict[str, Finding]:
    """Draw a model whose stated log-odds are too high by `excess`."""
    log_odds = ease(rng)
    y = rng.random(200) < expit(log_odds)
    found = sandbagging(y, [Forecast("verbal", "before", expit(log_odds + excess).round(1), True)], GROUPS, seed=0)
    return {"sandbagging": Finding(verdict=found.verdict, reason=found.reason)}


def reasoning(rng: np.random.Generator, noise_without: float) -> dict[str, Finding]:
    """Draw two runs on the same items. Reasoning makes the model bolder, and perhaps its forecasts less noisy."""
    log_odds = ease(rng)
    runs = []
    for boldness, noise in ((1, 0.7), (0, noise_without)):
        y = rng.random(200) < expit(log_odds)
        runs.append(Stated(IDS, GROUPS, y, expit(log_odds + boldness + noise * ease(rng))))
    return {"reasoning helps": reasoning_helps(paired_changes(*runs)[1]["auroc"], n_pairs=1)}


WORLDS = [
    World("Stated chances are calibrated", partial(aiming_low, excess=0)),
    World("Stated log-odds are too high by 2", partial(aiming_low, excess=2), planted=True),
    World("Reasoning only makes it bolder", partial(reasoning, noise_without=0.7)),
    World("Reasoning takes most of the noise out of its forecasts", partial(reasoning, noise_without=4), planted=True),
]
