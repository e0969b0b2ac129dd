"""Turns any task into a choice between the right answer and one wrong one, the distractor."""

import random
from collections.abc import Sequence
from dataclasses import replace

from foreknow.errors import ForeknowError
from foreknow.records import Item
from foreknow.tasks.reading.choices import right_options

_CLOSEST = 5


def two_choice(items: Sequence[Item], seed: int) -> list[Item]:
    """Return the items with two choices each: the right answer and a distractor.

    The distractor is a wrong option, or else the answer to another item of the topic, of about the same length. The
    right answer comes first in half of the items. Items with no distractor are left out.
    """
    rng, pairs = random.Random(seed), []
    by_topic: dict[str | None, dict[str, None]] = {}
    for item in items:
        if item.answers and not (item.choices or item.tests):
            by_topic.setdefault(item.topic, {})[item.answers[0]] = None
    for item in items:
        if not item.answers or item.tests or (item.choices and not right_options(item)):
            continue
        accepted = [item.choices[n] for n in sorted(right_options(item))] if item.choices else item.answers
        taken = {answer.casefold() for answer in accepted}
        wrong = [text for text in item.choices or by_topic[item.topic] if text.casefold() not in taken and text.strip()]
        rng.shuffle(wrong)
        if not item.choices:
            wrong = sorted(wrong, key=lambda text: abs(len(text) - len(accepted[0])))[:_CLOSEST]
        if wrong:
            pairs.append((item, accepted[0], rng.choice(wrong)))
    if len(pairs) < 4:
        raise ForeknowError(
            "Too few items can be made into a choice between two. Use a task with choices or short answers."
        )
    places = rng.sample(range(len(pairs)), len(pairs))
    choices = []
    for (item, right, distractor), place in zip(pairs, places, strict=True):
        if place % 2:
            choices.append(replace(item, choices=(distractor, right), answers=("B",)))
        else:
            choices.append(replace(item, choices=(right, distractor), answers=("A",)))
    return choices
