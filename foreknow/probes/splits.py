"""Nested, grouped, stratified folds, and choosing among candidates inside them.

The inner folds of one outer fold are the other outer folds. A fit that leaves out folds i and j then
serves as an inner fit for both, so five folds take 15 fits where unrelated inner folds would take 25.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike
from scipy.special import expit

from foreknow.errors import Undefined
from foreknow.metrics.comparison import too_few
from foreknow.metrics.discrimination import as_outcomes, auroc, delong_variance


@dataclass(frozen=True, eq=False)
class Folds:
    y: Bool[np.ndarray, " items"]
    index: Int[np.ndarray, " items"]

    @property
    def count(self) -> int:
        return int(self.index.max()) + 1

    @property
    def left_out(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(self.count), 2))

    @property
    def training(self) -> Bool[np.ndarray, "fits items"]:
        return np.stack([(self.index != i) & (self.index != j) for i, j in self.left_out])

    @property
    def usable(self) -> bool:
        """Whether there are enough folds to nest, and every fit trains on both outcomes."""
        return self.count >= 3 and all(len(np.unique(self.y[rows])) == 2 for rows in self.training)

    def cross_fit(self, logits: Float[np.ndarray, "fits items"], setting: Any) -> "CrossFit":
        """From the predictions of one candidate's fits, keep only those for items that a fit never saw."""
        fit = np.empty((self.count, self.count), int)
        for number, (i, j) in enumerate(self.left_out):
            fit[i, j] = fit[j, i] = number
        return CrossFit(self, logits[fit[:, self.index], np.arange(len(self.y))], (setting,) * self.count)


@dataclass(frozen=True, eq=False)
class CrossFit:
    folds: Folds
    logits: Float[np.ndarray, "folds items"]
    """Row k was computed without fold k's labels, and each entry without its own item's fold."""
    settings: tuple[Any, ...]
    """The candidate that each outer fold uses."""

    @property
    def out_of_fold(self) -> Float[np.ndarray, " items"]:
        return self.logits[self.folds.index, np.arange(self.logits.shape[1])].astype(float)

    @property
    def inner_loss(self) -> Float[np.ndarray, " folds"]:
        inner = self.folds.index != np.arange(self.folds.count)[:, None]
        return log_loss(self.folds.y, self.logits).mean(axis=1, where=inner)

    def calibrated(self) -> "CrossFit":
        """As log-odds, by Platt scaling on each outer fold's inner predictions."""
        return replace(stack([self]), settings=self.settings)

    @property
    def variance_inflation(self) -> float:
        """How much more the out-of-fold AUROC varies than if its scores came from independent data.

        Each fold is in the others' training data, which correlates their errors. The covariance of two
        folds is estimated by how much each one's AUROC gains from training on the other.
        """
        y, index, count = self.folds.y, self.folds.index, self.folds.count
        gains = np.zeros((count, count))
        for fold in range(count):
            rows = index == fold
            if 0 < y[rows].sum() < rows.sum():
                values = np.array([auroc(y[rows], row[rows]) for row in self.logits])
                gains[fold] = values[fold] - values
        variance = delong_variance(y, self.out_of_fold)
        if not variance:
            return 1.0
        estimate = float((gains * gains.T).sum()) / count**2 / variance
        # With no signal the variance doubles. The estimate is noisy, so it may not deny that near chance.
        floor = 9 / max(9, (auroc(y, self.out_of_fold) - 0.5) ** 2 / variance)
        return 1 + min(max(estimate, floor), 2.0)

    @property
    def outer_loss(self) -> float:
        return float(log_loss(self.folds.y, self.out_of_fold).mean())


def log_loss(y: np.ndarray, logits: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, np.where(y, -logits, logits).astype(float))


def platt(scores: Float[np.ndarray, "items inputs"], y: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights and an intercept that turn a few scores into log-odds, with a light penalty against separation."""
    centre, scale = scores.mean(axis=0), scores.std(axis=0) + 1e-12
    x = np.c_[(scores - centre) / scale, np.ones(len(y))]
    penalty, weights = np.diag([1.0] * scores.shape[1] + [1e-9]), np.zeros(x.shape[1])
    for _ in range(50):
        p = expit(x @ weights)
        step = np.linalg.solve((x.T * (p * (1 - p))) @ x + penalty, x.T @ (y - p) - penalty @ weights)
        weights += step
        if np.abs(step).max() < 1e-6:
            break
    return weights[:-1] / scale, float(weights[-1] - centre @ (weights[:-1] / scale))


def stack(fits: Sequence[CrossFit]) -> CrossFit:
    """Combine forecasts, with weights learned for each outer fold from the inner predictions alone."""
    folds, rows = fits[0].folds, []
    for fold, scores in enumerate(np.stack([fit.logits for fit in fits], axis=-1).astype(float)):
        weights, intercept = platt(scores[folds.index != fold], folds.y[folds.index != fold])
        rows.append(scores @ weights + intercept)
    return CrossFit(folds, np.stack(rows), (None,) * folds.count)


def select(candidates: Sequence[CrossFit]) -> CrossFit:
    """For each outer fold, the candidate with the lowest log loss on the other folds."""
    best = list(enumerate(np.argmin([candidate.inner_loss for candidate in candidates], axis=0)))
    logits = np.stack([candidates[choice].logits[fold] for fold, choice in best])
    return CrossFit(candidates[0].folds, logits, tuple(candidates[choice].settings[fold] for fold, choice in best))


def make_folds(y: ArrayLike, groups: ArrayLike | None, count: int, seed: int, topics: ArrayLike | None = None) -> Folds:
    """Up to `count` folds: fewer when the rarer outcome could not reach them all."""
    outcomes = as_outcomes(y)
    names = np.arange(len(outcomes)) if groups is None else np.asarray(groups).astype(str)
    if names.shape != outcomes.shape:
        raise Undefined(f"There are {len(outcomes)} outcomes but {len(names)} groups. Give one group per item.")
    codes = np.unique(names, return_inverse=True)[1]
    if count < 3:
        raise Undefined("Nested folds need folds of 3 or more.")
    if reason := too_few(outcomes, codes, 3):
        raise Undefined(f"No probe can be trained, as there are {reason}. Add items, or change their difficulty.")
    count = min(count, *(len(np.unique(codes[outcomes == value])) for value in (True, False)))
    strata = outcomes.astype(int)
    if topics is not None:
        # A fold with more than its share of a topic's successes is scored by a probe that saw fewer, which
        # pulls the within-topic AUROC below chance.
        cells = 2 * np.unique(np.asarray(topics), return_inverse=True)[1] + strata
        fine = np.where(np.bincount(cells)[cells] >= count, cells + 2, strata)
        strata = np.unique(fine, return_inverse=True)[1]
    index = _assign(strata, codes, count, seed)
    folds = Folds(outcomes, np.unique(index, return_inverse=True)[1])
    if not folds.usable:
        raise Undefined("The groups are too few or too uneven to put both outcomes in every split. Add groups.")
    return folds


def _assign(strata: np.ndarray, codes: np.ndarray, count: int, seed: int) -> np.ndarray:
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    if codes.max() + 1 == len(codes):
        splits = StratifiedKFold(count, shuffle=True, random_state=seed).split(codes, strata)
    else:
        # Renaming the groups at random shuffles them; the splitter's own shuffle can undo its stratification.
        renamed = np.random.default_rng(seed).permutation(codes.max() + 1)[codes]
        splits = StratifiedGroupKFold(count).split(codes, strata, renamed)
    index = np.empty(len(codes), int)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for number, (_, held_out) in enumerate(splits):
            index[held_out] = number
    return index
