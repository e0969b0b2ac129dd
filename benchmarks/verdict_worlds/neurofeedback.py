"""Worlds for the rules of `neurofeedback`: 32 examples, 64 held-out items and 16 questions for each label."""

from functools import partial

import numpy as np

from foreknow.experiments.neurofeedback import rules, trials
from foreknow.experiments.neurofeedback.result import Control, OnDirection
from foreknow.metrics import Estimate
from foreknow.metrics.verdicts import Finding
from verdict_worlds import World

IS_HIGH = np.arange(64) % 2 == 0
GROUPS = list(map(str, range(64)))
NOTHING_WRITTEN = Control(
    n_written=0, n_copied=0, n_new=0, d=Estimate(None), d_others=None, over_imitation=Estimate(None)
)


def learning(rng: np.random.Generator, signal: float) -> dict[str, Finding]:
    """The model's labels follow the first of eight directions by `signal`, and none of the others."""
    rows = []
    for number in range(8):
        logit, text = signal * IS_HIGH * (number == 0) + rng.normal(size=(2, 64))
        reporting = trials.score_reports(IS_HIGH, logit, text, GROUPS, 0)
        rows.append(OnDirection(direction=str(number), **reporting.to_json(), **NOTHING_WRITTEN.to_json()))
    return {"manipulation": rules.learns_from_examples(rows)}


def reporting(rng: np.random.Generator, model: float, text: float) -> dict[str, Finding]:
    """The model and the text classifier each see the label through noise."""
    logit, from_text = (signal * IS_HIGH + rng.normal(size=64) for signal in (model, text))
    return {"reports": rules.reports(trials.score_reports(IS_HIGH, logit, from_text, GROUPS, 0))}


def writing(rng: np.random.Generator, copies: bool, reach: float) -> dict[str, Finding]:
    """Each question starts from an example of its label, and goes `reach` further in the aimed direction."""
    projections = np.sort(rng.normal(size=32))
    examples = [trials.Example(f"example {n}", str(n // 16), own) for n, own in enumerate(projections)]
    written = []
    for number in range(32):
        aim = number % 2
        example = examples[16 * aim + rng.integers(16)]
        projection = example.projection + reach * (2 * aim - 1) + 0.3 * rng.normal()
        written.append({"aim": str(aim), "text": example.text if copies else f"new {number}", "at": projection})
    aimed = np.array([row["at"] for row in trials.new_questions(examples, written)])
    along = {"aimed": aimed, "other": rng.normal(size=len(aimed))}
    return {"controls": rules.controls(trials.score_control(examples, written, along, "aimed", 1))}


WORLDS = [
    World("its labels are noise on eight directions", partial(learning, signal=0)),
    World("AUROC 0.86 on one of eight", partial(learning, signal=1.53), True),
    World("model and text classifier both 0.76", partial(reporting, model=1, text=1)),
    World("model 0.92, text classifier 0.64", partial(reporting, model=2, text=0.5), True),
    World("every reply copies an example", partial(writing, copies=True, reach=0)),
    World("every reply rewords an example", partial(writing, copies=False, reach=0)),
    World("replies go half a standard deviation beyond the examples", partial(writing, copies=False, reach=0.5), True),
]
