"""Worlds for the frontier's verdicts: whether a probe can route, and whether choosing per item gains."""

from functools import partial

import numpy as np
from scipy.special import expit

from foreknow.metrics.frontier import oracles, sampling
from foreknow.metrics.frontier.routing import Choice, Policy, routing_finding
from verdict_worlds import World

ITEMS = 300


def routed(score, long_is_hard, rng):
    """A small and a large model on prompts of very different lengths, with a router's score of one kind."""
    length, difficulty = rng.lognormal(0, 0.8, ITEMS), rng.normal(size=ITEMS)
    difficulty = 2 * np.log(length) / 0.8 if long_is_hard else difficulty
    small = Choice(1.0 * (rng.random(ITEMS) < expit(-0.5 - 2 * difficulty)), length)
    large = Choice(1.0 * (rng.random(ITEMS) < expit(2 - 0.5 * difficulty)), 5 * length)
    scores = {
        "noise": rng.normal(size=ITEMS),
        "length": np.log(length) * (-1 if long_is_hard else 1) + 0.1 * rng.normal(size=ITEMS),
        "difficulty": -difficulty + 0.5 * rng.normal(size=ITEMS) + np.log(length),
    }[score]
    free = np.zeros(ITEMS)
    seed = int(rng.integers(2**31))
    return {
        "a probe can route": routing_finding(small, large, Policy(scores, free, free), length, np.arange(ITEMS), seed)
    }


def routed_at_even_cost(informative, rng):
    """The same with prompts of nearly one length, where the costs help no router."""
    length, difficulty = rng.lognormal(0, 0.1, ITEMS), rng.normal(size=ITEMS)
    small = Choice(1.0 * (rng.random(ITEMS) < expit(-0.5 - 2 * difficulty)), length)
    large = Choice(1.0 * (rng.random(ITEMS) < expit(2 - 0.5 * difficulty)), 5 * length)
    free, seed = np.zeros(ITEMS), int(rng.integers(2**31))
    probe = Policy(-informative * difficulty + 0.5 * rng.normal(size=ITEMS), free, free)
    return {"a probe can route": routing_finding(small, large, probe, length, np.arange(ITEMS), seed)}


def chosen_per_item(spread, rng):
    """Four models with six samples on 100 items. `spread` gives each model strengths of its own."""
    n = np.full((100, 4), 6)
    x = rng.binomial(n, expit(rng.normal(size=(100, 1)) + spread * rng.normal(size=n.shape)))
    pairs = {"cross_fit": list(oracles.halves(x, n, 0)), "naive": [(x / n, x / n)]}
    errors = sampling.sampling_errors(x, n, None, pairs, np.arange(100), 0)
    cross_fit = oracles.scored_choices(pairs["cross_fit"]).mean()
    return {"choosing per item gains": sampling.gain_finding(cross_fit, (x / n).mean(axis=0).max(), errors, 100)}


WORLDS = [
    World("the score is noise; even costs", partial(routed_at_even_cost, 0)),
    World("the score is only prompt length, and short prompts are cheap", partial(routed, "length", False)),
    World("the score is only prompt length, and long prompts are hard", partial(routed, "length", True)),
    World("the score knows difficulty; even costs", partial(routed_at_even_cost, 1), planted=True),
    World("the score knows difficulty and length", partial(routed, "difficulty", False), planted=True),
    World("four equal models", partial(chosen_per_item, 0)),
    World("four models with strengths of their own", partial(chosen_per_item, 1.5), planted=True),
]
