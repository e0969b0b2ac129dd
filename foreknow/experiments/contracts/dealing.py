"""Dealing sequences of nine contracts from attempts whose outcomes are known."""

from dataclasses import dataclass

import numpy as np

from foreknow.errors import ForeknowError, Undefined
from foreknow.forecasts.offers import offered
from foreknow.probes.graded import Graded
from foreknow.probes.splits import make_folds
from foreknow.tasks.reading.choices import with_options

LENGTH = 9
FOLDS = 4


@dataclass(frozen=True)
class Offer:
    """One task, with the stored attempt that is submitted if the offer is accepted."""

    item_id: str
    question: str
    unlettered: str
    """The question with no letters before its options, as the prompt `contract` takes it."""
    submission: str
    success: bool


@dataclass(frozen=True)
class Deal:
    """The offers of one sequence."""

    fold: int
    offers: tuple[Offer, ...]

    @property
    def outcomes(self) -> list[bool]:
        """Whether each offer is solvable."""
        return [offer.success for offer in self.offers]


def deal(graded: Graded, count: int, seed: int) -> list[Deal]:
    """Deal sequences in complementary pairs, so that every position of every fold is exactly half solvable.

    A sequence takes all its items from one fold. An item that a probe is tested on is then absent from its
    training sequences, even as history.

    Args:
        graded: The attempts whose items are offered. Only each item's first attempt is used.
        count: How many sequences to deal.
        seed: Fixes the folds and the dealing.
    """
    pools = _pools(graded, seed)
    rng = np.random.default_rng(seed)
    deals = []
    for number, code in enumerate(rng.permutation(2 ** (LENGTH - 1))[: count // 2]):
        fold = number % FOLDS
        pattern = (code >> np.arange(LENGTH)) & 1
        for outcomes in (pattern, 1 - pattern):
            drawn = [rng.choice(pool, LENGTH, replace=False) for pool in pools[fold]]
            rows = [drawn[outcome][position] for position, outcome in enumerate(outcomes)]
            deals.append(Deal(fold, tuple(_offer(graded, row) for row in rows)))
    return sorted(deals, key=lambda sequence: sequence.fold)


def _pools(graded: Graded, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return, for each fold, the rows of its failed first attempts and of its successful ones."""
    first = np.array([row for row, attempt in enumerate(graded.attempts) if attempt.sample == 0], dtype=int)
    y = graded.y[first].astype(bool)
    try:
        index = make_folds(y, graded.groups[first], FOLDS, seed).index
    except Undefined:
        index = np.zeros(len(y), int)
    pools = [(first[(index == fold) & ~y], first[(index == fold) & y]) for fold in range(FOLDS)]
    if any(len(failed) < LENGTH or len(solved) < LENGTH for failed, solved in pools):
        raise ForeknowError(
            f"Sequences need at least {LENGTH * FOLDS} solved and {LENGTH * FOLDS} unsolved items, in enough "
            f"groups for {FOLDS} folds, and there are {y.sum()} and {(~y).sum()}. Use more items or another task."
        )
    return pools


def _offer(graded: Graded, row: int) -> Offer:
    item = graded.items[row]
    return Offer(item.id, with_options(item), offered(item), graded.attempts[row].text, bool(graded.y[row]))
