"""The parts of a check that ask whether a model computes rightly on this machine."""

import numpy as np

from foreknow.activations import Intervention, Model
from foreknow.checking.findings import CheckFinding, part_of_check
from foreknow.checking.trial import Trial
from foreknow.records import Direction
from foreknow.records.direction import random_units

_NOISY = 0.1
"""The rounding noise, in log-odds, above which small effects of steering are hard to detect."""
_SHORT_QUESTIONS = ("Is ice cold?", "Can pigs fly?", "Is 91 a prime?", "Is Oslo in Peru?")


@part_of_check("fast paths")
def fast_paths(trial: Trial, finding: CheckFinding) -> None:
    """Report which of the engine's fast paths agree with the plain one, and which of them a run will take."""
    diagnosis = trial.diagnosis
    finding.figures = {"path": diagnosis.path, "agree": {path.name: path.agrees for path in diagnosis.paths}}
    for path in diagnosis.paths:
        measured = "" if path.error is None else f" (error {path.error:.1g}, tolerance {path.tolerance:.1g})"
        outcome = "agrees with the plain path" if path.agrees else f"is not used: {path.problem}"
        finding.quoted.append(f"{path.name} {outcome}{measured}")
    takes = f"The longest prompts take this path: {diagnosis.path}."
    if diagnosis.path == diagnosis.paths[0].name:
        finding.say(takes)
    else:
        finding.warn(f"{takes} It is right, but not the fastest.")


@part_of_check("gradients")
def gradients(trial: Trial, finding: CheckFinding) -> None:
    """Say whether gradients pass through the model, and whether the sites inside a block can be read."""
    diagnosis = trial.diagnosis
    finding.figures = {"gradients": not diagnosis.gradient_problem, "sites": not diagnosis.site_problem}
    if diagnosis.gradient_problem:
        finding.fail(f"`sensitivity`, the steering map and training need gradients. {diagnosis.gradient_problem}")
    else:
        finding.say("Gradients reach the first layer, as `sensitivity`, the steering map and training need.")
    if diagnosis.site_problem:
        finding.warn(diagnosis.site_problem)


@part_of_check("rounding")
def rounding(trial: Trial, finding: CheckFinding) -> None:
    """Measure the noise that the model's number format adds to a log-odds."""
    noise = rounding_noise(trial.model, [trial.words.word, trial.words.other or ""])
    dtype = str(trial.model.dtype).removeprefix("torch.")
    finding.figures = {"dtype": dtype, "noise": noise}
    finding.say(f"In {dtype}, rounding moves one prompt's log-odds by about {noise:.1g}.")
    if noise > _NOISY:
        finding.warn("Small effects of steering need many items to show through that. Use --dtype float32 if it fits.")
    if trial.diagnosis.slow_dtype:
        finding.warn(trial.diagnosis.slow_dtype)


def rounding_noise(model: Model, words: list[str]) -> float:
    """Estimate the standard deviation that rounding adds to the log-odds of two `words`.

    It needs no copy of the model in float32. The first layer is nudged both ways by a few units of its last digit.
    The true effects of the two nudges cancel, but each later step rounds differently, so what is left is noise.
    """
    import torch

    prompts = [[{"role": "user", "content": question}] for question in _SHORT_QUESTIONS] * 2
    residuals = np.asarray(model.capture(prompts, [0]))[:, 0]
    step = 2 * torch.finfo(model.dtype).eps * float(np.linalg.norm(residuals, axis=1).mean())
    nudge = Direction.from_array(random_units(1, residuals.shape[1], seed=0)[0], 0, spread=step)
    sizes = np.repeat([1.0, 1.5], len(_SHORT_QUESTIONS))
    log_odds = []
    for sign in (-1, 0, 1):
        scores = model.score(prompts, words, interventions=[Intervention(nudge, sign * sizes, positions="all")])
        log_odds.append(scores[:, 0] - scores[:, 1])
    left_over = log_odds[0] - 2 * log_odds[1] + log_odds[2]
    return float(np.sqrt(np.mean(left_over**2) / 6))  # The three errors add up with the weights 1, -2 and 1.
