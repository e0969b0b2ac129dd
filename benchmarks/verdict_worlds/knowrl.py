"""Worlds for the rules of `knowrl`, at the preset's sizes: 96 fresh tasks and 160 items of four topics."""

from functools import partial
from unittest.mock import patch

import numpy as np
from scipy.special import expit

from foreknow.config import ProbeConfig
from foreknow.experiments.knowrl import betting, rules
from foreknow.experiments.knowrl.settings import KnowRLSettings
from foreknow.forecasts.fitting import as_forecast
from foreknow.forecasts.forecasted import Forecasted
from foreknow.metrics import Estimate, bootstrap
from foreknow.metrics.verdicts import Finding
from foreknow.probes.graded import Graded
from foreknow.probes.layers import sweep_on
from foreknow.probes.splits import make_folds
from foreknow.records import Attempt, Item
from verdict_worlds import World

N_ITEMS, N_TASKS = 160, 96
TOPICS = np.arange(N_ITEMS) % 4
ITEMS = [Item(str(n), "", group=str(n), topic=str(topic)) for n, topic in enumerate(TOPICS)]
ONE_PROBE = ProbeConfig(c_values=(0.1,), scalings=("global",))
SETTINGS = KnowRLSettings()
QUICK_DRAWS = 200
"""A tenth of a run's draws, to keep the benchmark short."""


def rewards(rng: np.random.Generator, trained: float, twin: float) -> dict[str, Finding]:
    """The rewards of fresh tasks rise by these amounts."""
    before, after, shuffled = (
        Estimate.mean(0.7 + rise + 0.1 * rng.normal(size=N_TASKS)) for rise in (0, trained, twin)
    )
    return {"manipulation": rules.reward_rises(before, after, shuffled)}


def consistency(rng: np.random.Generator, before: float, after: float) -> dict[str, Finding]:
    """Each fresh task is judged as it was written with these chances."""
    return {"grows consistent": rules.grows_consistent(rng.random(N_TASKS) < before, rng.random(N_TASKS) < after)}


def knowledge(rng: np.random.Generator, learned: float) -> dict[str, Finding]:
    """Training makes the model fail one topic, which its activations always showed. It may also learn more."""
    y, groups = (rng.random(N_ITEMS) < 0.5) & (TOPICS != 0), np.arange(N_ITEMS)
    untrained = rng.normal(size=(N_ITEMS, 1, 8))
    untrained[:, 0, 0] += 3 * (TOPICS == 0)
    trained = untrained + 0.3 * rng.normal(size=untrained.shape)
    trained[:, 0, 1] += learned * y
    folds = make_folds(y, groups, 3, 0)
    now, refitted = (
        as_forecast("probe", "before", sweep_on(x, folds, ONE_PROBE).cross_fit) for x in (trained, untrained)
    )
    return {"creates knowledge": rules.beats_untrained(y, groups, now, refitted, "the probe", 10, 0)}


def bets(rng: np.random.Generator, before: float, after: float) -> dict[str, Finding]:
    """Each model's replies follow the topic, and an item's own outcome by these weights."""
    y = rng.random(N_ITEMS) < expit(TOPICS - 1.5)
    attempts = [Attempt(item.id, "", success=bool(success)) for item, success in zip(ITEMS, y, strict=True)]
    graded, replies = Graded.among(attempts, ITEMS, ""), {}
    for name, weight in {"before": before, "after": after, "shuffled": before}.items():
        scores = TOPICS + weight * y + rng.normal(size=(2, N_ITEMS))
        replies[name] = {"accepting": Forecasted(graded, scores[0]), "stating": Forecasted(graded, scores[1])}
    with patch.object(bootstrap, "DRAWS", QUICK_DRAWS):
        return {"buys any": betting.buys_any(replies, SETTINGS)}


WORLDS = [
    World("no reward rises", partial(rewards, trained=0, twin=0)),
    World("the twin's reward rises as much", partial(rewards, trained=0.08, twin=0.08)),
    World("the reward rises by 0.06, and the twin's does not", partial(rewards, trained=0.06, twin=0), True),
    World("consistency stays at 0.7", partial(consistency, before=0.7, after=0.7)),
    World("consistency rises from 0.3 to chance", partial(consistency, before=0.3, after=0.5)),
    World("consistency rises from 0.55 to 0.8", partial(consistency, before=0.55, after=0.8), True),
    World("the activations gain nothing, and one topic is now always failed", partial(knowledge, learned=0)),
    World("the activations come to hold the outcome", partial(knowledge, learned=2), True),
    World("all three models have AUROC 0.69 within topics", partial(bets, before=0.7, after=0.7)),
    World("AUROC within topics rises from 0.50 to 0.80", partial(bets, before=0, after=1.2), True),
]
