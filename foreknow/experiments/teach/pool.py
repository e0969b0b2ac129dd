"""Splitting the pool of questions into those that are taught and those that test."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foreknow.errors import ForeknowError, suggest
from foreknow.experiments.teach.settings import TeachSettings
from foreknow.records import Item

POOL_NAME = "mixed, larger draw"
"""The name of the task when it is the built-in pool."""

_FEWEST_IN_AN_UNSEEN_TOPIC = 30


@dataclass(frozen=True)
class Split:
    """Three sets of items. No group that has a taught item has an item in another set."""

    taught: list[Item]
    tested: list[Item]
    """Untaught items of the taught topics, in a random order, so that its start is a sample too."""
    varied: list[Item]
    """The start of `tested`, which is also offered under other labels, prices and words."""
    unseen_topic: list[Item]
    """Items of the topics that are never taught."""


def split_pool(items: Sequence[Item], settings: TeachSettings) -> Split:
    """Split the items by group. The split depends on the items and the seed, never on an outcome."""
    rng = np.random.default_rng(settings.seed)
    unseen_topics = _unseen_topics(items, settings)
    unseen = _shuffled([item for item in items if item.topic in unseen_topics], rng)
    others = [item for item in items if item.topic not in unseen_topics]

    teachable = sorted({str(item.group) for item in others} - {str(item.group) for item in unseen})
    count = int(len(teachable) * settings.teach.taught_share)
    taught_groups = {teachable[index] for index in rng.permutation(len(teachable))[:count]}
    taught = [item for item in others if str(item.group) in taught_groups]
    tested = _shuffled([item for item in others if str(item.group) not in taught_groups], rng)

    needed = max(2 * settings.probe.min_class, settings.training.batch)
    if min(len(taught), len(tested)) < needed:
        raise ForeknowError(
            f"The task gives {len(taught)} items to teach and {len(tested)} to test, and each part needs "
            f"{needed} or more. Give a larger task: about 1,000 items work well."
        )
    most = settings.teach.test_items
    tested = tested[:most]
    return Split(taught, tested, tested[: settings.teach.varied_items], unseen[:most])


def _unseen_topics(items: Sequence[Item], settings: TeachSettings) -> set[str]:
    sizes = Counter(item.topic for item in items if item.topic)
    if settings.teach.unseen_topics is not None:
        for topic in settings.teach.unseen_topics:
            if topic not in sizes:
                raise ForeknowError(f"teach.unseen_topics: no item has the topic {topic!r}. {suggest(topic, sizes)}")
        return set(settings.teach.unseen_topics)
    if settings.task == POOL_NAME:
        from foreknow.tasks.builtin import ARITHMETIC

        return set(ARITHMETIC)
    # The smallest topic that is large enough to score, unless it would take too much from teaching.
    for size, topic in sorted((size, topic) for topic, size in sizes.items()):
        if _FEWEST_IN_AN_UNSEEN_TOPIC <= size <= len(items) / 4:
            return {topic}
    return set()


def _shuffled(items: Sequence[Item], rng: np.random.Generator) -> list[Item]:
    return [items[index] for index in rng.permutation(len(items))]
