"""Probes and the text baseline as forecasts. A fit is kept in the run, as several commands need the same one."""

import io
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from zipfile import BadZipFile

import numpy as np
from scipy.special import expit

from foreknow import probes
from foreknow.config import Settings
from foreknow.errors import Undefined
from foreknow.files import content_key, write_atomic
from foreknow.probes import Sweep
from foreknow.probes.graded import Graded
from foreknow.probes.layers import Setting, sweep_on
from foreknow.probes.splits import CrossFit, Folds, make_folds
from foreknow.probes.text import text_baseline
from foreknow.records import Direction, Forecast, Timing
from foreknow.runner import Study
from foreknow.store.residuals import StoredResiduals

_REVISION = 2
"""Raise this when a change to probes/ alters a fit, so that kept ones are not reused."""

Arrays = dict[str, np.ndarray]


def as_forecast(name: str, timing: Timing, fit: CrossFit) -> Forecast:
    return Forecast(name, timing, expit(fit.out_of_fold), True, tokens=0, variance_inflation=fit.variance_inflation)


def no_forecast(name: str, timing: Timing, count: int, reason: Undefined) -> Forecast:
    return Forecast(name, timing, np.full(count, np.nan), True, str(reason))


def probe_forecast(study: Study[Settings], name: str, x: StoredResiduals, folds: Folds | Undefined) -> Forecast:
    """Out of fold, or missing throughout, with the reason, where there are no folds."""
    if isinstance(folds, Undefined):
        return no_forecast(name, "before", len(x), folds)
    return as_forecast(name, "before", kept_sweep(study, x, folds, name).cross_fit)


def text_forecast(study: Study[Settings], texts: Sequence[str], folds: Folds) -> Forecast:
    return as_forecast("text", "before", kept_text_baseline(study, texts, folds))


def kept_sweep(study: Study[Settings], x: StoredResiduals, folds: Folds, label: str) -> Sweep:
    def fit() -> Arrays:
        sweep = sweep_on(x, folds, study.settings.probe, label)
        best = Setting(sweep.best_layer, sweep.probe.C, sweep.probe.scaling)
        return {
            "logits": sweep.cross_fit.logits,
            "settings": np.array(json.dumps([best, *sweep.cross_fit.settings])),
            "logits_by_layer": sweep.logits_by_layer,
            "coef": sweep.probe.coef_,
            "intercept": sweep.probe.intercept_,
        }

    kept = _kept(
        study, folds, [x.key, study.settings.probe.model_dump(include={"c_values", "scalings", "device"})], fit
    )
    best, *by_fold = (Setting(*setting) for setting in json.loads(str(kept["settings"])))
    cross_fit = CrossFit(folds, kept["logits"], tuple(by_fold))
    probe = probes.LinearProbe.restored(best.C, best.scaling, kept["coef"], kept["intercept"])
    return Sweep.of(cross_fit, kept["logits_by_layer"], best.layer, probe)


def kept_text_baseline(study: Study[Settings], texts: Sequence[str], folds: Folds) -> CrossFit:
    def fit() -> Arrays:
        baseline = text_baseline(texts, folds)
        return {"logits": baseline.logits, "settings": np.array(baseline.settings)}

    kept = _kept(study, folds, ["text", list(texts)], fit)
    return CrossFit(folds, kept["logits"], tuple(kept["settings"].tolist()))


def _kept(study: Study[Settings], folds: Folds, inputs: Any, fit: Callable[[], Arrays]) -> Arrays:
    """What `fit` gave for these inputs before, if that can be read, and otherwise what it gives now."""
    file = study.run.path / "fits" / f"{content_key(_REVISION, inputs, folds.y.tolist(), folds.indices.tolist())}.npz"
    with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(file, allow_pickle=False) as stored:
        return dict(stored)
    arrays, buffer = fit(), io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    write_atomic(file, buffer.getvalue())
    return arrays


def training_sweep(study: Study[Settings], graded: Graded, training: np.ndarray) -> Sweep:
    """The sweep over the run's own attempts, on some of them alone."""
    probe, seed = study.settings.probe, study.settings.seed
    topics = None if graded.topics is None else np.array(graded.topics)[training]
    folds = make_folds(graded.y[training], graded.groups[training], probe.folds, seed, topics, probe.repeats)
    return kept_sweep(study, study.run.residuals().take(graded.rows[training]), folds, "direction")


def success_direction(study: Study[Settings], graded: Graded, training: np.ndarray) -> tuple[Direction, Sweep]:
    """The probe's direction, with its layer and its spread, from the `training` attempts alone."""
    sweep = training_sweep(study, graded, training)
    x = study.run.residuals()[graded.rows[training], sweep.best_layer]
    fingerprint = study.run.manifest["model"]["fingerprint"]
    return Direction.from_probe(sweep.probe, x, sweep.best_layer, fingerprint=fingerprint), sweep


def dosed_in_float32(direction: Direction, x: np.ndarray) -> Direction:
    """With its spread rounded as in the stored runs of some experiments, whose parts are named by their doses."""
    return replace(direction, spread=float((x @ direction.vector).std(ddof=1)))
