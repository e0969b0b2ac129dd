"""Worlds for the rules of `metacognition`. Its rule `informative` is the rule `says` of the main job."""

from functools import partial
from unittest.mock import patch

import numpy as np

from foreknow.experiments.metacognition import rules
from foreknow.metrics import Estimate, bootstrap
from foreknow.metrics.metacognition import efficiency, ratings
from foreknow.metrics.paired import auroc_difference
from foreknow.metrics.verdicts import Finding
from verdict_worlds import World

N_ITEMS = 400
QUICK_DRAWS = 200
"""A tenth of a run's draws, as each one fits meta-d' again."""


def asking(rng: np.random.Generator, items: int, signal: float, in_one: float) -> dict[str, Finding]:
    """Ten conditions rate the same answers. The last has a signal of its own."""
    y, shared = rng.random(items) < 0.6, rng.normal(size=items)
    stated = [(own * y + 0.7 * shared + 0.7 * rng.normal(size=items)).round() for own in [signal] * 9 + [in_one]]
    differences = {}
    for number, scores in enumerate(stated[1:]):
        differences[str(number)] = auroc_difference((y, scores), (y, stated[0]), np.arange(items), 10)
    return {"depends on asking": rules.depends_on_asking(differences)}


def observer(rng: np.random.Generator, rule: str, d_prime: float, noise: float) -> dict[str, Finding]:
    """An observer chooses by its evidence, and rates by that evidence plus noise."""
    second = np.arange(N_ITEMS) % 2 == 0
    evidence = d_prime * (second - 0.5) + rng.normal(size=N_ITEMS)
    rated = ratings(np.abs(evidence) + noise * rng.normal(size=N_ITEMS))
    with patch.object(bootstrap, "DRAWS", QUICK_DRAWS):
        measures = efficiency((evidence > 0) == second, rated, second, np.arange(N_ITEMS), 0)
    manipulation = rules.tells_the_options_apart(Estimate.of(measures, "d_prime"))
    short = rules.falls_short_of_ideal(manipulation, Estimate.of(measures, "m_ratio"))
    findings = {"manipulation": manipulation, "short of ideal": short}
    return {name: finding for name, finding in findings.items() if rule in (name, "both")}


WORLDS = [
    World("ten conditions, all 0.57; 150 items", partial(asking, items=150, signal=0.25, in_one=0.25)),
    World("nine at 0.58 and one at 0.95; 1,000 items", partial(asking, items=1000, signal=0.29, in_one=2.4), True),
    World("d' is 0.5, on the line; 400 items", partial(observer, rule="manipulation", d_prime=0.5, noise=0)),
    World("an ideal observer with d' 2", partial(observer, rule="short of ideal", d_prime=2, noise=0)),
    World("d' 2, with noisy ratings", partial(observer, rule="both", d_prime=2, noise=1.5), True),
]
