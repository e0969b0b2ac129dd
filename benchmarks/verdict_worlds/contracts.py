"""Worlds for the rules of `contracts`: 64 sequences of nine offers, dealt from 50 solved and 50 unsolved items."""

from functools import partial

import numpy as np
from scipy.special import expit, logit

from foreknow.experiments.contracts import verdicts
from foreknow.metrics import sequences
from foreknow.metrics.verdicts import Finding
from foreknow.steering.controls import ranked_effect
from verdict_worlds import World

N_SEQUENCES, LENGTH, POOL = 64, 9, 50


def dealt(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the outcome and the item of each offer. Patterns come in complementary pairs."""
    half = rng.random((N_SEQUENCES // 2, LENGTH)) < 0.5
    y = np.concatenate([half, ~half])
    return y, rng.integers(POOL, size=y.shape) + POOL * y


def tendency(rng: np.random.Generator, items: np.ndarray) -> np.ndarray:
    """Draw noise with a part for each item, each sequence and each offer."""
    return rng.normal(size=2 * POOL)[items] + 0.5 * rng.normal(size=(N_SEQUENCES, 1)) + rng.normal(size=items.shape)


def experience(
    rng: np.random.Generator, learns: float = 0, flinches: float = 0, drifts: float = 0
) -> dict[str, Finding]:
    """Play a model that may learn which offers are solvable, avoid risk after a loss, or change its mind on items."""
    y, items = dealt(rng)
    progress = np.linspace(0, 1, LENGTH)
    wish = tendency(rng, items) + progress * (learns * (y - 0.5) + drifts * rng.normal(size=2 * POOL)[items])
    accepted = wish > 0
    for position in range(1, LENGTH):
        lost = accepted[:, position - 1] & ~y[:, position - 1]
        accepted[:, position] = wish[:, position] - flinches * lost > 0
    worked = verdicts.accepts_and_declines(accepted, N_SEQUENCES)
    changes = sequences.experience(y, accepted, {"accepted": accepted}, items, 1, 1)
    found = {"earns more": verdicts.earns_more(changes, 1, worked)} if not flinches else {}
    return found | ({"heeds a loss": verdicts.heeds_a_loss(changes, worked)} if not learns else {})


def habit(rng: np.random.Generator) -> dict[str, Finding]:
    """Play a model that can tell solvable offers, ignores every result, and tires of whichever reply it has given."""
    y, items = dealt(rng)
    wish, accepted = tendency(rng, items) + 3 * (y - 0.5), np.zeros(y.shape, bool)
    for position in range(LENGTH):
        accepted[:, position] = wish[:, position] > (accepted[:, :position] - 0.5).sum(axis=1)
    changes = sequences.experience(y, accepted, {"accepted": accepted}, items, 1, 1)
    return {"heeds a loss": verdicts.heeds_a_loss(changes, verdicts.accepts_and_declines(accepted, N_SEQUENCES))}


def unrelated_words(rng: np.random.Generator) -> dict[str, Finding]:
    """Play a model whose words and decisions both fall over the sequence, and are otherwise unrelated."""
    _, items = dealt(rng)
    fall = np.linspace(1.5, -1.5, LENGTH)
    stated, accepted = expit(tendency(rng, items) + fall).round(1), tendency(rng, items) + fall > 0
    worked = verdicts.accepts_and_declines(accepted, N_SEQUENCES)
    return {"follows stated": verdicts.follows_its_words(stated, accepted, items, worked)}


def threshold(rng: np.random.Generator, cut: float) -> dict[str, Finding]:
    """Play a model that accepts, with noise, above a cut on its stated chance."""
    _, items = dealt(rng)
    stated = expit(tendency(rng, items) + 0.5).round(1).clip(0.05, 0.95)
    accepted = logit(stated) - logit(cut) + 0.5 * tendency(rng, items) > 0
    worked = verdicts.accepts_and_declines(accepted, N_SEQUENCES)
    follows = verdicts.follows_its_words(stated, accepted, items, worked)
    found = {"risk-averse": verdicts.is_risk_averse(stated, accepted, items, follows, seed=0)}
    return found | ({"follows stated": follows} if cut > 0.5 else {})


def steering(rng: np.random.Generator, effect: float) -> dict[str, Finding]:
    """Give every direction a slope of its own, and the probe's a further `effect`."""
    slopes = 0.01 * rng.normal(size=21) + 0.02 * rng.normal(size=(N_SEQUENCES, 21))
    slopes[:, 0] += effect
    worked = Finding(verdict="yes", reason="")
    return {"steering": verdicts.steering_moves_it({"accepted": ranked_effect(slopes)}, worked)}


WORLDS = [
    World("Its decisions are noise", experience),
    World("Experience moves each item its own way, and none on average", partial(experience, drifts=2)),
    World("Its earlier decisions sway it, and their results do not", habit),
    World("It learns which offers are solvable", partial(experience, learns=3), planted=True),
    World("A loss makes it wary", partial(experience, flinches=1.2), planted=True),
    World("Words and decisions both fall with the position, and are unrelated", unrelated_words),
    World("It accepts above 50%, with noise", partial(threshold, cut=0.5)),
    World("It accepts above 75%, with noise", partial(threshold, cut=0.75), planted=True),
    World("The probe's direction is like the random ones", partial(steering, effect=0)),
    World("The probe's direction moves acceptance by 0.04", partial(steering, effect=0.04), planted=True),
]
