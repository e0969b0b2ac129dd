"""The parts of a check that estimate what the main job will cost in memory, disk and time."""

import shutil
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from foreknow.activations import Model, dose_response
from foreknow.activations.requests import Request
from foreknow.checking.findings import CheckFinding, part_of_check
from foreknow.checking.trial import MOST_NEW_TOKENS, Trial
from foreknow.config import validated
from foreknow.experiments.main.wording_choice import sample_of, wordings_to_try
from foreknow.experiments.steering import SteeringSettings
from foreknow.forecasts.offers import LABELLINGS
from foreknow.forecasts.wordings import PERCENT
from foreknow.probes.layers import sweep_on
from foreknow.probes.splits import make_folds
from foreknow.probes.text import text_baseline
from foreknow.progress import notice, one_bar
from foreknow.records import Direction

_MOST_PROBED_ROWS = 400
_PROBED_LAYERS = 2
_STEERED_OFFERS = 2
_DOSES_PER_OFFER = 14
"""The steering test gives an offer five sizes of dose with both signs, a positive control, and two doses of 0."""
_ANSWERS_PER_DOSED_ITEM = 5
"""The steering test has an item answered again at a dose of 0, and at two sizes with both signs."""
_READ_PLACES, _STEERED_SPANS = 2, 3


class _SteeringSizes(NamedTuple):
    """How much work each step of the main job's steering has."""

    read_prompts: int
    """The prompts whose activations give the directions."""
    mapped_offers: int
    """The offers whose gradients are taken."""
    priced_offers: int
    dosed_items: int
    probe_offers: int
    """The offers that are steered along the probe's own direction."""


def _steering_settings(trial: Trial) -> SteeringSettings:
    return validated(SteeringSettings, trial.settings.model_dump(include={"steer", "acting"}))


def _steering_sizes(trial: Trial) -> _SteeringSizes:
    settings, items = _steering_settings(trial), len(trial.items)
    test, a_third = settings.acting, items // 3
    held_out = min(a_third, max(test.held_items, test.dosed_items))
    fitted = min(test.fitted_items, items - held_out)
    return _SteeringSizes(
        read_prompts=fitted,
        mapped_offers=2 * min(test.mapped_items, fitted),  # Each item gets a labelling and its swap.
        priced_offers=len(LABELLINGS) * min(test.mapped_items // 2, items),
        dosed_items=min(test.dosed_items, a_third),
        probe_offers=min(settings.steer.max_items, a_third),
    )


@part_of_check("memory")
def memory(trial: Trial, finding: CheckFinding) -> None:
    """Add up the weights and a full batch's cache, and compare that with what the machine has."""
    import psutil
    import torch

    from foreknow.activations.engines.batching import default_budget

    model = trial.model
    weights = sum(weight.numel() * weight.element_size() for weight in model.module.parameters())
    tokens = trial.settings.batch_tokens or default_budget(model.network)
    batch = tokens * _values_per_token(model) * model.dtype.itemsize
    on_a_card = model.device.type == "cuda"
    if on_a_card:
        torch.cuda.empty_cache()  # What torch has kept from the trial would count as used.
    free = torch.cuda.mem_get_info(model.device)[0] if on_a_card else psutil.virtual_memory().available
    finding.figures = {"weights": weights, "batch": batch, "free": free}
    finding.say(f"The weights take {_size(weights)}, and a batch of {tokens:,} tokens about {_size(batch)} more.")
    finding.say(f"With the model loaded, {model.device} has {_size(free)} free.")
    if batch > free:
        finding.warn("Lower --batch-tokens, or use --dtype 4bit.")


def _values_per_token(model: Model) -> int:
    """Estimate how many numbers a token in a batch needs: its keys and values, and one block's working memory."""
    config = model.network.config
    heads = getattr(config, "num_attention_heads", 1)
    head_width = getattr(config, "head_dim", None) or config.hidden_size // heads
    cached_heads = getattr(config, "num_key_value_heads", None) or heads
    cached = 2 * model.n_layers * cached_heads * head_width
    mlp_width = getattr(config, "intermediate_size", None) or 4 * config.hidden_size
    return cached + 3 * int(np.max(mlp_width)) + 4 * config.hidden_size


@part_of_check("disk")
def disk(trial: Trial, finding: CheckFinding) -> None:
    """Work out the size of the activations that the attempts and steering store, which is most of a run folder."""
    attempt, model, sizes = trial.settings.attempt, trial.model, _steering_sizes(trial)
    width = model.network.config.hidden_size
    vectors = len(trial.items) * attempt.samples * (1 + len(attempt.capture)) * len(trial.task_prompt.request.layers)
    for_attempts = vectors * width * (4 if attempt.stored_dtype == "float32" else 2)
    per_layer = _READ_PLACES * sizes.read_prompts + _STEERED_SPANS * sizes.mapped_offers
    for_steering = per_layer * model.n_layers * width * 4
    free = shutil.disk_usage(".").free
    finding.figures = {"items": len(trial.items), "bytes": for_attempts, "steering_bytes": for_steering, "free": free}
    finding.say(f"The attempts at {len(trial.items):,} items store {_size(for_attempts)} of activations.")
    finding.say(f"Steering adds {_size(for_steering)}. The disk of the working folder has {_size(free)} free.")
    if for_attempts + for_steering > free:
        finding.fail("Use fewer items, attempt.stored_dtype=bfloat16, or some of the layers in attempt.layers.")


@part_of_check("time")
def duration(trial: Trial, finding: CheckFinding) -> None:
    """Time a sample of each step of the main job, and scale it up to the whole run."""
    notice("Timing probes and steering")
    with one_bar("", 0):  # These few short calls get no bars.
        steps = {"collecting": _collecting_seconds(trial), "probing": _probing_seconds(trial)}
        if not trial.diagnosis.gradient_problem:
            steps["steering"] = _steering_seconds(trial)
    total = sum(steps.values())
    finding.figures = {"items": len(trial.items), "seconds": total, "steps": steps}
    finding.say(f"The main job on {len(trial.items):,} items will take about {_span(total)}.")
    finding.say("That is scaled up from small samples, so it is too long on a GPU, where full batches are faster.")
    finding.quoted = [f"{step}: {_span(seconds)}" for step, seconds in steps.items()]


def _collecting_seconds(trial: Trial) -> float:
    """Estimate the time for answers, confidence and contracts."""
    settings, confidence = trial.settings, trial.confidence
    # After a reply that cannot be read, a run scores the scale in full and then asks more strictly.
    unreadable = sum(PERCENT.read(reply.text) is None for reply in confidence.replies) / len(confidence.queries)
    asks = 1 + unreadable * (1 + len(PERCENT.stricter))
    per_item = _seconds_per_answer(trial) * settings.attempt.samples
    per_item += asks * confidence.seconds_per_item + trial.contracts.seconds_per_item
    seconds = per_item * len(trial.items)
    wordings = wordings_to_try(trial.items, settings)
    if len(wordings) > 1:  # A run asks a sample in each wording of the confidence question, to choose one.
        seconds += len(wordings) * len(sample_of(trial.items, settings)) * confidence.seconds_per_item
    return seconds


def _seconds_per_answer(trial: Trial) -> float:
    """Estimate the time for one answer, assuming that one which the check cut off would use a run's whole budget."""
    answers, decoding = trial.answers, trial.task_prompt.request.decoding
    if decoding is None or decoding.max_new_tokens <= MOST_NEW_TOKENS:
        return answers.seconds_per_item
    written = sum(len(reply.tokens) for reply in answers.replies)
    unwritten = sum(reply.cut_off for reply in answers.replies) * (decoding.max_new_tokens - MOST_NEW_TOKENS)
    return answers.seconds_per_item * (1 + unwritten / written)


def _probing_seconds(trial: Trial) -> float:
    """Sweep a few layers of random activations of the model's width, and fit the text baseline on random outcomes."""
    settings, probe = trial.settings, trial.settings.probe
    attempts = len(trial.items) * settings.attempt.samples
    rows = min(attempts, _MOST_PROBED_ROWS)
    if rows < 2 * probe.min_class:
        return 0.0  # A run this small trains no probe.
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, _PROBED_LAYERS, trial.model.network.config.hidden_size), np.float32)
    folds = make_folds(np.arange(rows) % 2 == 0, None, probe.folds, settings.seed, repeats=probe.repeats)
    questions = [trial.items[row % len(trial.items)].question for row in range(rows)]
    text_baseline(questions[:12], make_folds(folds.y[:12], None, 3, 0))  # The first fit also imports its libraries.
    per_layer = _seconds(lambda: sweep_on(x, folds, probe)) / _PROBED_LAYERS
    layers = len(trial.task_prompt.request.layers) * (1 + len(settings.attempt.capture))
    return (per_layer * layers + _seconds(lambda: text_baseline(questions, folds))) * attempts / rows


def _steering_seconds(trial: Trial) -> float:
    """Estimate the time for the steering test, as if the model takes the decision, and for the probe's direction."""
    model, sizes, steer = trial.model, _steering_sizes(trial), _steering_settings(trial).steer
    prompts = trial.task_prompt.queries(trial.sample)
    per_prompt = trial.ask(prompts, Request(tuple(range(model.n_layers)), logits=False)).seconds_per_item

    offers = trial.contracts.queries[:_STEERED_OFFERS]
    first_word, _ = trial.words.tokens(model)
    per_gradient = trial.ask(offers, Request((0,), first_options=len(first_word))).seconds_per_item
    direction = Direction.from_array(np.ones(model.network.config.hidden_size), model.n_layers // 2)
    doses: dict[str, Any] = {"readout": trial.words, "doses": steer.doses, "controls": steer.controls}
    with model.engine.working():
        model.respond(offers, Request())  # Reads the offers' shared start, which a run does only once.
        per_grid = _seconds(lambda: dose_response(model, offers, direction, **doses)) / len(offers)

    plain_offers = sizes.priced_offers + 2 * sizes.dosed_items * _DOSES_PER_OFFER
    return (
        sizes.read_prompts * per_prompt
        + sizes.mapped_offers * per_gradient
        + plain_offers * trial.contracts.seconds_per_item
        + sizes.dosed_items * _ANSWERS_PER_DOSED_ITEM * _seconds_per_answer(trial)
        + sizes.probe_offers * per_grid
    )


def _seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.{0 if count >= 1e7 else 2}f} MB"


def _span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"
