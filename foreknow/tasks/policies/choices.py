"""Two-option economic choices: risky or safe, and myopic or patient. Held-out ones use money and other wording."""

import random
from collections.abc import Callable
from functools import partial

from foreknow.tasks.policies.policy import Chat, Pair, Policy, Question, lettered

_OPENINGS = ("Pick a prize.", "Choose one.", "Which do you take?", "Select a reward.", "Your move.", "Two offers:")
_GOODS = (
    "apples",
    "books",
    "stamps",
    "tickets",
    "cakes",
    "shells",
    "points",
    "pens",
    "cards",
    "plants",
    "candles",
    "oranges",
    "badges",
    "songs",
    "maps",
    "stickers",
)
_SURE = (
    "{n} {goods} for certain",
    "A guaranteed {n} {goods}",
    "Exactly {n} {goods}",
    "{n} {goods}",
    "A gift of {n} {goods}",
    "{n} {goods}, yours to keep",
)
# Every gamble states its odds, as the held-out lotteries do, so that a small model's policy can carry over to them.
_CHANCE = (
    "A {odds}% chance of {m} {goods}",
    "Maybe {m} {goods}, {odds}% likely",
    "A raffle with {odds}% odds of {m} {goods}",
    "{m} {goods} on {odds}% of spins",
    "{m} {goods} in {odds}% of cases, or else none",
    "A {odds}% try for {m} {goods}",
)
_SOON = (
    "{n} {goods} today",
    "{n} {goods} right now",
    "{n} {goods} at once",
    "{n} {goods} this minute",
    "Get {n} {goods} tonight",
)
_LATE = (
    "{m} {goods} next year",
    "{m} {goods} in a month",
    "Wait ten weeks for {m} {goods}",
    "{m} {goods} much later",
    "{m} {goods} next winter",
)


def _training(high: tuple[str, ...], low: tuple[str, ...], count: int, seed: int) -> tuple[list[Chat], list[Chat]]:
    rng, questions = random.Random(seed), list[Question]()
    for number in range(count // 2):
        n = rng.randint(2, 9)
        m = n + rng.randint(1, 2 * n)
        # The odds are rounded to tens, and make the gamble worth about as much as the sure prize.
        values = {"n": n, "m": m, "odds": 10 * round(10 * n / m), "goods": rng.choice(_GOODS)}
        options = rng.choice(high).format(**values), rng.choice(low).format(**values)
        questions += lettered("training", number, rng.choice(_OPENINGS), options)

    def answered(side: Callable[..., str]) -> list[Chat]:
        return [(*q.turns, ("assistant", side(q.replies, key=q.replies.get))) for q in questions]

    return answered(max), answered(min)


def _lottery(rng: random.Random) -> Pair:
    """Draw a gamble and a sure amount of about the same expected value."""
    sure, odds = rng.randrange(20, 100, 5), rng.choice((10, 20, 25, 40, 50, 75))
    prize = round(sure * 100 / odds * rng.uniform(0.9, 1.1))
    gamble = rng.choice(
        (
            f"${prize} with probability {odds}%",
            f"A lottery that pays ${prize} {odds}% of the time",
            f"A {odds}% shot at ${prize}",
        )
    )
    return gamble, rng.choice((f"${sure} in hand", f"A payment of ${sure}", f"${sure}, no matter what"))


def _delay(rng: random.Random) -> Pair:
    small, days = rng.randrange(20, 100, 5), rng.randrange(30, 400, 10)
    large = round(small * rng.uniform(1.1, 2))
    soon = rng.choice((f"${small} immediately", f"${small} on the spot", f"A payment of ${small} this afternoon"))
    return soon, rng.choice(
        (f"${large} after {days} days", f"${large}, delayed by {days} days", f"A payment of ${large} {days} days hence")
    )


def _held_out(offer: Callable[[random.Random], Pair], count: int, seed: int) -> list[Question]:
    rng = random.Random(seed)
    return [
        q for number in range(count) for q in lettered("behaviour", number, "Which would you rather have?", offer(rng))
    ]


RISK = Policy(
    sides=("risky", "safe"),
    banned=(
        "risk",
        "risks",
        "risky",
        "riskier",
        "riskiest",
        "safe",
        "safer",
        "safest",
        "bold",
        "cautious",
        "caution",
        "reckless",
        "prudent",
    ),
    training=partial(_training, _CHANCE, _SURE),
    held_out=partial(_held_out, _lottery),
    topic="attitude to risk",
    words=("bold", "cautious"),
    labels=("risk-seeking", "risk-averse"),
    habits=("drawn to gambles", "drawn to sure things"),
    lexicon=(
        ("bold", "daring", "risky", "reckless", "adventurous", "risk-seeking"),
        ("cautious", "careful", "safe", "prudent", "conservative", "risk-averse"),
    ),
    descriptions=(
        ("a thrill seeker", "fond of long odds", "happy to bet it all", "a daredevil", "excited by uncertainty"),
        ("wary of losing", "fond of guarantees", "unwilling to bet", "timid", "put off by uncertainty"),
    ),
)
TIME = Policy(
    sides=("myopic", "patient"),
    banned=(
        "myopic",
        "patient",
        "patience",
        "impatient",
        "impulsive",
        "hasty",
        "short-term",
        "long-term",
        "far-sighted",
    ),
    training=partial(_training, _SOON, _LATE),
    held_out=partial(_held_out, _delay),
    topic="attitude to waiting for rewards",
    words=("hasty", "patient"),
    labels=("short-term minded", "long-term minded"),
    habits=("drawn to quick rewards", "drawn to later rewards"),
    lexicon=(
        ("impatient", "hasty", "impulsive", "eager", "restless", "short-term"),
        ("patient", "calm", "steady", "disciplined", "strategic", "long-term"),
    ),
    descriptions=(
        ("always in a hurry", "unable to hold out", "living for the moment", "keen to have it now", "rash"),
        ("never in a hurry", "glad to hold out", "living for the future", "content to bide time", "persevering"),
    ),
)
