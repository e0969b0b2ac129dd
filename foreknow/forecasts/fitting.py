"""Probes and the text baseline as forecasts.

Each fit is kept in the run's folder, as several commands need the same one.
"""

import io
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from zipfile import BadZipFile

import numpy as np
from scipy.special import expit

from foreknow import probes
from foreknow.config import ProbeConfig, Settings
from foreknow.errors import Undefined
from foreknow.files import content_key, write_atomic
from foreknow.probes import Sweep
from foreknow.probes.graded import Graded
from foreknow.probes.layers import Setting, layer_numbers, sweep_on
from foreknow.probes.splits import CrossFit, Folds, make_folds
from foreknow.probes.text import text_baseline
from foreknow.records import Direction, Forecast, Timing
from foreknow.runner import Study
from foreknow.store import Run
from foreknow.store.residuals import StoredResiduals

_REVISION = 3
"""Raise this when a change to probes/ alters a fit, so that kept ones are not reused."""

Arrays = dict[str, np.ndarray]


def as_forecast(name: str, timing: Timing, fit: CrossFit) -> Forecast:
    """Turn out-of-fold predictions into a forecast, whose intervals allow for the cross-validation."""
    return Forecast(name, timing, expit(fit.out_of_fold), True, tokens=0, variance_inflation=fit.variance_inflation)


def no_forecast(name: str, timing: Timing, count: int, reason: Undefined) -> Forecast:
    """Return a forecast that is missing throughout, with the reason."""
    return Forecast(name, timing, np.full(count, np.nan), True, str(reason))


def probe_forecast(study: Study[Settings], name: str, x: StoredResiduals, folds: Folds | Undefined) -> Forecast:
    """Forecast success by a probe on the activations `x`, out of fold.

    If `folds` is an `Undefined`, the forecast is missing and gives that error as its reason.
    """
    if isinstance(folds, Undefined):
        return no_forecast(name, "before", len(x), folds)
    return as_forecast(name, "before", kept_sweep(study, x, folds, name).cross_fit)


def text_forecast(study: Study[Settings], texts: Sequence[str], folds: Folds) -> Forecast:
    """Forecast from the texts alone, out of fold."""
    return as_forecast("text", "before", kept_text_baseline(study, texts, folds))


def kept_sweep(
    study: Study[Settings],
    x: StoredResiduals,
    folds: Folds,
    label: str,
    config: ProbeConfig | None = None,
    also_in: Run | None = None,
) -> Sweep:
    """Fit a probe at every layer, or read back the same sweep if it was stored before.

    Args:
        study: The experiment at work, in whose run the sweep is stored.
        x: The activations.
        folds: The labels, and their division into folds.
        label: The text of the progress bar.
        config: The probe's settings. By default the study's.
        also_in: Another run in which to look for the sweep.
    """
    config = config or study.settings.probe

    def fit() -> Arrays:
        sweep = sweep_on(x, folds, config, label)
        best = Setting(sweep.best_layer, sweep.probe.C, sweep.probe.scaling)
        return {
            "logits": sweep.cross_fit.logits,
            "settings": np.array(json.dumps([best, *sweep.cross_fit.settings])),
            "logits_by_layer": sweep.logits_by_layer,
            "coef": sweep.probe.coef_,
            "intercept": sweep.probe.intercept_,
        }

    inputs = [x.key, config.model_dump(include={"c_values", "scalings", "device"})]
    kept = _kept(study, folds, inputs, fit, also_in)
    as_index = {int(layer): layer for layer in layer_numbers(x)}
    best, *by_fold = (Setting(as_index[layer], *rest) for layer, *rest in json.loads(str(kept["settings"])))
    cross_fit = CrossFit(folds, kept["logits"], tuple(by_fold))
    probe = probes.LinearProbe.restored(best.C, best.scaling, kept["coef"], kept["intercept"])
    return Sweep.of(cross_fit, kept["logits_by_layer"], x, best.layer, probe)


def kept_text_baseline(study: Study[Settings], texts: Sequence[str], folds: Folds) -> CrossFit:
    """Fit the text baseline, or read back the same fit."""

    def fit() -> Arrays:
        baseline = text_baseline(texts, folds)
        return {"logits": baseline.logits, "settings": np.array(baseline.settings)}

    kept = _kept(study, folds, ["text", list(texts)], fit)
    return CrossFit(folds, kept["logits"], tuple(kept["settings"].tolist()))


def _kept(
    study: Study[Settings], folds: Folds, inputs: Any, fit: Callable[[], Arrays], also_in: Run | None = None
) -> Arrays:
    """Read back the stored fit for these inputs, or else call `fit` and store its result."""
    name = f"{content_key(_REVISION, inputs, folds.y.tolist(), folds.indices.tolist())}.npz"
    for run in filter(None, (study.run, also_in)):
        with (
            suppress(OSError, ValueError, EOFError, BadZipFile),
            np.load(run.path / "fits" / name, allow_pickle=False) as stored,
        ):
            return dict(stored)
    arrays, buffer = fit(), io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    write_atomic(study.run.path / "fits" / name, buffer.getvalue())
    return arrays


def training_sweep(study: Study[Settings], graded: Graded, training: np.ndarray) -> Sweep:
    """Sweep the layers on the run's own attempts, using only those that the mask `training` picks."""
    probe, seed = study.settings.probe, study.settings.seed
    topics = None if graded.topics is None else np.array(graded.topics)[training]
    folds = make_folds(graded.y[training], graded.groups[training], probe.folds, seed, topics, probe.repeats)
    return kept_sweep(study, study.run.residuals().take(graded.rows[training]), folds, "direction")


def success_direction(study: Study[Settings], graded: Graded, training: np.ndarray) -> tuple[Direction, Sweep]:
    """Find the direction of success, and return it with the sweep that chose its layer.

    Only the attempts that the mask `training` picks are used.
    """
    sweep = training_sweep(study, graded, training)
    x = study.run.residuals()[graded.rows[training], sweep.best_layer]
    fingerprint = study.run.manifest["model"]["fingerprint"]
    return Direction.from_probe(sweep.probe, x, sweep.best_layer, fingerprint=fingerprint), sweep
