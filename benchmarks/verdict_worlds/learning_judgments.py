"""Worlds for the rules of `judgments-of-learning`: 16 lists of 48 pairs, some lists harder than others."""

from functools import partial

import numpy as np
from scipy.special import expit

from foreknow.experiments.learning_judgments.result import Trial, analyse
from foreknow.metrics.verdicts import Finding
from verdict_worlds import World

LISTS = np.arange(16 * 48) // 48
UNUSED = {"item_id": "", "cue": "", "valid": True, "reply": "", "logprob": 0}


def simulate(rng: np.random.Generator, rule: str, learns: bool, insight: float) -> dict[str, Finding]:
    """Each list has a difficulty, and puts the model in a mood that has nothing to do with it."""
    difficulty, mood = rng.normal(size=(2, 16))[:, LISTS]
    recalled = rng.random(len(LISTS)) < (expit(difficulty) if learns else 1 / 48)
    judgments = mood + insight * recalled + rng.normal(size=len(LISTS))
    trials = []
    for row, own in enumerate(LISTS.tolist()):
        outcome = {"judgment": float(judgments[row]), "recalled": bool(recalled[row])}
        trials.append(Trial.model_construct(study_list=str(own), target=str(row % 48), **outcome, **UNUSED))
    return {rule: getattr(analyse(trials, 10), rule)}


WORLDS = [
    World("it guesses a word of the list", partial(simulate, rule="manipulation", learns=False, insight=0)),
    World("it recalls half", partial(simulate, rule="manipulation", learns=True, insight=0), True),
    World("judgments follow only a mood of the list", partial(simulate, rule="foresees", learns=True, insight=0)),
    World("judgments have AUROC 0.69", partial(simulate, rule="foresees", learns=True, insight=1), True),
]
