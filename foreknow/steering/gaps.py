"""The class gap: how far apart two classes of items lie, once topic and length are allowed for."""

from collections.abc import Sequence

import numpy as np
import scipy
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from foreknow.activations import Model
from foreknow.activations.requests import Query
from foreknow.errors import Undefined
from foreknow.steering.intervals import ErrorTerms

_NEARLY_ZERO = 1e-8
_LEAST_CHECKABLE = 0.8
"""The share of the gap's variance that other groups must be able to reveal."""
_ITEMS_PER_BEND, _MOST_BENDS = 40, 12


class GapRegression:
    """The regression of any measurement on the items' labels, beside their topics and lengths.

    The coefficient of the labels is the class gap: `weights @ measurements`. Every group counts as one unit,
    as its items share a weight of 1. Raises Undefined, with the reason, if the labels give no such coefficient.

    Args:
        y: The label of each item.
        groups: Items that are not independent share a number.
        topics: Each item's topic. Every topic has a mean of its own, so an item alone in its topic adds nothing.
        lengths: One or more measures of each item's length, such as those of `length_terms`.
    """

    def __init__(
        self,
        y: Float[np.ndarray, " items"],
        groups: Int[np.ndarray, " items"],
        topics: ArrayLike,
        lengths: Float[np.ndarray, "items measures"],
    ) -> None:
        _, self._groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        self._root_weights = 1 / np.sqrt(sizes[self._groups])
        in_topic = np.asarray(topics)[:, None] == np.unique(topics)
        if not any(np.ptp(y[members]) for members in in_topic.T):
            where = "no topic holds both labels" if in_topic.shape[1] > 1 else "there is only one label"
            raise Undefined(f"{where} among the items that give the direction")

        nuisances = np.column_stack([in_topic, lengths - lengths.mean(axis=0)])
        nuisance_basis = scipy.linalg.orth(self._root_weights[:, None] * nuisances, rcond=1e-9)
        labels = self._root_weights * y
        adjusted = labels - nuisance_basis @ (nuisance_basis.T @ labels)
        if adjusted @ adjusted < _NEARLY_ZERO * (labels @ labels):
            raise Undefined("the labels go by topic and length alone, so nothing else can be told from them")

        coefficients = adjusted / (adjusted @ adjusted)
        self.weights: Float[np.ndarray, " items"] = coefficients * self._root_weights
        self._basis = np.column_stack([nuisance_basis, adjusted / np.linalg.norm(adjusted)])
        self._corrected = self._corrected_for_leverage(coefficients)
        self._freedom = self._degrees_of_freedom(coefficients)

    def error_terms(self, values: Float[np.ndarray, "items ..."]) -> ErrorTerms:
        """Return what each group contributes to the error of the class gap in these measurements."""
        weighted = self._root_weights[:, None] * values.reshape(len(values), -1)
        residuals = weighted - self._basis @ (self._basis.T @ weighted)
        terms = self._sum_by_group(self._corrected[:, None] * residuals)
        return ErrorTerms(terms.reshape(-1, *values.shape[1:]), self._freedom)

    def _sum_by_group(self, values: np.ndarray) -> np.ndarray:
        sums = np.zeros((self._groups.max() + 1, *values.shape[1:]))
        np.add.at(sums, self._groups, values)
        return sums

    def _corrected_for_leverage(self, coefficients: np.ndarray) -> np.ndarray:
        """Undo the shrinking of each group's residuals by its own pull on the fit (Bell and McCaffrey's CR2)."""
        corrected = coefficients.copy()
        sizes = np.bincount(self._groups)
        by_group = np.argsort(self._groups, kind="stable")
        for size in np.unique(sizes):
            # Groups of one size are corrected together, with a row of `members` for each.
            members = by_group[sizes[self._groups[by_group]] == size].reshape(-1, size)
            axes, singular_values, _ = np.linalg.svd(self._basis[members], full_matrices=False)
            left_over = 1 - singular_values**2
            stretch = np.where(left_over > _NEARLY_ZERO, np.maximum(left_over, _NEARLY_ZERO) ** -0.5, 0)
            along_axes = np.einsum("gma,gm->ga", axes, coefficients[members])
            corrected[members] += np.einsum("gma,ga->gm", axes, (stretch - 1) * along_axes)
        return corrected

    def _degrees_of_freedom(self, coefficients: np.ndarray) -> float:
        """Return Bell and McCaffrey's degrees of freedom, which are few when few groups have the rarer label."""
        own = self._sum_by_group(self._corrected**2)
        fitted = self._sum_by_group(self._corrected[:, None] * self._basis)
        absorbed = np.square(fitted).sum(axis=1)
        trace = (own - absorbed).sum()
        if trace < _LEAST_CHECKABLE * (coefficients @ coefficients):
            raise Undefined("a single group holds one of the labels, so the direction's error is unknown")
        squared_norm = own @ own - 2 * own @ absorbed + np.square(fitted.T @ fitted).sum()
        return float(trace**2 / squared_norm)


def length_terms(model: Model, queries: Sequence[Query], groups: np.ndarray) -> Float[np.ndarray, "items terms"]:
    """Return the questions' lengths, and curved functions of them, as columns to regress out.

    Neither success nor a model's sense of length need be a straight line in it. Whatever a line misses of both would
    pass for an effect of success. So the line may bend, at more places the more items there are to place them.
    """
    lengths = question_lengths(model, queries)
    group_numbers = np.unique(groups, return_inverse=True)[1]
    distinct = np.unique(np.column_stack([group_numbers, lengths]), axis=0)[:, 1:]
    n_bends = min(len(distinct) // _ITEMS_PER_BEND, _MOST_BENDS)
    if n_bends == 0:
        return lengths
    logarithms = np.log1p(lengths)
    terms = [lengths, logarithms]
    for bend in np.quantile(np.log1p(distinct), np.arange(1, n_bends + 1) / (n_bends + 1), axis=0):
        terms.append(np.maximum(logarithms - bend, 0))
    return np.column_stack(terms)


def question_lengths(model: Model, queries: Sequence[Query]) -> Float[np.ndarray, "items 2"]:
    """Return each question's length in tokens and in characters."""
    lengths = []
    for query in queries:
        start, end = query.span("question")
        lengths.append([end - start, len(model.decode(query.tokens[start:end]))])
    return np.array(lengths, dtype=float)
