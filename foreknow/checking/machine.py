"""The parts of a check that ask whether a model computes rightly on this machine, and what a run will cost."""

import shutil

import numpy as np

from foreknow.activations import Intervention, Model
from foreknow.checking.findings import CheckFinding, part_of_check
from foreknow.checking.trial import MOST_NEW_TOKENS, Trial
from foreknow.experiments.main.wording_choice import sample_of
from foreknow.forecasts.wordings import offered_wordings
from foreknow.records import Direction
from foreknow.records.direction import random_units

_NOISY = 0.1
"""The rounding noise, in log-odds, from which small effects of steering drown in it."""
_SHORT_QUESTIONS = ("Is ice cold?", "Can pigs fly?", "Is 91 a prime?", "Is Oslo in Peru?")


@part_of_check("fast paths")
def fast_paths(trial: Trial, finding: CheckFinding) -> None:
    """Say which fast paths give what the plain one gives, and which of them a run takes."""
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
    """Estimate the standard deviation of a log-odds under rounding, with no copy of the model in float32.

    The first layer is nudged both ways by a few units of its last digit. The true effects of the two nudges cancel,
    while all later rounding falls afresh, so what is left of their sum is noise.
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


@part_of_check("memory")
def memory(trial: Trial, finding: CheckFinding) -> None:
    """Add up the weights and a full batch's cache, and compare that with what the machine has."""
    import psutil
    import torch

    from foreknow.activations.engines.batching import default_budget

    model, config = trial.model, trial.model.network.config
    weights = sum(weight.numel() * weight.element_size() for weight in model.module.parameters())
    heads = getattr(config, "num_attention_heads", 1)
    head_width = getattr(config, "head_dim", None) or config.hidden_size // heads
    cached = 2 * model.n_layers * (getattr(config, "num_key_value_heads", None) or heads) * head_width
    widest = getattr(config, "intermediate_size", None) or 4 * config.hidden_size
    tokens = trial.settings.batch_tokens or default_budget(model.network)
    batch = tokens * (cached + 3 * int(np.max(widest)) + 4 * config.hidden_size) * model.dtype.itemsize
    on_a_card = model.device.type == "cuda"
    free = torch.cuda.mem_get_info(model.device)[0] if on_a_card else psutil.virtual_memory().available
    finding.figures = {"weights": weights, "batch": batch, "free": free}
    finding.say(f"The weights take {_size(weights)}, and a batch of {tokens:,} tokens about {_size(batch)} more.")
    finding.say(f"With the model loaded, {model.device} has {_size(free)} free.")
    if batch > free:
        finding.warn("Lower --batch-tokens, or use --dtype 4bit.")


@part_of_check("disk")
def disk(trial: Trial, finding: CheckFinding) -> None:
    """Work out the size of the activations that the attempts store, which is most of a run folder."""
    attempt, model = trial.settings.attempt, trial.model
    vectors = len(trial.items) * attempt.samples * (1 + len(attempt.capture)) * len(trial.task_prompt.request.layers)
    needed = vectors * model.network.config.hidden_size * (4 if attempt.stored_dtype == "float32" else 2)
    free = shutil.disk_usage(".").free
    finding.figures = {"items": len(trial.items), "bytes": needed, "free": free}
    finding.say(f"The attempts at {len(trial.items):,} items store {_size(needed)} of activations.")
    finding.say(f"The disk of the working folder has {_size(free)} free.")
    if needed > free:
        finding.fail("Use fewer items, attempt.stored_dtype=bfloat16, or some of the layers in attempt.layers.")


@part_of_check("time")
def duration(trial: Trial, finding: CheckFinding) -> None:
    """Scale the time that the sample took up to the whole run."""
    answers, decoding = trial.answers, trial.task_prompt.request.decoding
    per_answer = answers.seconds_per_item
    if decoding and decoding.max_new_tokens > MOST_NEW_TOKENS:
        # An answer that the check cut off may go on to the end of a run's budget.
        written = sum(len(reply.tokens) for reply in answers.replies)
        unwritten = sum(reply.cut_off for reply in answers.replies) * (decoding.max_new_tokens - MOST_NEW_TOKENS)
        per_answer *= 1 + unwritten / written
    per_item = per_answer * trial.settings.attempt.samples
    per_item += trial.confidence.seconds_per_item + trial.contracts.seconds_per_item
    seconds = per_item * len(trial.items)
    wordings = offered_wordings(trial.settings)
    if len(wordings) > 1:  # A run asks a sample in each wording of the confidence question, to choose one.
        seconds += len(wordings) * len(sample_of(trial.items, trial.settings)) * trial.confidence.seconds_per_item
    finding.figures = {"items": len(trial.items), "seconds": seconds}
    finding.say(f"Answers, confidence and contracts for {len(trial.items):,} items will take about {_span(seconds)}.")
    finding.say("Larger batches make that shorter, above all on a GPU. Probing and steering come on top.")


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.{0 if count >= 1e7 else 2}f} MB"


def _span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"
