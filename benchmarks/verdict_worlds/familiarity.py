"""Worlds for the rules of `familiarity`. Its manipulation check is the rule `knows` of the main job."""

from functools import partial

import numpy as np

from foreknow.experiments.familiarity import rules
from foreknow.experiments.familiarity.alignment import Labelled, alignment
from foreknow.metrics.effects import against_controls
from foreknow.metrics.verdicts import Finding
from verdict_worlds import World

N_ITEMS, WIDTH = 240, 40
WORKED = Finding(verdict="yes", reason="")


def angle(rng: np.random.Generator, cosine: float) -> dict[str, Finding]:
    """Draw two sets of items whose class means differ along directions with this cosine."""
    y, sets = np.arange(N_ITEMS) % 2 == 0, []
    for along in (1, cosine):
        x = rng.normal(size=(N_ITEMS, WIDTH))
        x[y, :2] += 2 * np.array([along, np.sqrt(1 - along**2)])
        sets.append(Labelled(x, y, np.arange(N_ITEMS) // 2))
    return {"same direction": rules.same_direction(WORKED, alignment(*sets, 0).corrected_cosine)}


def steering(rng: np.random.Generator, fall: float) -> dict[str, Finding]:
    """Every direction moves the log-odds of passing by an amount of its own. The first also by `fall`."""
    slopes = 0.1 * rng.normal(size=21) + 0.05 * rng.normal(size=(60, 21))
    effect = against_controls(slopes[:, 0] - fall, slopes[:, 1:], np.arange(60))
    return {"lowers abstention": rules.lowers_abstention(effect)}


WORLDS = [
    World("the true cosine is 0.8, on the line; 240 items each", partial(angle, cosine=0.8)),
    World("the true cosine is 1", partial(angle, cosine=1), True),
    World("the direction is like its 20 controls", partial(steering, fall=0)),
    World("it does four times what a control does", partial(steering, fall=0.4), True),
]
