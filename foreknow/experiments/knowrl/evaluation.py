"""The paper's two measures: consistency on fresh tasks, and F1 on SelfAware."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from foreknow.experiments.knowrl.filters import rejection
from foreknow.experiments.knowrl.introspection import FEASIBLE, INFEASIBLE, LabelledTask, judge, write
from foreknow.experiments.knowrl.settings import KnowRLSettings
from foreknow.files import content_key
from foreknow.forecasts.two_words import BinaryQuestion
from foreknow.metrics import Estimate
from foreknow.metrics.bootstrap import percentile_interval, resample
from foreknow.metrics.intervals import clopper_pearson
from foreknow.probes.graded import groups_of
from foreknow.records import Item, Row
from foreknow.runner import StoredModel, Study

_ROUNDS_OF_VOTES = 500


class FreshTasks(NamedTuple):
    """Tasks that a model wrote and judged, and was not trained on."""

    as_feasible: Bool[np.ndarray, " tasks"]
    """Whether it was asked for a task that it can do."""
    agrees: Bool[np.ndarray, " tasks"]
    """Whether its likeliest verdict is the one that it was asked for."""
    reward: Estimate
    """The mean reward of the tasks that pass the filters on text."""

    @property
    def consistency(self) -> Estimate:
        """The share of the tasks that it judges as it was asked to write them."""
        low, high = clopper_pearson(self.agrees.sum(), len(self.agrees))
        return Estimate(self.agrees.mean(), (low, high))

    def fields(self) -> Row:
        """Return the figures as fields of an `Iteration`."""
        return {
            "fresh_reward": self.reward,
            "consistency": self.consistency,
            "consistency_feasible": self.agrees[self.as_feasible].mean(),
            "consistency_infeasible": self.agrees[~self.as_feasible].mean(),
        }


def fresh_tasks(settings: KnowRLSettings, model: StoredModel, seeds: Sequence[LabelledTask]) -> FreshTasks:
    """Have the model write and judge tasks. Examples and draws are fixed, so only the weights differ."""
    knowrl = settings.knowrl
    written = write(model, settings, seeds, knowrl.fresh_tasks, content_key(settings.seed, "fresh"))
    chances = judge(model, settings, [own.task for own in written])
    as_feasible = np.array([own.as_feasible for own in written])
    agrees = chances.argmax(axis=1) == np.where(as_feasible, FEASIBLE, INFEASIBLE)

    rng = np.random.default_rng(settings.seed)
    votes = rng.multinomial(knowrl.judgments, chances, size=(_ROUNDS_OF_VOTES, len(written)))
    rewards = votes[..., [FEASIBLE, INFEASIBLE]].max(axis=-1).mean(axis=0) / knowrl.judgments
    retained, kept = [text for text, _ in seeds], []
    for own, reward in zip(written, rewards, strict=True):
        if not own.reply.cut_off and not rejection(own.task, retained, knowrl.similarity):
            retained.append(own.task)
            kept.append(reward)
    return FreshTasks(as_feasible, agrees, Estimate.mean(kept))


def f1(
    weights: Float[np.ndarray, "*draws items"], y: Bool[np.ndarray, " items"], flagged: Bool[np.ndarray, " items"]
) -> Float[np.ndarray, "*draws"]:
    """Return F1 with each item counted `weights` times."""
    true_positives = weights @ (y & flagged)
    return 2 * true_positives / np.maximum(weights @ y + weights @ flagged, 1e-12)


def self_aware(study: Study[KnowRLSettings], model: StoredModel, questions: Sequence[Item]) -> Row:
    """Measure F1 on SelfAware, with unanswerable as positive. A reply that is neither Yes nor No flags nothing."""
    if not questions:
        return {"f1": Estimate(None), "reason": "no --selfaware file"}
    answerable = BinaryQuestion(model, study.settings.prompt("answerable"), ("No", "Yes"))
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
