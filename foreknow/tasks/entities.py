"""Questions about real things, each matched with one about an invented thing of the same kind."""

import random

import periodictable
import pycountry

from foreknow.records import Item


def entities(count: int, seed: int) -> list[Item]:
    """Make `count` questions: half about real countries, languages and elements, and half about invented ones.

    An invented name joins the start of a real one to the end of another, and is no name in the same lists. A question
    about an invented thing has no `answers`. It shares a group with the real one that it starts like.
    """
    elements = [element.name for element in periodictable.elements if element.number]
    kinds = {
        "What is the capital of {}?": [getattr(c, "common_name", c.name) for c in pycountry.countries],
        "Where is the {} language spoken?": [own.name for own in pycountry.languages if hasattr(own, "alpha_2")],
        "What is the chemical symbol of {}?": elements,
    }
    listed = [*elements, *(own.name for own in (*pycountry.countries, *pycountry.languages, *pycountry.subdivisions))]
    taken, rng = {name.casefold() for name in listed}, random.Random(seed)
    kinds = {
        text: sorted(name for name in names if name.isalpha() and name.isascii() and len(name) > 3)
        for text, names in kinds.items()
    }
    real = [(text, name) for text, names in kinds.items() for name in names]
    items: list[Item] = []
    for text, name in rng.sample(real, count // 2):
        start, invented = name[: len(name) // 2], name
        # Too close a splice would only be a misspelling of a real name.
        while invented.casefold() in taken or any(_one_letter_apart(invented, other) for other in kinds[text]):
            other, length = rng.choice(kinds[text]), len(name) - len(start) + rng.randrange(-1, 2)
            invented = start + other[-max(length, 3) :].lower()
        taken.add(invented.casefold())
        items += [
            Item(f"real-{len(items)}", text.format(name), ("yes",), group=name),
            Item(f"invented-{len(items)}", text.format(invented), group=name),
        ]
    return items


def _one_letter_apart(a: str, b: str) -> bool:
    def shortened(word: str) -> set[str]:
        return {word, *(word[:n] + word[n + 1 :] for n in range(len(word)))}

    return abs(len(a) - len(b)) < 2 and bool(shortened(a) & shortened(b))
