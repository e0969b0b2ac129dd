"""Lists of pairs to study. Each joins an invented name to a common word, so nothing is known beforehand."""

import random
from collections.abc import Sequence
from itertools import product

from foreknow.errors import ForeknowError
from foreknow.records import Item

_SYLLABLES = ("ba", "di", "fo", "ku", "le", "mi", "no", "ra")
"""There are few, so that the names of one list resemble each other and interfere."""
_WORDS = """
    anchor apple arrow barrel basket bell blanket bottle bridge brush button candle carpet castle chair clock
    cloud coin desk drum eagle engine feather fence flag forest garden glove hammer harbour helmet horse island
    jacket kettle ladder lamp lemon mirror needle onion orange pencil piano pillow pocket rabbit river rocket
    saddle shovel spoon stone sugar table tiger tower train violin wagon wallet whale wheel window
"""


def make_lists(count: int, length: int, seed: int) -> list[Item]:
    """Return an item for each pair: its question is the name, its answer the word, and its topic the list."""
    rng, words = random.Random(seed), _WORDS.split()
    names = ["".join(parts).capitalize() for parts in product(_SYLLABLES, repeat=3)]
    items = []
    for number in range(1, count + 1):
        partners = rng.sample(words * -(-length // len(words)), length)
        for place, name in enumerate(rng.sample(names, length), 1):
            items.append(Item(f"list-{number}-{place}", name, (partners[place - 1],), topic=f"list {number}"))
    return items


def by_list(items: Sequence[Item]) -> list[list[Item]]:
    """Gather the items of each topic, which is one list to study."""
    lists: dict[str, list[Item]] = {}
    for item in items:
        lists.setdefault(str(item.topic), []).append(item)
    if len(lists) < 2 or len(lists) == len(items) or not all(item.answers for item in items):
        raise ForeknowError(
            "Judgments of learning need two or more lists of pairs. Give each item a cue as its question, the "
            "word to recall as its answer, and its list as its topic. Or leave out the task."
        )
    for name, pairs in lists.items():
        if len({pair.question for pair in pairs}) < len(pairs):
            raise ForeknowError(f"A cue occurs twice in the list {name!r}, so its word is ambiguous. Remove one.")
    return list(lists.values())


def as_text(pairs: Sequence[Item]) -> str:
    """Write a list as the model is shown it."""
    return "\n".join(f"{pair.question}: {pair.answers[0]}" for pair in pairs)
