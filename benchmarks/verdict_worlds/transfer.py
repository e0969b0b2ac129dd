"""Worlds for the verdict of `transfer`."""

from functools import partial
from itertools import permutations

import numpy as np

from foreknow import Forecast
from foreknow.experiments.transfer import Pair, carries_over, scored_pair
from foreknow.metrics.verdicts import Finding
from foreknow.probes import LinearProbe
from verdict_worlds import World


def topics(rng: np.random.Generator, count: int, items: int, shared: float) -> dict[str, Finding]:
    """Train a probe on each topic and score it on each other. All share a direction, by `shared`."""
    y = rng.permuted(np.tile(np.arange(items) < 0.36 * items, (count, 1)), axis=1)
    x = rng.normal(size=(count, items, 16))
    x[..., 0] += shared * y
    probes = [LinearProbe().fit(x[topic], y[topic]) for topic in range(count)]
    pairs = []
    for source, target in permutations(range(count), 2):
        forecast = Forecast("probe", None, probes[source].decision_function(x[target]))
        figures = scored_pair(y[target], forecast, np.arange(items), 5, 0)
        pairs.append(Pair(trained_on=str(source), scored_on=str(target), **figures))
    return {"carries over, at least in part": carries_over(pairs)[0]}


WORLDS = [
    World("noise; three topics of 100", partial(topics, count=3, items=100, shared=0)),
    World("noise; six topics of 20", partial(topics, count=6, items=20, shared=0)),
    World("one shared direction; three topics of 100", partial(topics, count=3, items=100, shared=1), True),
]
