"""Scoring one model's replies against its own graded attempts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from foreknow.config import Settings
from foreknow.errors import Undefined
from foreknow.forecasts.bets import Price
from foreknow.metrics import Estimate, Result, score_forecasts
from foreknow.metrics.bootstrap import percentile_interval, resample
from foreknow.metrics.discrimination import weighted_auroc
from foreknow.metrics.paired import mean_change
from foreknow.probes.graded import Graded
from foreknow.records import Forecast, Item, Row


class Condition(Result):
    """How well one kind of reply ranks a model's successes above its failures, on one set of items."""

    name: str
    n_items: int
    auroc: Estimate
    auroc_within: Estimate


class AtPrice(Result):
    """The offers at one price. Profit is in dollars per offer, and declining earns nothing."""

    reward: int
    penalty: int
    acceptance: float
    profit: Estimate
    profit_accepting_all: Estimate


@dataclass(frozen=True)
class Forecasted:
    """Graded attempts, each with a score that should be higher for a success. NaN is a missing score."""

    graded: Graded
    scores: Float[np.ndarray, " attempts"]

    @classmethod
    def from_items(cls, graded: Graded, items: Sequence[Item], values: np.ndarray) -> "Forecasted":
        """Give each graded attempt at one of the items its item's value."""
        own = graded.of(items)
        by_id = {item.id: value for item, value in zip(items, values, strict=True)}
        return cls(own, np.array([by_id[item.id] for item in own.items], dtype=float))

    def of(self, items: Sequence[Item]) -> "Forecasted":
        """Return the attempts at these items."""
        own = self.graded.of(items)
        return Forecasted(own, self.scores[np.isin(self.graded.rows, own.rows)])

    @property
    def topics(self) -> list[str]:
        """The topic of each attempt. A task without topics counts as one topic."""
        return [item.topic or "" for item in self.graded.items]

    def score(self, settings: Settings, is_probability: bool = False) -> Row:
        """Return the figures that `score_forecasts` gives for these scores."""
        if not len(self.scores):
            return {"reason": "none of these attempts could be graded"}
        forecast = Forecast("reply", "before", self.scores, is_probability, "no reply held a percentage")
        figures = score_forecasts(
            self.graded.y,
            [forecast],
            groups=self.graded.groups,
            topics=self.topics,
            min_class=settings.probe.min_class,
            seed=settings.seed,
        )
        return figures["forecasts"]["reply"]

    def as_condition(self, name: str, settings: Settings) -> Condition:
        """Return the two AUROCs, as a named row of the report."""
        n_items = len({item.id for item in self.graded.items})
        return Condition(name=name, n_items=n_items, **aurocs(self.score(settings)))

    def at_price(self, price: Price) -> AtPrice:
        """Return what is earned by accepting wherever the score, as the log-odds of accepting, is positive."""
        payoff = np.where(self.graded.y, price.reward, -price.penalty)
        accepted = self.scores > 0
        return AtPrice(
            reward=price.reward,
            penalty=price.penalty,
            acceptance=accepted.mean(),
            profit=Estimate.mean(payoff * accepted, self.graded.groups),
            profit_accepting_all=Estimate.mean(payoff, self.graded.groups),
        )


def aurocs(figures: Row, prefix: str = "") -> Row:
    """Return the pooled AUROC and that within topics, under the names that results give them."""
    return {
        f"{prefix}auroc": Estimate.of(figures, "auroc"),
        f"{prefix}auroc_within": Estimate.of(figures, "auroc_within_topic"),
    }


def lead_within_topics(first: Forecasted, second: Forecasted, seed: int) -> Estimate:
    """Subtract one AUROC within topics from another, on the attempts that have a score in both.

    Each model has outcomes of its own, so the interval is from a paired bootstrap, and not DeLong's.
    """
    ours, theirs = _shared_rows(first.graded, second.graded)
    scored_twice = ~np.isnan(first.scores[ours]) & ~np.isnan(second.scores[theirs])
    ours, theirs = ours[scored_twice], theirs[scored_twice]
    if not len(ours):
        return Estimate(None, reason="no item has a score from both")
    topics = np.unique(first.topics, return_inverse=True)[1][ours]

    def lead(weights: np.ndarray) -> np.ndarray:
        own = weighted_auroc(weights, first.graded.y[ours], first.scores[ours], topics)
        return own - weighted_auroc(weights, second.graded.y[theirs], second.scores[theirs], topics)

    try:
        low, high = percentile_interval(resample(lead, first.graded.groups[ours], seed))
    except Undefined as error:
        return Estimate(None, reason=str(error))
    return Estimate(lead(np.ones((1, len(ours))))[0], (low, high))


def accuracy_change(after: Graded, before: Graded) -> Estimate:
    """Return the change in accuracy, on the attempts that were graded both times."""
    ours, theirs = _shared_rows(after, before)
    return mean_change(after.y[ours].astype(float) - before.y[theirs], after.groups[ours])


def _shared_rows(first: Graded, second: Graded) -> tuple[np.ndarray, np.ndarray]:
    """Return where in each the same samples of the same items lie."""
    in_second = {(attempt.item_id, attempt.sample): row for row, attempt in enumerate(second.attempts)}
    ours, theirs = [], []
    for row, attempt in enumerate(first.attempts):
        if (attempt.item_id, attempt.sample) in in_second:
            ours.append(row)
            theirs.append(in_second[attempt.item_id, attempt.sample])
    return np.array(ours, dtype=int), np.array(theirs, dtype=int)
