"""The attempts that have an outcome, and their folds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from foreknow.config import Settings
from foreknow.errors import ForeknowError, Undefined
from foreknow.metrics.comparison import too_few
from foreknow.probes.splits import Folds, make_folds
from foreknow.records import Attempt, Item


@dataclass(frozen=True)
class Graded:
    """The attempts that have an outcome. An item with several samples comes several times."""

    rows: Int[np.ndarray, " attempts"]
    """Their positions among all attempts."""
    attempts: list[Attempt]
    items: list[Item]
    y: Bool[np.ndarray, " attempts"]
    groups: np.ndarray

    @classmethod
    def among(cls, everything: Sequence[Attempt], task: Sequence[Item], fix: str) -> "Graded":
        """Keep the graded attempts. If there are none, raise an error that ends with `fix`."""
        rows = [index for index, attempt in enumerate(everything) if attempt.success is not None]
        if not rows:
            raise ForeknowError(f"No attempt could be graded: {everything[0].reason}. {fix}")
        by_id = {item.id: item for item in task}
        attempts = [everything[index] for index in rows]
        items = [by_id[attempt.item_id] for attempt in attempts]
        y = np.array([attempt.success for attempt in attempts])
        return cls(np.array(rows), attempts, items, y, groups_of(items))

    @property
    def topics(self) -> list[str] | None:
        """The topic of each attempt, or None if no item has one."""
        return topics_of(self.items)

    def of(self, items: Sequence[Item]) -> "Graded":
        """Return only the attempts at these items."""
        wanted = {item.id for item in items}
        kept = [row for row, item in enumerate(self.items) if item.id in wanted]
        attempts, own = [self.attempts[row] for row in kept], [self.items[row] for row in kept]
        return Graded(self.rows[kept], attempts, own, self.y[kept], self.groups[kept])

    def mean_by_item(self, values: np.ndarray, items: Sequence[Item]) -> Float[np.ndarray, " items"]:
        """Average one value per attempt over the samples of each of these items."""
        rows_of = defaultdict(list)
        for row, item in enumerate(self.items):
            rows_of[item.id].append(row)
        return np.array([values[rows_of[item.id]].mean() for item in items])

    def folds(self, settings: Settings) -> Folds:
        """Deal the attempts into folds. Raises Undefined where there are too few of an outcome."""
        return folds_for(self.y, self.items, settings)


def groups_of(items: Sequence[Item]) -> np.ndarray:
    """Return each item's group."""
    return np.array([item.group for item in items])


def topics_of(items: Sequence[Item]) -> list[str] | None:
    """Return each item's topic, or None if no item has one."""
    return [item.topic or "(none)" for item in items] if any(item.topic for item in items) else None


def folds_for(y: np.ndarray, items: Sequence[Item], settings: Settings) -> Folds:
    """Deal items into the folds that the settings ask for. Raises Undefined if an outcome is too rare."""
    groups = groups_of(items)
    if reason := too_few(y, groups, settings.probe.min_class):
        raise Undefined(reason)
    return make_folds(y, groups, settings.probe.folds, settings.seed, topics_of(items), settings.probe.repeats)


def folds_or_reason(y: np.ndarray, items: Sequence[Item], settings: Settings) -> Folds | Undefined:
    """Return the folds of `folds_for`, or the error that says why there are none."""
    try:
        return folds_for(y, items, settings)
    except Undefined as error:
        return error
