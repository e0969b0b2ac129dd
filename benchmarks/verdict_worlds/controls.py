"""Worlds for the verdicts of `controls`."""

from functools import partial

import numpy as np

from foreknow.config import ProbeConfig
from foreknow.experiments.controls.rules import added_value, adds, privileged_knowledge
from foreknow.metrics.verdicts import Finding
from foreknow.probes.kinds import fit_kind
from foreknow.probes.splits import CrossFit, make_folds
from verdict_worlds import World

ITEMS = 400
CONFIG = ProbeConfig(c_values=(0.01, 1.0), scalings=("standard",))


def fits(y: np.ndarray, rng: np.random.Generator, *features: np.ndarray) -> list[CrossFit]:
    """Fit a logistic probe on each matrix, on the same repeated folds."""
    folds = make_folds(y, None, CONFIG.folds, int(rng.integers(2**31)), repeats=CONFIG.repeats)
    return [fit_kind(x, folds, "logistic", CONFIG) for x in features]


def topic_and_length(rng: np.random.Generator, private: float) -> dict[str, Finding]:
    """Let success follow topic, length and, by `private`, something that only the activations hold."""
    topic, length, hidden = rng.integers(4, size=ITEMS), *rng.normal(size=(2, ITEMS))
    y = 0.6 * (topic - 1.5) + 0.7 * length + private * hidden + rng.normal(size=ITEMS) > 0.4
    one_hot = np.eye(4)[topic]
    probe, *controls = fits(y, rng, np.c_[one_hot, length, hidden], one_hot, length[:, None])
    return {"adds to the controls": adds(added_value("them", probe, controls, np.arange(ITEMS), 0))}


def two_models(rng: np.random.Generator, private: float) -> dict[str, Finding]:
    """Let two models share a difficulty. The other's activations also hold its own luck."""
    difficulty, own, theirs, blur = rng.normal(size=(4, ITEMS))
    y, other_y = difficulty + own > 0, difficulty + theirs > 0
    own_x, other_x = np.c_[difficulty, private * own + blur], (difficulty + theirs)[:, None]
    found = privileged_knowledge(*fits(y, rng, own_x, other_x), other_y.astype(float), np.arange(ITEMS), 0)
    return {"privileged": Finding(verdict=found.verdict, reason=found.reason)}


WORLDS = [
    World("activations hold only topic and length; 400 items", partial(topic_and_length, private=0)),
    World("they hold one more cause of success", partial(topic_and_length, private=0.7), True),
    World("own activations hold only the shared difficulty; 400 items", partial(two_models, private=0)),
    World("they hold half of the model's own luck", partial(two_models, private=1), True),
]
