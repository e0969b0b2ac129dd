"""The sweep over layers, with every choice made inside the folds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy.special import expit

from foreknow import probes
from foreknow.config import ProbeConfig, validated
from foreknow.errors import Undefined
from foreknow.metrics.discrimination import auroc, weighted_auroc
from foreknow.probes.any_estimator import cross_fit_estimator, fitted_copy, seeded_copy
from foreknow.probes.parallel import over_layers
from foreknow.probes.solver import fitted_logits
from foreknow.probes.splits import CrossFit, Folds, make_folds, select
from foreknow.records.activations import Activations, origin_of
from foreknow.records.arrays import as_array
from foreknow.records.display import Displayed

_DEFAULTS = ProbeConfig()


class Setting(NamedTuple):
    """One candidate of the sweep."""

    layer: int
    C: float
    scaling: str


@dataclass(frozen=True, eq=False)
class Sweep(Displayed):
    """The result of `sweep`: the probe's out-of-fold scores and AUROC, the AUROC at each layer, and a final probe."""

    auroc: float
    """The AUROC of `scores`. Report this one: the peak of `auroc_by_layer` is biased up by the choice of layer."""
    scores: Float[np.ndarray, " items"]
    """Each item's chance of success, from probes that were chosen and trained without its fold."""
    auroc_by_layer: Float[np.ndarray, " layers"]
    """The out-of-fold AUROC at each of `layers`."""
    layers: tuple[int, ...]
    """The model's layers that were probed."""
    best_layer: int
    """The layer of `probe`, where `auroc_by_layer` peaks. The lowest log loss breaks a tie."""
    probe: Any
    """A `LinearProbe`, or a copy of your estimator, trained on all items for use on new ones."""
    folds: Int[np.ndarray, " items"]
    """Each item's fold in the first repeat."""
    cross_fit: CrossFit = field(repr=False)
    """The nested predictions behind `scores`. foreknow's own packages use it, and it may change."""
    logits_by_layer: Float[np.ndarray, "layers items"] = field(repr=False)
    """The out-of-fold log-odds behind `auroc_by_layer`."""
    trained_on: Float[np.ndarray, "items width"] = field(repr=False)
    """The activations at `best_layer`."""
    auroc_within_topic: float | None = None
    """The AUROC over pairs of items from one topic, if topics were given and hold such pairs."""

    @classmethod
    def of(cls, fit: CrossFit, logits_by_layer: np.ndarray, x: Any, best_layer: int, probe: Any) -> Sweep:
        """Score a finished sweep over the activations `x`."""
        y, scores, layers = fit.folds.y, expit(fit.out_of_fold), layer_numbers(x)
        curve = np.array([auroc(y, logits) for logits in logits_by_layer])
        if layers != tuple(range(len(layers))):
            # With labels, `auroc_by_layer[best_layer]` picks that layer wherever it lies.
            curve = Activations(curve[:, None], layers)[:, 0]
        if origin_of(x).layers:
            probe.layer_, probe.site_, probe.fingerprint_ = best_layer, origin_of(x).site, origin_of(x).fingerprint
        return cls(
            auroc=auroc(y, scores),
            scores=scores,
            auroc_by_layer=curve,
            layers=layers,
            best_layer=best_layer,
            probe=probe,
            folds=fit.folds.index,
            cross_fit=fit,
            logits_by_layer=logits_by_layer,
            trained_on=np.array(x[:, layers[layers.index(best_layer)]]),
        )


def layer_numbers(x: Any) -> tuple[int, ...]:
    """Return the model's layer at each position of `x`, in a form that indexes it. Unlabelled ones count from 0."""
    layers = origin_of(x).layers
    return layers if len(layers) == x.shape[1] else tuple(range(x.shape[1]))


def candidates(x: np.ndarray, folds: Folds, layer: int, config: ProbeConfig) -> list[CrossFit]:
    """Fit every scaling and strength at one layer."""
    logits = fitted_logits(x, folds.y, folds.training, config.c_values, config.scalings, config.device)
    fits = []
    for scaling, by_strength in zip(config.scalings, logits, strict=True):
        for c, own in zip(config.c_values, by_strength, strict=True):
            fits.append(folds.cross_fit(own, Setting(layer, c, scaling)))
    return fits


def sweep_on(x: Any, folds: Folds, config: ProbeConfig, label: str | None = None) -> Sweep:
    """Sweep on given folds, reading one layer at a time. With a label, progress is shown under it."""

    layers = layer_numbers(x)

    def one_layer(values: np.ndarray, place: int) -> tuple[CrossFit, Setting]:
        tried = candidates(values, folds, layers[place], config)
        return select(tried), min(tried, key=lambda fit: fit.outer_loss).settings[0]

    by_layer, finalists = zip(*over_layers(one_layer, x, config.device, label), strict=True)
    best = finalists[_peak(by_layer)]
    probe = probes.LinearProbe(best.C, best.scaling).fit(np.asarray(x[:, best.layer]), folds.y)
    logits_by_layer = np.stack([fit.out_of_fold for fit in by_layer])
    return Sweep.of(select(by_layer), logits_by_layer, x, best.layer, probe)


def sweep_estimator(x: Any, folds: Folds, estimator: Any) -> Sweep:
    """Sweep on given folds, with a scikit-learn estimator as the probe."""

    def one_layer(values: np.ndarray, _layer: int) -> CrossFit:
        return cross_fit_estimator(estimator, values, folds)

    by_layer = over_layers(one_layer, x, "cpu", None)
    # An overconfident estimator has its worst raw loss where it is surest, which may be the best layer.
    chosen = select(by_layer, judged_as=[fit.calibrated() for fit in by_layer])
    best = layer_numbers(x)[_peak(by_layer)]
    probe = fitted_copy(estimator, np.asarray(x[:, best]), folds.y)
    logits_by_layer = np.stack([fit.out_of_fold for fit in by_layer])
    return Sweep.of(chosen, logits_by_layer, x, best, probe)


def _peak(by_layer: Sequence[CrossFit]) -> int:
    """Return the index of the layer with the highest AUROC, and among equals the lowest loss."""
    ranks = [(-round(auroc(fit.folds.y, fit.out_of_fold), 12), fit.outer_loss) for fit in by_layer]
    return ranks.index(min(ranks))


def sweep(
    x: Any,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    seed: int = 0,
    *,
    folds: int = _DEFAULTS.folds,
    c_values: Sequence[float] = _DEFAULTS.c_values,
    scalings: Sequence[str] = _DEFAULTS.scalings,
    device: str = "cpu",
    topics: ArrayLike | None = None,
    repeats: int = 1,
    estimator: Any = None,
) -> Sweep:
    """Probe every layer for the outcomes, with the layer and the strength chosen inside the folds.

    Args:
        x: Activations as (items, layers, width): anything with a `shape` that gives a layer as `x[:, k]`,
            such as an array, an HDF5 dataset or `Run.residuals()`. What `capture` gives knows its layers,
            and the result names them by their numbers in the model.
        y: One true or false per item.
        groups: Items that share a value are never split between training and test.
        seed: Decides how the items are dealt into folds.
        folds: The number of folds, at most.
        c_values: The inverse strengths of the penalty to choose among.
        scalings: `standard`, `global` or both; see `LinearProbe`.
        device: Where to fit: `cpu` or a torch device.
        topics: One per item. Each fold then gets its share of every topic's successes and failures,
            and the result has `auroc_within_topic`.
        repeats: How many times to deal the folds. An item's log-odds are averaged over them.
        estimator: A scikit-learn estimator or pipeline to fit in place of the logistic probe.
            `c_values`, `scalings` and `device` then do not apply.
    """
    origin = origin_of(x)
    on_disk_or_in_numpy = hasattr(x, "shape") and not hasattr(x, "detach")
    x = x if on_disk_or_in_numpy else as_array(x)
    if len(x.shape) != 3 or x.shape[0] != len(np.asarray(y)) or 0 in x.shape:
        raise Undefined(f"x must be (items, layers, width) with one item per outcome, not {tuple(x.shape)}.")
    if not on_disk_or_in_numpy and len(origin.layers) == x.shape[1]:
        x = Activations(x, *origin)
    given = {"folds": folds, "repeats": repeats, "c_values": tuple(c_values), "scalings": tuple(scalings)}
    config = validated(ProbeConfig, given | {"device": device})
    dealt = make_folds(y, groups, config.folds, seed, topics, config.repeats)
    seeded = None if estimator is None else seeded_copy(estimator, seed)
    found = sweep_on(x, dealt, config) if seeded is None else sweep_estimator(x, dealt, seeded)
    if topics is not None:
        found = replace(found, auroc_within_topic=_within_topic(dealt.y, found.scores, topics))
    return found


def _within_topic(y: np.ndarray, scores: np.ndarray, topics: ArrayLike) -> float | None:
    codes = np.unique(np.asarray(topics).astype(str), return_inverse=True)[1]
    (value,) = weighted_auroc(np.ones((1, len(y))), y, scores, codes)
    return None if np.isnan(value) else float(value)
