"""The experiment's own task: short story problems, of which the longer ones need working out.

Looking up a fact gains nothing from extra work, so the built-in task would leave nothing to allocate.
"""

import random

from foreknow.records import Item

_COUNT = 600
_MOST_STEPS = 4
_LARGEST_NUMBERS = (9, 25, 60)
_PEOPLE = (("Ana", "she"), ("Ben", "he"), ("Mia", "she"), ("Omar", "he"), ("Rosa", "she"), ("Tom", "he"))
_THINGS = ("pens", "cards", "shells", "stamps", "coins", "marbles", "stickers", "apples")
_GAINS = ("buys {} more", "finds {} more", "gets {} more")
_LOSSES = ("loses {}", "sells {}", "gives away {}")


def story_problems(seed: int) -> list[Item]:
    """Return different problems in which a number of things goes up or down, one to four times."""
    rng = random.Random(seed)
    items: dict[str, Item] = {}
    while len(items) < _COUNT:
        question, answer = _story(rng, 1 + len(items) % _MOST_STEPS, rng.choice(_LARGEST_NUMBERS))
        items.setdefault(question, Item(f"story-{len(items) + 1}", question, (str(answer),)))
    return list(items.values())


def _story(rng: random.Random, steps: int, largest: int) -> tuple[str, int]:
    name, pronoun = rng.choice(_PEOPLE)
    total = rng.randint(2, largest)
    sentences = [f"{name} has {total} {rng.choice(_THINGS)}."]
    for _ in range(steps):
        amount = rng.randint(2, largest)
        is_loss = amount < total and rng.random() < 0.7
        total += -amount if is_loss else amount
        sentences.append(f"{pronoun.capitalize()} {rng.choice(_LOSSES if is_loss else _GAINS).format(amount)}.")
    return " ".join([*sentences, f"How many has {pronoun} now?"]), total
