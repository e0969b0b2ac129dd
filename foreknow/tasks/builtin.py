"""The `mixed` task: 400 seeded questions, easy and hard within each of eight topics."""

import random
from collections import Counter
from collections.abc import Callable
from typing import Any

import periodictable
import pycountry

from foreknow.records import Item

PER_TOPIC = 50
Fact = tuple[str, tuple[str, ...], str]
"""A question, its accepted answers and its group."""

_EVERYDAY_NAMES = {
    "BN": ("Brunei",),
    "CD": ("Democratic Republic of the Congo", "DRC"),
    "CI": ("Ivory Coast",),
    "CV": ("Cape Verde",),
    "GB": ("UK", "England", "Scotland", "Wales", "Northern Ireland", "Britain"),
    "MK": ("Macedonia",),
    "MM": ("Burma",),
    "RU": ("Russia",),
    "SZ": ("Swaziland",),
    "TL": ("East Timor",),
    "TR": ("Turkey",),
    "US": ("USA", "US"),
}


def _names(country: Any) -> tuple[str, ...]:
    listed = (getattr(country, field, None) for field in ("common_name", "name", "official_name"))
    short = [country.name.split(",")[0]] if country.alpha_2 in ("FM", "PS") else []
    return tuple(dict.fromkeys([*_EVERYDAY_NAMES.get(country.alpha_2, ()), *short, *filter(None, listed)]))


def _country_codes(_: random.Random) -> list[Fact]:
    countries: list[Any] = list(pycountry.countries)
    facts: list[Fact] = []
    for country in countries:
        name = getattr(country, "common_name", country.name)
        if "," not in name:
            question = f"What is the three-letter ISO code of {name}?"
            facts.append((question, (country.alpha_3,), f"country {country.alpha_2}"))
    return facts


def _regions(_: random.Random) -> list[Fact]:
    regions: list[Any] = list(pycountry.subdivisions)
    uses = Counter(region.name for region in regions)
    facts = []
    for region in regions:
        has_plain_name = region.name.replace(" ", "").isalpha()
        if uses[region.name] == 1 and region.parent_code is None and has_plain_name:
            question = f"In which country is the {region.type.lower()} of {region.name}?"
            facts.append((question, _names(region.country), f"region {region.code}"))
    return facts


def _currencies(_: random.Random) -> list[Fact]:
    uses = Counter(currency.name for currency in pycountry.currencies)
    return [
        (f"What is the ISO currency code of the {c.name}?", (c.alpha_3,), f"currency {c.alpha_3}")
        for c in pycountry.currencies
        if uses[c.name] == 1 and not c.alpha_3.startswith("X") and "(" not in c.name
    ]


def _languages(_: random.Random) -> list[Fact]:
    return [
        (
            f"What is the two-letter ISO code of the {lang.name} language?",
            (lang.alpha_2,),
            f"language {lang.name}",
        )
        for lang in pycountry.languages
        if hasattr(lang, "alpha_2") and "(" not in lang.name
    ]


def _elements(template: str, field: str) -> Callable[[random.Random], list[Fact]]:
    return lambda _: [
        (template.format(element.name), (str(getattr(element, field)),), f"element {element.symbol}")
        for element in periodictable.elements
        if element.number > 0
    ]


def _arithmetic(sign: str, digits: list[tuple[int, int]]) -> Callable[[random.Random], list[Fact]]:
    def facts(rng: random.Random) -> list[Fact]:
        found: dict[str, Fact] = {}
        while len(found) < PER_TOPIC:
            a, b = (rng.randrange(max(2, 10 ** (n - 1)), 10**n) for n in digits[len(found) % len(digits)])
            group = f"{min(a, b)} {sign} {max(a, b)}"
            found[group] = f"What is {a} {sign} {b}?", (str(a + b if sign == "+" else a * b),), group
        return list(found.values())

    return facts


_TOPICS = {
    "country code": _country_codes,
    "region": _regions,
    "currency code": _currencies,
    "language code": _languages,
    "element symbol": _elements("What is the chemical symbol of {}?", "symbol"),
    "atomic number": _elements("What is the atomic number of {}?", "number"),
    "addition": _arithmetic("+", [(1, 2), (2, 2), (3, 3), (4, 4), (6, 6)]),
    "multiplication": _arithmetic("*", [(1, 1), (2, 1), (3, 1), (2, 2), (3, 2)]),
}


def mixed(seed: int) -> list[Item]:
    """Return the built-in task: 50 questions on each of eight topics, drawn by `seed`."""
    return _draw(seed, PER_TOPIC)


def _draw(seed: int, most_per_topic: int) -> list[Item]:
    """Make items of a seeded sample of each topic's facts."""
    rng = random.Random(seed)
    items = []
    for topic, find_facts in _TOPICS.items():
        facts = sorted(find_facts(rng))
        drawn = rng.sample(facts, min(len(facts), most_per_topic))
        for number, (question, answers, group) in enumerate(drawn, 1):
            item_id = f"{topic.replace(' ', '-')}-{number}"
            items.append(Item(item_id, question, answers, group=group, topic=topic))
    return items


ARITHMETIC = ("addition", "multiplication")
"""The topics whose questions are generated, and not looked up."""
_MOST_PER_TOPIC = 420


def larger_draw(seed: int) -> list[Item]:
    """Return about 1,300 questions on the topics of `mixed`, which is enough to train on.

    A topic gives all its facts, or a seeded sample of 420 where it has more.
    """
    return _draw(seed, _MOST_PER_TOPIC)
