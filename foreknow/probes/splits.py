"""Nested, grouped, stratified folds, and choosing among candidates inside them.

The inner folds of one outer fold are the other outer folds. A fit that leaves out folds i and j then
serves as an inner fit for both, so five folds take 15 fits where unrelated inner folds would take 25.

The items can be dealt into folds several times. Each dealing is a *repeat*, each outer fold of each
repeat is a *split*, and an item's score is its mean over the repeats.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike
from scipy.special import expit

from foreknow.config import ProbeConfig
from foreknow.errors import Undefined
from foreknow.metrics.comparison import too_few
from foreknow.metrics.discrimination import as_outcomes, auroc, delong_variance


@dataclass(frozen=True, eq=False)
class Folds:
    """Outcomes, and the fold of each item in each repeat."""

    y: np.ndarray
    """True or false for each item. `stratified_folds` also deals classes and numbers."""
    index: Int[np.ndarray, " items"]
    """Each item's fold in the first repeat."""
    redealt: tuple[Int[np.ndarray, " items"], ...] = ()
    """The same for each further repeat. All have the same number of folds."""

    @property
    def count(self) -> int:
        """The number of folds in one repeat."""
        return int(self.index.max()) + 1

    @property
    def indices(self) -> Int[np.ndarray, "repeats items"]:
        """The fold of each item in every repeat."""
        return np.stack([self.index, *self.redealt])

    @property
    def n_splits(self) -> int:
        """The number of outer folds over all repeats."""
        return self.count * (1 + len(self.redealt))

    @cached_property
    def held_out(self) -> Bool[np.ndarray, "splits items"]:
        """The test items of each split."""
        return np.stack([index == fold for index in self.indices for fold in range(self.count)])

    @property
    def left_out(self) -> list[tuple[int, int]]:
        """The two folds that each fit of a repeat leaves out. An outer fit names one fold twice."""
        return list(combinations_with_replacement(range(self.count), 2))

    @property
    def training(self) -> Bool[np.ndarray, "fits items"]:
        """The training items of every fit, one repeat after another."""
        masks = []
        for index in self.indices:
            masks += [(index != i) & (index != j) for i, j in self.left_out]
        return np.stack(masks)

    @property
    def usable(self) -> bool:
        """Whether there are enough folds to nest, and every fit trains on both outcomes."""
        return self.count >= 3 and all(len(np.unique(self.y[rows])) == 2 for rows in self.training)

    def cross_fit(self, logits: Float[np.ndarray, "fits items"], setting: Any) -> "CrossFit":
        """Keep, of one candidate's predictions, only those for items that a fit never saw."""
        return CrossFit(self, self.unseen(logits), (setting,) * self.n_splits)

    def unseen(self, predictions: Float[np.ndarray, "fits items ..."]) -> Float[np.ndarray, "splits items ..."]:
        """Pick, for each split and item, the prediction of the fit that saw neither."""
        return predictions[self._fit_without, np.arange(len(self.y))]

    @cached_property
    def _fit_without(self) -> Int[np.ndarray, "splits items"]:
        """The number of the fit that saw neither a split's test items nor an item's own fold."""
        fit = np.empty((self.count, self.count), int)
        for number, (i, j) in enumerate(self.left_out):
            fit[i, j] = fit[j, i] = number
        by_repeat = [fit[:, index] + len(self.left_out) * n for n, index in enumerate(self.indices)]
        return np.concatenate(by_repeat)


@dataclass(frozen=True, eq=False)
class CrossFit:
    """One forecast's nested predictions, as log-odds."""

    folds: Folds
    logits: Float[np.ndarray, "splits items"]
    """Row k was computed without split k's test labels, and each entry without its own item's fold."""
    settings: tuple[Any, ...]
    """The candidate that each split uses."""

    @property
    def by_repeat(self) -> Float[np.ndarray, "repeats items"]:
        """The prediction for each item in each repeat, from the split in which it was a test item."""
        indices = self.folds.indices
        splits = indices + self.folds.count * np.arange(len(indices))[:, None]
        return self.logits[splits, np.arange(indices.shape[1])].astype(float)

    @property
    def out_of_fold(self) -> Float[np.ndarray, " items"]:
        """The prediction for each item, averaged over the repeats."""
        return self.by_repeat.mean(axis=0)

    @cached_property
    def inner_loss(self) -> Float[np.ndarray, " splits"]:
        """The log loss of each split on its training items, which decides its choices."""
        return log_loss(self.folds.y, self.logits).mean(axis=1, where=~self.folds.held_out)

    @property
    def outer_loss(self) -> float:
        """The log loss on test items."""
        return float(log_loss(self.folds.y, self.by_repeat).mean())

    def named(self, setting: Any) -> "CrossFit":
        """Return the same predictions with one setting for every split, for `select` to report."""
        return replace(self, settings=(setting,) * self.folds.n_splits)

    def calibrated(self) -> "CrossFit":
        """Turn scores into log-odds, by Platt scaling on each split's inner predictions."""
        return replace(stack([self]), settings=self.settings)

    @cached_property
    def variance_inflation(self) -> float:
        """How much more the out-of-fold AUROC varies than if its scores came from independent data.

        Each fold is in the others' training data, which correlates their errors.
        """
        y, scores = self.folds.y, self.out_of_fold
        variance = delong_variance(y, scores)
        if not variance:
            return 1.0
        estimate = float(np.mean(list(self._fold_covariances()))) / variance
        return max(1 + min(estimate, 2.0), least_inflation(y, scores))

    def _fold_covariances(self) -> Iterator[float]:
        """Estimate each repeat's covariance of folds from what each gains by training on another."""
        y, count = self.folds.y, self.folds.count
        for index, logits in zip(self.folds.indices, self.logits.reshape(-1, count, len(y)), strict=True):
            gains = np.zeros((count, count))
            for fold in range(count):
                rows = index == fold
                if 0 < y[rows].sum() < rows.sum():
                    values = _aurocs(y[rows], logits[:, rows])
                    gains[fold] = values[fold] - values
            yield float((gains * gains.T).sum()) / count**2


def _aurocs(y: np.ndarray, scores: Float[np.ndarray, "forecasts items"]) -> np.ndarray:
    from scipy.stats import rankdata

    successes, failures = y.sum(), (~y).sum()
    rank_sums = rankdata(scores, axis=1)[:, y].sum(axis=1)
    return (rank_sums - successes * (successes + 1) / 2) / (successes * failures)


def least_inflation(y: np.ndarray, scores: np.ndarray) -> float:
    """Return the floor of `variance_inflation`: 2 within three standard errors of chance, then less.

    With no signal the variance doubles, and a noisy estimate must not deny that.
    """
    variance = delong_variance(y, scores)
    if not variance:
        return 1.0
    return 1 + 9 / max(9, (auroc(y, scores) - 0.5) ** 2 / variance)


def log_loss(y: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Return the loss of each prediction, in nats."""
    return np.logaddexp(0, np.where(y, -logits, logits).astype(float))


def platt(scores: Float[np.ndarray, "items inputs"], y: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit weights and an intercept that turn a few scores into log-odds, with a light penalty."""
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
    """Combine forecasts, with weights learned for each split from its inner predictions alone."""
    folds, rows = fits[0].folds, []
    inputs = np.stack([fit.logits for fit in fits], axis=-1).astype(float)
    for scores, held_out in zip(inputs, folds.held_out, strict=True):
        weights, intercept = platt(scores[~held_out], folds.y[~held_out])
        rows.append(scores @ weights + intercept)
    return CrossFit(folds, np.stack(rows), (None,) * folds.n_splits)


def select(candidates: Sequence[CrossFit], judged_as: Sequence[CrossFit] | None = None) -> CrossFit:
    """Choose, for each split, the candidate with the lowest log loss on its training items.

    `judged_as` gives each candidate a stand-in whose loss counts, such as its calibrated form.
    """
    choices = np.argmin([candidate.inner_loss for candidate in judged_as or candidates], axis=0)
    logits, settings = [], []
    for split, choice in enumerate(choices):
        logits.append(candidates[choice].logits[split])
        settings.append(candidates[choice].settings[split])
    return CrossFit(candidates[0].folds, np.stack(logits), tuple(settings))


def make_folds(
    y: ArrayLike,
    groups: ArrayLike | None,
    count: int,
    seed: int,
    topics: ArrayLike | None = None,
    repeats: int = 1,
) -> Folds:
    """Deal items into up to `count` folds: fewer when the rarer outcome could not reach them all.

    Uneven groups can leave a fit with one outcome. A further repeat of that kind is left out.
    """
    outcomes = as_outcomes(y)
    codes = np.arange(len(outcomes)) if groups is None else _codes(groups, "group", outcomes)
    if count < 3:
        raise Undefined("Nested folds need folds of 3 or more.")
    if reason := too_few(outcomes, codes, 3):
        raise Undefined(f"No probe can be trained, as there are {reason}. Add items, or change their difficulty.")
    count = min(count, *(len(np.unique(codes[outcomes == value])) for value in (True, False)))
    strata = outcomes.astype(int)
    if topics is not None:
        # A fold with more than its share of a topic's successes is scored by a probe that saw fewer, which
        # pulls the within-topic AUROC below chance.
        cells = 2 * _codes(topics, "topic", outcomes) + strata
        fine = np.where(np.bincount(cells)[cells] >= count, cells + 2, strata)
        strata = np.unique(fine, return_inverse=True)[1]

    first = Folds(outcomes, _assign(strata, codes, count, seed))
    if not first.usable:
        raise Undefined("The groups are too few or too uneven to put both outcomes in every split. Add groups.")
    redealt = []
    for further_seed in np.random.SeedSequence(seed).generate_state(repeats - 1):
        further = Folds(outcomes, _assign(strata, codes, count, int(further_seed)))
        if further.usable and further.count == first.count:
            redealt.append(further.index)
    return Folds(outcomes, first.index, tuple(redealt))


def stratified_folds(
    y: np.ndarray,
    strata: np.ndarray,
    groups: ArrayLike,
    topics: ArrayLike | None,
    config: ProbeConfig,
    seed: int,
    classes: np.ndarray | None = None,
) -> Folds:
    """Deal classes or numbers into folds, as `make_folds` deals outcomes.

    Each fold gets its share of every stratum in every topic. Every fit must train on all `classes`.
    """
    codes = _codes(groups, "group", y)
    count = min(config.folds, codes.max() + 1, np.bincount(strata).max())
    if topics is not None:
        cells = (strata.max() + 1) * _codes(topics, "topic", y) + strata
        fine = np.where(np.bincount(cells)[cells] >= count, cells + strata.max() + 1, strata)
        strata = np.unique(fine, return_inverse=True)[1]
    dealt = []
    for own_seed in (seed, *np.random.SeedSequence(seed).generate_state(config.repeats - 1)):
        folds = Folds(y, _assign(strata, codes, count, int(own_seed)))
        has_all = classes is None or all(set(classes[rows]) == set(classes) for rows in folds.training)
        if count >= 3 and folds.count == count and has_all:
            dealt.append(folds.index)
    if not dealt:
        raise Undefined("The groups are too few or too uneven to put every class in every split. Add groups.")
    return Folds(y, dealt[0], tuple(dealt[1:]))


def _codes(labels: ArrayLike, kind: str, outcomes: np.ndarray) -> np.ndarray:
    names = np.asarray(labels).astype(str)
    if names.shape != outcomes.shape:
        raise Undefined(f"There are {len(outcomes)} outcomes but {names.size} {kind}s. Give one {kind} per item.")
    return np.unique(names, return_inverse=True)[1]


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
    return np.unique(index, return_inverse=True)[1]
