"""Worlds for the rules of `allocate`: 300 training items and 300 test items."""

from functools import partial

import numpy as np

from foreknow.experiments.allocate import spending
from foreknow.metrics.verdicts import Finding
from verdict_worlds import World

N_ITEMS = 600
TRAINING = np.arange(N_ITEMS) % 2 == 0


def work_and_ease(rng: np.random.Generator, helps: float) -> tuple[spending.Work, np.ndarray]:
    """Extra work makes every item easier by `helps`, so it pays on those that are nearly solved."""
    ease = rng.normal(size=N_ITEMS)
    right = ease[:, None] + [0, helps] + 0.3 * rng.normal(size=(N_ITEMS, 2)) > 0
    tokens = rng.poisson([4, 60], size=(N_ITEMS, 2))
    return spending.Work(right.astype(float), tokens.astype(float), np.arange(N_ITEMS) // 4 * 2 + TRAINING), ease


def helping(rng: np.random.Generator, helps: float) -> dict[str, Finding]:
    """Check the manipulation."""
    return {"manipulation": spending.extra_work_helps(work_and_ease(rng, helps)[0])}


def allocating(rng: np.random.Generator, helps: float, knows: float) -> dict[str, Finding]:
    """The monitor sees an item's ease through noise, with the weight `knows`."""
    work, ease = work_and_ease(rng, helps)
    watch = spending.Watch(knows * ease + rng.normal(size=N_ITEMS), *np.zeros((2, N_ITEMS)))
    allocator = spending.Allocator(watch.scores[TRAINING], work.gain[TRAINING], seed=0)
    chosen = allocator.chooses(watch.scores[~TRAINING], 0.5)
    point = spending.spend(work.take(~TRAINING), watch.take(~TRAINING), chosen)
    return {"beats an even spread": spending.beats_an_even_spread(point)}


WORLDS = [
    World("extra work only draws the answer again", partial(helping, helps=0)),
    World("extra work adds 0.11 to accuracy", partial(helping, helps=0.3), True),
    World("extra work helps, and the monitor is noise", partial(allocating, helps=1.5, knows=0)),
    World("the monitor knows, and extra work does not help", partial(allocating, helps=0, knows=2)),
    World("the monitor knows, and extra work helps", partial(allocating, helps=1.5, knows=2), True),
]
