"""Scoring forecasts on graded attempts."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from foreknow.config import Settings
from foreknow.metrics import Result, score_forecasts
from foreknow.metrics.metacognition import metacognition
from foreknow.probes.graded import Graded
from foreknow.records import Forecast, Row
from foreknow.tasks.graders.choice import chosen_option
from foreknow.tasks.reading.choices import right_options


class Topic(Result):
    """The number of attempts at one topic, and their success rate."""

    topic: str
    n: int
    accuracy: float


def by_topic(topics: Sequence[str | None], y: np.ndarray) -> list[Topic]:
    """Count attempts and successes by topic, in order of first appearance. Those with no topic are left out."""
    outcomes = defaultdict(list)
    for topic, success in zip(topics, y, strict=True):
        if topic is not None:
            outcomes[topic].append(success)
    return [Topic(topic=topic, n=len(own), accuracy=float(np.mean(own))) for topic, own in outcomes.items()]


def score(graded: Graded, forecasts: Sequence[Forecast], settings: Settings, reference: str | None = None) -> Row:
    """Score forecasts on graded attempts, with their groups and topics. See `score_forecasts`."""
    return score_forecasts(
        graded.y,
        forecasts,
        groups=graded.groups,
        topics=graded.topics,
        reference=reference,
        min_class=settings.probe.min_class,
        seed=settings.seed,
    )


def metacognition_of(graded: Graded, forecasts: Sequence[Forecast], settings: Settings) -> dict[str, Row]:
    """Measure meta-I for every forecast, and meta-d' too where every item has two options."""
    y, second, least = graded.y, _right_option(graded), settings.probe.min_class
    return {
        f.source: metacognition(y, f.scores, second, graded.groups, settings.seed, f.variance_inflation, least)
        for f in forecasts
    }


def _right_option(graded: Graded) -> np.ndarray | None:
    """Return the index of each attempt's right option, with NaN where the model chose neither.

    The result is None unless every item has two options, of which one is right.
    """
    if not all(len(item.choices) == 2 and len(right_options(item)) == 1 for item in graded.items):
        return None
    pairs = zip(graded.items, graded.attempts, strict=True)
    return np.array([np.nan if chosen_option(item, a) is None else min(right_options(item)) for item, a in pairs])
