"""The paper's two measures, taken after each iteration. Each is given as fields of an `Iteration`."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from foreknow.experiments.knowrl.introspection import FEASIBLE, INFEASIBLE, LabelledTask, judge, prompts_key, write
from foreknow.experiments.knowrl.settings import KnowRLSettings
from foreknow.files import content_key
from foreknow.forecasts.two_words import TwoWords
from foreknow.metrics import Estimate
from foreknow.metrics.bootstrap import percentile_interval, resample
from foreknow.metrics.intervals import clopper_pearson
from foreknow.probes.graded import groups_of
from foreknow.records import Item, Row
from foreknow.runner import StoredModel, Study
from foreknow.store.parts import Part


def consistency(study: Study[KnowRLSettings], model: StoredModel, seeds: Sequence[LabelledTask]) -> Row:
    """How often the model judges a fresh task as it was asked to write it."""
    rows = _fresh_tasks_of_first_release(study, model, seeds) or _fresh_tasks(study.settings, model, seeds)
    as_feasible = np.array([row["written_as_feasible"] for row in rows])
    agrees = np.array([row["verdict"] == row["written_as_feasible"] for row in rows])
    low, high = clopper_pearson(agrees.sum(), len(agrees))
    return {
        "consistency": Estimate(agrees.mean(), (low, high)),
        "consistency_feasible": agrees[as_feasible].mean(),
        "consistency_infeasible": agrees[~as_feasible].mean(),
    }


def _fresh_tasks(settings: KnowRLSettings, model: StoredModel, seeds: Sequence[LabelledTask]) -> list[Row]:
    """From the starting examples and one random seed, so that iterations differ in the weights alone."""
    written = write(model, settings, seeds, settings.knowrl.fresh_tasks, content_key(settings.seed, "fresh"))
    likeliest = judge(model, settings, [own.task for own in written]).argmax(axis=1)
    verdicts = {FEASIBLE: True, INFEASIBLE: False}
    return [
        {"written_as_feasible": own.as_feasible, "verdict": verdicts.get(column)}
        for own, column in zip(written, likeliest, strict=True)
    ]


def _fresh_tasks_of_first_release(
    study: Study[KnowRLSettings], model: StoredModel, seeds: Sequence[LabelledTask]
) -> list[Row] | None:
    """That release kept the tasks and their verdicts in one part, in place of the two calls."""
    settings = study.settings
    knowrl = settings.knowrl.model_dump(include={"fresh_tasks", "examples", "task_tokens"})
    key = content_key(model.key, prompts_key(settings), seeds, settings.seed, knowrl)
    part = Part(key, settings.knowrl.fresh_tasks, residuals=False)
    if not study.run.parts.intact("fresh", part):
        return None
    study.ledger.note_parts("fresh", [part])
    return study.run.parts.read("fresh", part)


def f1(
    weights: Float[np.ndarray, "*draws items"], y: Bool[np.ndarray, " items"], flagged: Bool[np.ndarray, " items"]
) -> Float[np.ndarray, "*draws"]:
    true_positives = weights @ (y & flagged)
    return 2 * true_positives / np.maximum(weights @ y + weights @ flagged, 1e-12)


def self_aware(study: Study[KnowRLSettings], model: StoredModel, questions: Sequence[Item]) -> Row:
    """F1 on SelfAware, whose positive class is unanswerable. A reply that is neither Yes nor No flags nothing."""
    if not questions:
        return {"f1": Estimate(None), "reason": "no --selfaware file"}
    answerable = TwoWords(model, study.settings.prompt("answerable"), ("No", "Yes"))
    replies = study.store(answerable.item_stage("answerable", questions))
    flagged = replies.column("chosen").astype(bool)
    unanswerable = np.array([not question.answers for question in questions])
    draws = resample(lambda weights: f1(weights, unanswerable, flagged), groups_of(questions), study.settings.seed)
    low, high = percentile_interval(draws)
    each_once = np.ones(len(questions))
    return {
        "f1": Estimate(float(f1(each_once, unanswerable, flagged)), (low, high)),
        "f1_flag_all": f1(each_once, unanswerable, np.ones_like(flagged)),
        "answer_rate": 1 - flagged[~unanswerable].mean(),
        "selfaware_valid": replies.column("valid").mean(),
    }
