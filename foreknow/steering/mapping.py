"""The map: the first-order effect of the class gap vector at every layer and span of tokens, with its interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from foreknow.activations.requests import Query, Read, Request, stacked
from foreknow.errors import Undefined
from foreknow.metrics import Estimate
from foreknow.progress import one_bar
from foreknow.records import Direction
from foreknow.steering.decision import Sensitivity
from foreknow.steering.gaps import GapRegression
from foreknow.steering.intervals import ErrorTerms, Intervals, side_by_side, simultaneous_intervals, terms_of_a_mean
from foreknow.steering.result import MapRow, SteeringMap
from foreknow.steering.sample import Pair, Rows, Sample

_PROMPTS_AT_ONCE = 256
"""Activations are reduced as they come, so that memory does not grow with the number of items."""


class Place(NamedTuple):
    """The index of a cell in the map's arrays."""

    read: int
    span: int
    layer: int


@dataclass(frozen=True)
class EffectMap:
    """The map as arrays. Their last three axes are where the direction is read, where it is added, and the layer."""

    read_at: tuple[str, ...]
    sensitivity: Sensitivity
    n_fitted: int
    gap_vectors: Float[np.ndarray, "reads layers width"]
    effects: Intervals
    """The effect on the decision: the mean over labellings, in which a push on a word cancels."""
    swaps: Sequence[Pair]
    token_pushes: Intervals | None
    """The push on a word for each of the `swaps`: half the difference between its two labellings."""
    by_labelling: Intervals | None
    """The effect under each labelling of the `swaps`."""

    def direction(self, place: Place) -> Direction:
        """Return a cell's direction, which is dosed in class gaps."""
        return Direction.from_array(self.gap_vectors[place.read, place.layer], self.sensitivity.layers[place.layer])

    def pushes_at(self, place: Place) -> dict[str, Estimate]:
        """Return a cell's push on one word over the other, for each labelling that has a swap."""
        pushes = {}
        for number, (first, second) in enumerate(self.swaps):
            assert self.token_pushes is not None
            pushes[f"{first.name} over {second.name}"] = self.token_pushes.at((number, *place))
        return pushes

    @property
    def bound(self) -> float:
        """The largest size that any cell's interval reaches."""
        return float(max(self.effects.upper.max(), -self.effects.lower.min()))

    def to_result(self) -> SteeringMap:
        """Return the map in the form in which it is stored."""
        rows = []
        for read, read_at in enumerate(self.read_at):
            for span, positions in enumerate(self.sensitivity.spans):
                effects, lower, upper = (values[read, span] for values in self.effects)
                rows.append(MapRow(read_at=read_at, positions=positions, effects=effects, lower=lower, upper=upper))
        return SteeringMap(
            n_fitted=self.n_fitted,
            n_offers=sum(own.shape[0] * own.shape[1] for own in self.sensitivity.gradients),
            layers=list(self.sensitivity.layers),
            bound=self.bound,
            rows=rows,
        )


class _Contrast(NamedTuple):
    """A weighted sum of the labellings' effects, with its two sources of error."""

    value: Float[np.ndarray, "reads spans layers"]
    from_items: ErrorTerms
    from_offers: ErrorTerms


class _Products:
    """The products of gradients and activations, from which any contrast between labellings follows."""

    def __init__(
        self,
        regression: GapRegression,
        sensitivity: Sensitivity,
        gap_vectors: Float[np.ndarray, "reads layers width"],
        projections: Float[np.ndarray, "items labellings reads spans layers"],
    ) -> None:
        self._regression = regression
        sizes = [len(gradients) for gradients in sensitivity.gradients]
        self._of_items = np.split(projections, np.cumsum(sizes)[:-1], axis=1)
        self._of_offers = []
        for gradients in sensitivity.gradients:
            self._of_offers.append(np.einsum("loskd,rkd->olrsk", gradients, gap_vectors))
        self._offer_groups = sensitivity.groups
        self._every_offer_group = np.unique(np.concatenate(sensitivity.groups))

    def contrast(self, weights_by_pair: dict[int, Sequence[float]]) -> _Contrast:
        """Weigh the labellings within each of some pairs, and take the mean over those pairs' offers."""
        of_offers, of_items, groups = [], [], []
        for pair, weights in weights_by_pair.items():
            of_offers.append(np.tensordot(self._of_offers[pair], weights, (1, 0)))
            of_items.append(np.tensordot(self._of_items[pair], weights, (1, 0)))
            groups.append(self._offer_groups[pair])
        by_offer = np.concatenate(of_offers)
        by_item = np.average(of_items, axis=0, weights=[len(own) for own in groups])
        units = np.searchsorted(self._every_offer_group, np.concatenate(groups))
        from_offers = terms_of_a_mean(by_offer, units, len(self._every_offer_group))
        return _Contrast(by_offer.mean(axis=0), self._regression.error_terms(by_item), from_offers)


def map_effects(
    sample: Sample,
    rows: Rows,
    queries: Sequence[Query],
    read_at: tuple[str, ...],
    regression: GapRegression,
    sensitivity: Sensitivity,
    flips: int,
    seed: int,
) -> EffectMap:
    """Estimate the effect of the class gap vector on the decision, at every cell of the map.

    An effect is the product of the vector with the decision's gradient.

    Args:
        sample: The test's items.
        rows: The items that give the directions.
        queries: Those items' prompts, as tokens.
        read_at: The tokens of the prompts at which directions are read.
        regression: Turns the items' activations into a class gap.
        sensitivity: The decision's gradients.
        flips, seed: As for `simultaneous_intervals`.
    """
    gap_vectors, projections = _read(sample, rows, queries, read_at, regression.weights, sensitivity)
    products = _Products(regression, sensitivity, gap_vectors, projections)

    def intervals(contrasts: Sequence[_Contrast]) -> Intervals:
        values, from_items, from_offers = zip(*contrasts, strict=True)
        sources = [side_by_side(from_items), side_by_side(from_offers)]
        return simultaneous_intervals(np.stack(values), sources, flips, seed)

    evenly: dict[int, Sequence[float]] = {}
    swaps, pushes, alone = [], [], []
    for number, pair in enumerate(sample.pairs):
        evenly[number] = [1 / len(pair)] * len(pair)
        if len(pair) == 2:
            swaps.append(pair)
            pushes.append(products.contrast({number: [0.5, -0.5]}))
            alone += [products.contrast({number: [1, 0]}), products.contrast({number: [0, 1]})]
    effects = Intervals(*(values[0] for values in intervals([products.contrast(evenly)])))
    token_pushes, by_labelling = (intervals(pushes), intervals(alone)) if swaps else (None, None)
    return EffectMap(read_at, sensitivity, len(rows), gap_vectors, effects, swaps, token_pushes, by_labelling)


def _read(
    sample: Sample,
    rows: Rows,
    queries: Sequence[Query],
    read_at: Sequence[str],
    weights: Float[np.ndarray, " items"],
    sensitivity: Sensitivity,
) -> tuple[Float[np.ndarray, "reads layers width"], Float[np.ndarray, "items labellings reads spans layers"]]:
    """Return the class gap vectors, and each item's activations times each labelling's mean gradient."""
    request = Request(sensitivity.layers, tuple(Read(position=position) for position in read_at), logits=False)
    mean_gradients = sensitivity.by_labelling
    gap_vectors = np.zeros((len(read_at), *mean_gradients.shape[2:]))
    projections = np.zeros((len(rows), len(mean_gradients), len(read_at), *mean_gradients.shape[1:3]))
    origin = None
    by_length = np.argsort([len(query.tokens) for query in queries], kind="stable")
    with one_bar("finding directions", len(rows), "prompt") as bar:
        for start in range(0, len(rows), _PROMPTS_AT_ONCE):
            some = by_length[start : start + _PROMPTS_AT_ONCE]
            model = sample.model_for("capture", rows[some])
            by_name = stacked(model.respond([queries[index] for index in some], request))
            x = np.stack([by_name[read.name] for read in request.reads], axis=1)
            # Removing what all the items share keeps a few huge features from swamping the rest in float32.
            origin = x[0].copy() if origin is None else origin
            x -= origin
            gap_vectors += np.tensordot(weights[some].astype(np.float32), x, 1)
            for layer in range(len(sensitivity.layers)):
                products = np.tensordot(x[:, :, layer], mean_gradients[:, :, layer], (2, 2))
                projections[some, ..., layer] = products.transpose(0, 2, 1, 3)
            bar.update(len(some))
    if not np.isfinite(projections).all():
        raise Undefined("some activations or gradients are not finite, so load the model in float32")
    if not gap_vectors.any():
        raise Undefined("the activations do not differ between the labels, so they give no direction")
    return gap_vectors, projections
