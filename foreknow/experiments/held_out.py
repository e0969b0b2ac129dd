"""One split into items to train on and items to test on, and the direction that the training items give."""

from dataclasses import dataclass

import numpy as np

from foreknow.config import Config
from foreknow.errors import Undefined
from foreknow.experiments.comparison import Graded
from foreknow.probes.layers import Sweep, sweep_on
from foreknow.probes.splits import make_folds
from foreknow.records import Direction, Item
from foreknow.store import Run


@dataclass(frozen=True)
class HeldOut:
    """Items to offer as contracts, and the attempts that remain for training."""

    items: list[Item]
    success: np.ndarray
    """Each item's share of successful samples."""
    training: np.ndarray

    @property
    def groups(self) -> np.ndarray:
        return np.array([item.group for item in self.items])

    def training_items(self, graded: Graded, most: int, seed: int) -> list[Item]:
        return _some_items(graded, self.training, most, seed)

    def payoff(self, reward: float, penalty: float) -> np.ndarray:
        return self.success * reward - (1 - self.success) * penalty


def _some_items(graded: Graded, rows: np.ndarray, most: int | None, seed: int) -> list[Item]:
    items = list({item.id: item for item, wanted in zip(graded.items, rows, strict=True) if wanted}.values())
    return [items[index] for index in sorted(np.random.default_rng(seed).permutation(len(items))[:most])]


def hold_out(graded: Graded, config: Config, most: int | None) -> HeldOut:
    """Up to a third of the groups. Nothing about them reaches the direction, its layer or its spread."""
    graded.folds(config)
    third = make_folds(graded.y, graded.groups, 3, config.seed).index == 0
    items = _some_items(graded, third, most, config.seed)
    ids = np.array([item.id for item in graded.items])
    success = np.array([graded.y[ids == item.id].mean() for item in items])
    return HeldOut(items, success, ~np.isin(graded.groups, [str(item.group) for item in items]))


def find_direction(run: Run, config: Config, graded: Graded, training: np.ndarray) -> tuple[Direction, Sweep]:
    x = run.residuals().take(graded.rows[training])
    folds = make_folds(graded.y[training], graded.groups[training], config.probe.folds, config.seed)
    sweep = sweep_on(x, folds, config.probe, "direction")
    return along(run, sweep.probe.coef_[0], x[:, sweep.best_layer], sweep.best_layer), sweep


def unit(vector: np.ndarray) -> np.ndarray:
    if not vector.any():
        raise Undefined("the activations do not vary between items, so they give no direction")
    return (vector / np.linalg.norm(vector)).astype(np.float32)


def along(run: Run, weights: np.ndarray, x: np.ndarray, layer: int) -> Direction:
    spread = float((x @ unit(weights).astype(float)).std(ddof=1))
    return Direction(unit(weights), layer, spread, run.manifest["model"]["fingerprint"])


def random_units(count: int, width: int, seed: int) -> np.ndarray:
    vectors = np.random.default_rng([seed, width]).normal(size=(count, width))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
