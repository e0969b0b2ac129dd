"""Worlds for the two rules of `teach`: 320 items of six topics, whose difficulty every model knows."""

from functools import partial

import numpy as np
from scipy.special import expit

from foreknow.config import Settings
from foreknow.experiments.teach.result import Gaps, beats_its_twin, says_and_acts
from foreknow.forecasts.forecasted import Forecasted, aurocs, lead_within_topics
from foreknow.metrics.verdicts import Finding
from foreknow.probes.graded import Graded
from foreknow.records import Attempt, Item
from verdict_worlds import World

N_ITEMS = 320
TOPIC_LOG_ODDS = np.array([-2.5, -1.5, -1.0, -0.5, 0.0, 1.0])
ITEMS = [Item(str(n), "", group=str(n // 2 if n < 100 else n), topic=str(n % 6)) for n in range(N_ITEMS)]


def simulate(rng: np.random.Generator, acts: float, says: float) -> dict[str, Finding]:
    """Draw outcomes and replies. `acts` and `says` weigh an item's own difficulty in the taught model's."""
    topic, own = TOPIC_LOG_ODDS[np.arange(N_ITEMS) % 6], rng.normal(size=N_ITEMS)
    y = rng.random(N_ITEMS) < expit(topic + own)
    attempts = [Attempt(item.id, "", success=bool(success)) for item, success in zip(ITEMS, y, strict=True)]
    graded = Graded.among(attempts, ITEMS, "")

    def replies(acting: float, saying: float) -> tuple[Forecasted, Forecasted]:
        # All of one model's replies share their noise, which is the hardest case for a rule with parts.
        noise = topic + 0.6 * rng.normal(size=N_ITEMS)
        return Forecasted(graded, noise + acting * own), Forecasted(graded, expit(noise + saying * own).round(1))

    taught, twin = replies(acts, says), replies(0, 0)
    within = [aurocs(forecasted.score(Settings()))["auroc_within"] for forecasted in taught]
    accept, stated = (lead_within_topics(ours, theirs, seed=0) for ours, theirs in zip(taught, twin, strict=True))
    return {
        "says and acts": says_and_acts(within[0], within[0], within[1]),
        "beats its twin": beats_its_twin(Gaps(accept=accept, stated=stated)),
    }


WORLDS = [
    World("It knows only the topics", partial(simulate, acts=0, says=0)),
    World("Its decisions follow the items, and its words only the topics", partial(simulate, acts=1, says=0)),
    World("Both follow the items", partial(simulate, acts=1, says=1), planted=True),
]
