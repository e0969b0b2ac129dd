"""The sweep over layers, with every choice made inside the folds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy.special import expit

from foreknow import probes
from foreknow.config import ProbeConfig, validated
from foreknow.errors import Undefined
from foreknow.metrics.discrimination import auroc
from foreknow.probes.parallel import over_layers
from foreknow.probes.solver import Features, fit_logistic
from foreknow.probes.splits import CrossFit, Folds, make_folds, select
from foreknow.records.arrays import as_array

_DEFAULTS = ProbeConfig()


class Setting(NamedTuple):
    layer: int
    C: float
    scaling: str


@dataclass(frozen=True, eq=False)
class Sweep:
    auroc: float
    """Of `scores`. Unlike the highest of `auroc_by_layer`, it is not flattered by choosing a layer."""
    scores: Float[np.ndarray, " items"]
    """Each item's chance of success, from a probe that was chosen and trained without its fold."""
    auroc_by_layer: Float[np.ndarray, " layers"]
    best_layer: int
    """The layer of `probe`: the one with the lowest cross-validated log loss."""
    probe: probes.LinearProbe
    """Trained on all items, for use on new ones."""
    folds: Int[np.ndarray, " items"]
    cross_fit: CrossFit = field(repr=False)
    """The nested predictions behind `scores`. foreknow's own packages use it, and it may change."""


def candidates(x: np.ndarray, folds: Folds, layer: int, config: ProbeConfig) -> list[CrossFit]:
    """Every scaling and strength at one layer."""
    features = Features(x, folds.training, config.device)
    return [
        folds.cross_fit(logits, Setting(layer, c, scaling))
        for scaling in config.scalings
        for c, logits in zip(
            config.c_values, fit_logistic(features, folds.y, config.c_values, scaling).logits, strict=True
        )
    ]


def sweep_on(x: Any, folds: Folds, config: ProbeConfig, label: str | None = None) -> Sweep:
    """`x` is read one layer at a time. With a label, progress is shown under it."""

    def one_layer(values: np.ndarray, layer: int) -> tuple[CrossFit, tuple[float, Setting]]:
        tried = candidates(values, folds, layer, config)
        return select(tried), min((fit.outer_loss, fit.settings[0]) for fit in tried)

    by_layer, finalists = zip(*over_layers(one_layer, x, config.device, label), strict=True)
    fit, best = select(by_layer), min(finalists)[1]
    scores = expit(fit.out_of_fold)
    return Sweep(
        auroc(folds.y, scores),
        scores,
        np.array([auroc(folds.y, layer.out_of_fold) for layer in by_layer]),
        best.layer,
        probes.LinearProbe(best.C, best.scaling).fit(np.asarray(x[:, best.layer]), folds.y),
        folds.index,
        fit,
    )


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
) -> Sweep:
    """Probe every layer for the outcomes, with the layer and the strength chosen inside the folds.

    Args:
        x: Activations as (items, layers, width): anything with a `shape` that gives a layer as `x[:, k]`,
            such as an array, an HDF5 dataset or `Run.residuals()`.
        y: One true or false per item.
        groups: Items that share a value are never split between training and test.
        seed: Of the folds.
        folds: How many, at most.
        c_values: The inverse strengths of the penalty to choose among.
        scalings: `standard`, `global` or both; see `LinearProbe`.
        device: Where to fit: `cpu` or a torch device.
    """
    on_disk_or_in_numpy = hasattr(x, "shape") and not hasattr(x, "detach")
    x = x if on_disk_or_in_numpy else as_array(x)
    if len(x.shape) != 3 or x.shape[0] != len(np.asarray(y)) or 0 in x.shape:
        raise Undefined(f"x must be (items, layers, width) with one item per outcome, not {tuple(x.shape)}.")
    settings = {"folds": folds, "c_values": tuple(c_values), "scalings": tuple(scalings), "device": device}
    return sweep_on(x, make_folds(y, groups, folds, seed), validated(ProbeConfig, settings))
