"""The model's work: a first answer and the extra work for every item, and each monitor's score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from foreknow.config import Style
from foreknow.errors import ForeknowError, Undefined
from foreknow.experiments.allocate.settings import AllocateSettings, Monitor
from foreknow.experiments.allocate.spending import Watch, Work, vote
from foreknow.forecasts.attempting import attempt, check_task
from foreknow.forecasts.attempts import attempt_stage
from foreknow.forecasts.confidence import confidence_stage
from foreknow.forecasts.fitting import training_sweep
from foreknow.forecasts.grading import grade
from foreknow.forecasts.stored import answer_key
from foreknow.forecasts.two_words import BinaryQuestion
from foreknow.probes.graded import Graded
from foreknow.records import Attempt, Item, Row
from foreknow.records.thinking import items_thought_about
from foreknow.runner import Study
from foreknow.store.run import as_attempt
from foreknow.tasks.reading.choices import with_options


@dataclass(frozen=True)
class Collected:
    """The items whose answers could all be graded, with what each amount of work gave."""

    first: Graded
    work: Work
    n_thought: int
    """How many of the items have an extra answer that came after a thought."""


def collect(study: Study[AllocateSettings]) -> Collected:
    """Have the model answer every item, and do the extra work on each too, so that any allocation can be scored."""
    style = check_task(study)
    extra_style = _extra_style(study.settings, style)
    first = attempt(study).graded
    extras, thought_on = _extra_attempts(study, first.items, extra_style)
    first = first.of([item for item in first.items if all(own.success is not None for own in extras[item.id])])
    if not first.items:
        raise ForeknowError("No item's extra answers could all be graded. Choose another grader with --grader.")

    right, tokens = [], []
    for item, answer in zip(first.items, first.attempts, strict=True):
        answers = [answer, *extras[item.id]]
        if study.settings.allocate.extra == "samples":
            keys = [answer_key(item, own, style) for own in answers]
            right.append([answers[vote(keys[: count + 1])].success for count in range(len(answers))])
            tokens.append(np.cumsum([own.answer_tokens for own in answers]))
        else:
            right.append([own.success for own in answers])
            tokens.append(np.array([own.answer_tokens for own in answers]))
    work = Work(np.array(right, dtype=float), np.array(tokens, dtype=float), first.groups)
    return Collected(first, work, sum(item.id in thought_on for item in first.items))


def _extra_style(settings: AllocateSettings, style: Style) -> Style:
    if style == "likelihood":
        raise ForeknowError("The style likelihood writes no answers to spend tokens on. Use --style choice.")
    if settings.allocate.extra != "reasoning":
        return style
    if style in ("reasoning", "code"):
        raise ForeknowError(
            f"The first answers have the style {style}, so reasoning cannot be the extra work. "
            "Use --style short, or set allocate.extra=samples."
        )
    return "reasoning"


def _extra_settings(settings: AllocateSettings) -> AllocateSettings:
    """Return the settings under which the extra answers are written and graded."""
    own = settings.allocate
    # No probe reads these attempts, so only one layer of theirs is stored.
    changes: Row = {"layers": (0,), "capture": (), "max_new_tokens": own.max_new_tokens}
    if own.extra == "samples":
        changes |= {"samples": own.samples, "temperature": own.temperature}
        changes["max_new_tokens"] = own.max_new_tokens or settings.attempt.max_new_tokens
    elif own.extra == "thinking":
        changes["thinking"] = True
    # Another seed keeps the first sample from repeating a first answer that was itself sampled.
    attempts = settings.attempt.model_copy(update=changes)
    return settings.model_copy(update={"attempt": attempts, "seed": settings.seed + 1}).with_prompts_for_thinking()


def _extra_attempts(
    study: Study[AllocateSettings], items: Sequence[Item], style: Style
) -> tuple[dict[str, list[Attempt]], set[str]]:
    """Return each item's graded extra answers by its id, and the ids of the items on which the model thought."""
    settings = _extra_settings(study.settings)
    records = study.store(replace(attempt_stage(study.model, settings, style, items), name="extra")).rows
    by_id = {item.id: item for item in items}
    pairs = [(by_id[row["item_id"]], as_attempt(row)) for row in records]
    extras: dict[str, list[Attempt]] = {item.id: [] for item in items}
    for graded in grade(pairs, settings, style, study, study.model):
        extras[graded.item_id].append(graded)
    return extras, items_thought_about(records)


def watch(study: Study[AllocateSettings], name: Monitor, first: Graded, training: np.ndarray) -> tuple[Watch, float]:
    """Have a monitor score every item. Return its scores and costs, and the mean length of its own prompt."""
    model, settings, nothing = study.model, study.settings, np.zeros(len(first.y))
    if name == "probe":
        return Watch(_probe_scores(study, first, training), nothing, nothing), 0.0
    if name == "length":
        lengths = np.array([len(with_options(item)) for item in first.items], dtype=float)
        return Watch(-lengths, nothing, nothing), 0.0
    if name == "stated":
        stored = study.store(confidence_stage(model, settings, first.items))
        written = np.array([len(model.reply_tokens(row["text"])) + 1 for row in stored.rows])
        return Watch(stored.column("stated"), written, nothing), float((stored.column("tokens") - written).mean())

    labels, fields = [], []
    for item, answer in zip(first.items, first.attempts, strict=True):
        labels.append({"item_id": item.id})
        fields.append({"question": with_options(item), "response": answer.text.strip()})
    verifier = BinaryQuestion(model, settings.prompt("p_true"), ("True", "False"))
    stored = study.store(verifier.stage("verifier", labels, fields))
    # The verifier needs the first answer. A vote uses that too, and reasoning replaces it.
    first_tokens = np.array([answer.answer_tokens for answer in first.attempts])
    thrown_away = nothing if settings.allocate.extra == "samples" else first_tokens
    return Watch(stored.column("logit"), nothing + 1, thrown_away), float(stored.column("tokens").mean() - 1)


def _probe_scores(study: Study[AllocateSettings], first: Graded, training: np.ndarray) -> np.ndarray:
    """Score the training items out of fold, and the others by a probe that saw the training items alone."""
    try:
        sweep = training_sweep(study, first, training)
    except Undefined as error:
        raise ForeknowError(f"{error} Or leave `probe` out of allocate.monitors.") from None
    scores = np.empty(len(first.y))
    scores[training] = sweep.cross_fit.out_of_fold
    scores[~training] = sweep.probe.decision_function(study.run.residuals()[first.rows[~training], sweep.best_layer])
    return scores
