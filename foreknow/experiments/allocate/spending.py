"""Deciding which items get extra work, and comparing that with an even spread. Nothing here needs a model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from jaxtyping import Bool, Float

from foreknow.experiments.allocate.result import Point
from foreknow.metrics import Estimate
from foreknow.metrics.paired import mean_change
from foreknow.metrics.verdicts import Finding, corrected, judge

MATERIAL_ACCURACY = 0.02

PerItem = Float[np.ndarray, " items"]


@dataclass(frozen=True)
class Work:
    """The outcome and the tokens of each item at each level of work, from 0 (the first answer) to all the extra."""

    right: Float[np.ndarray, "items levels"]
    tokens: Float[np.ndarray, "items levels"]
    groups: np.ndarray

    def take(self, rows: np.ndarray) -> "Work":
        """Return some of the items."""
        return Work(self.right[rows], self.tokens[rows], self.groups[rows])

    @property
    def gain(self) -> PerItem:
        """What all the extra work adds to each item's outcome: 1, 0 or -1."""
        return self.right[:, -1] - self.right[:, 0]


@dataclass(frozen=True)
class Watch:
    """A monitor's score for each item, and the tokens that getting it cost."""

    scores: PerItem
    """Higher where the first answer is likelier to be right. NaN is a missing score."""
    tokens: PerItem
    tokens_if_chosen: PerItem
    """Further tokens that are lost if the item gets extra work, such as a first answer that is thrown away."""

    def take(self, rows: np.ndarray) -> "Watch":
        """Return some of the items."""
        return Watch(self.scores[rows], self.tokens[rows], self.tokens_if_chosen[rows])


class Allocator:
    """Learns on training items where extra work pays, and then decides on each new item by its score alone.

    The least confident items may be hopeless, so the gain is fitted as a parabola in the score's rank.
    """

    def __init__(self, scores: PerItem, gain: PerItem, seed: int) -> None:
        self._known, self._seed = np.sort(scores[~np.isnan(scores)]), seed
        self._weights = np.linalg.lstsq(self._features(scores), gain, rcond=None)[0]
        self._priorities = self._priority(scores, stream=0)

    def chooses(self, scores: PerItem, share: float) -> Bool[np.ndarray, " items"]:
        """Choose the items whose priority would put them among this share of the training items."""
        if share in (0, 1):
            return np.full(len(scores), share == 1)
        return self._priority(scores, stream=1) > np.quantile(self._priorities, 1 - share)

    def _features(self, scores: PerItem) -> np.ndarray:
        ends = [np.searchsorted(self._known, scores, side) for side in ("left", "right")]
        ranks = np.where(np.isnan(scores), 0.5, np.mean(ends, axis=0) / max(len(self._known), 1))
        return np.vander(ranks, 3)

    def _priority(self, scores: PerItem, stream: int) -> PerItem:
        """Return the expected gain. A trace of noise breaks ties, as stated confidence takes few values."""
        noise = np.random.default_rng([self._seed, stream]).random(len(scores))
        return self._features(scores) @ self._weights + 1e-9 * noise


def vote(answers: Sequence[object]) -> int:
    """Return the place of the commonest answer. The earliest wins a tie, and None agrees with nothing."""
    counts = Counter(answer for answer in answers if answer is not None)
    return int(np.argmax([counts[answer] for answer in answers]))


def even_points(work: Work) -> list[Point]:
    """Return the accuracy and the cost of giving every item the same amount of work."""
    points = []
    for level, (right, tokens) in enumerate(zip(work.right.T, work.tokens.T, strict=True)):
        accuracy = Estimate.mean(right, work.groups).as_share()
        points.append(Point(share=float(level > 0), tokens=tokens.mean(), accuracy=accuracy))
    return points


def spend(work: Work, watch: Watch, chosen: Bool[np.ndarray, " items"]) -> Point:
    """Give the chosen items all the extra work, and compare that with the best even spread of as many tokens."""
    right = np.where(chosen, work.right[:, -1], work.right[:, 0])
    tokens = watch.tokens + np.where(chosen, work.tokens[:, -1] + watch.tokens_if_chosen, work.tokens[:, 0])
    return Point(
        share=chosen.mean(),
        tokens=tokens.mean(),
        accuracy=Estimate.mean(right, work.groups).as_share(),
        over_even=mean_change(right - _best_even_spread(work, tokens), work.groups),
    )


def _best_even_spread(work: Work, spent: PerItem) -> PerItem:
    """Return each item's outcome under the best blind policy that costs no more, on average, than `spent`.

    Such a policy gives all items one level, or draws lots between two. It is picked on these very items,
    which can only favour it.
    """
    budget, costs = spent.mean(), work.tokens.mean(axis=0)
    by_cost = np.argsort(costs, kind="stable")
    affordable = [level for level in by_cost if costs[level] <= budget] or [by_cost[0]]
    policies = [work.right[:, level] for level in affordable]
    for cheap, dear in combinations(by_cost, 2):
        if costs[cheap] < budget < costs[dear]:
            lots = (budget - costs[cheap]) / (costs[dear] - costs[cheap])
            right, tokens = ((1 - lots) * own[:, cheap] + lots * own[:, dear] for own in (work.right, work.tokens))
            # This term has a mean of 0. It carries the uncertainty of the budget into the interval.
            worth = (work.right[:, dear] - work.right[:, cheap]).mean() / (costs[dear] - costs[cheap])
            policies.append(right + worth * (spent - tokens))
    return max(policies, key=np.mean)


def extra_work_helps(work: Work) -> Finding:
    """Check the manipulation: does the extra work raise accuracy when every item gets it?"""
    what = "Given to every item, the extra work's gain in accuracy"
    return judge(mean_change(work.gain, work.groups), what, material=MATERIAL_ACCURACY, form="+.3f")


def beats_an_even_spread(point: Point, looks: int = 1) -> Finding:
    """Decide whether an allocation beats the best even spread. `looks` is the number of monitors to allow for."""
    what = f"With extra work on {point.share:.0%} of the items, its lead in accuracy over an even spread"
    what += f", allowing for {looks} monitors," if looks > 1 else ""
    lead = corrected(point.over_even or Estimate(None), looks)
    return judge(lead, what, material=MATERIAL_ACCURACY, form="+.3f")
