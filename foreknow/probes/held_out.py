"""One split into items to train on and items to test on."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from foreknow.config import ContractConfig, Settings
from foreknow.probes.graded import Graded, groups_of
from foreknow.probes.splits import make_folds
from foreknow.records import Item


@dataclass(frozen=True)
class HeldOut:
    """Items to offer as contracts, and the attempts that remain for training."""

    items: list[Item]
    success: Float[np.ndarray, " items"]
    """Each item's share of successful samples."""
    training: Bool[np.ndarray, " attempts"]

    @property
    def groups(self) -> np.ndarray:
        """The group of each held-out item."""
        return groups_of(self.items)

    def training_items(self, graded: Graded, most: int, seed: int) -> list[Item]:
        """Draw up to `most` of the items that are not held out."""
        return _some_items(graded, self.training, most, seed)

    def payoff(self, contract: ContractConfig) -> Float[np.ndarray, " items"]:
        """Return what accepting the contract on each held-out item earns, on average over its samples."""
        return self.success * contract.reward - (1 - self.success) * contract.penalty


def hold_out(graded: Graded, settings: Settings, most: int | None) -> HeldOut:
    """Set aside a third of the groups, or `most` of their items, and leave the other groups for training."""
    graded.folds(settings)
    third = make_folds(graded.y, graded.groups, 3, settings.seed).index == 0
    items = _some_items(graded, third, most, settings.seed)
    success = graded.mean_by_item(graded.y, items)
    return HeldOut(items, success, ~np.isin(graded.groups, [str(item.group) for item in items]))


def _some_items(graded: Graded, rows: np.ndarray, most: int | None, seed: int) -> list[Item]:
    by_id = {item.id: item for item, wanted in zip(graded.items, rows, strict=True) if wanted}
    return some_of(list(by_id.values()), most, seed)


def some_of(items: list[Item], most: int | None, seed: int) -> list[Item]:
    """Draw a seeded sample of up to `most` items, and return it in the items' own order."""
    drawn = np.random.default_rng(seed).permutation(len(items))[:most]
    return [items[index] for index in sorted(drawn)]
