"""Abstention: how much the error rate falls if the model answers only where the probe is confident."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import expit

from foreknow.experiments.controls.result import Risk
from foreknow.experiments.controls.settings import ControlsSettings
from foreknow.forecasts.fitting import training_sweep
from foreknow.metrics.abstention import certify
from foreknow.metrics.discrimination import risk_by_coverage
from foreknow.probes.graded import Graded
from foreknow.probes.held_out import hold_out
from foreknow.probes.saved import SavedProbe
from foreknow.records import Row
from foreknow.runner import Study

_COVERAGES = (0.1, 0.2, 0.3, 0.5, 0.75)


def risks(y: np.ndarray, forecasts: Mapping[str, np.ndarray]) -> list[Risk]:
    """Return each forecast's error rate on its most confident attempts, at up to fifty shares of the attempts."""
    counts = np.unique(np.ceil(np.linspace(0.02, 1, 50) * len(y)).astype(int)).tolist()
    rows = []
    for name, scores in forecasts.items():
        risk = risk_by_coverage(y, scores)
        rows += [Risk(forecast=name, coverage=count / len(y), risk=risk[count - 1]) for count in counts]
    return rows


def certified_abstention(study: Study[ControlsSettings], graded: Graded) -> Row:
    """Find a threshold on the probe that keeps the error rate under `controls.max_error`, and return its evidence.

    The probe and the candidate thresholds come from two thirds of the groups. They are certified on one attempt from
    each of the other groups. If a threshold passes, it is saved with the probe as abstention.json.
    """
    settings, manifest = study.settings, study.run.manifest
    training = hold_out(graded, settings, None).training
    sweep = training_sweep(study, graded, training)
    probe = SavedProbe.of(sweep, settings, manifest["style"], manifest["model"]["fingerprint"])
    thresholds = np.quantile(expit(sweep.cross_fit.calibrated().out_of_fold), 1 - np.array(_COVERAGES)).tolist()

    rest = np.random.default_rng(settings.seed).permutation(np.flatnonzero(~training))
    one_per_group = rest[np.unique(graded.groups[rest], return_index=True)[1]]
    chances = probe.chance(study.run.residuals()[graded.rows[one_per_group], sweep.best_layer])
    certificate = certify(graded.y[one_per_group], chances, thresholds, settings.controls.max_error)

    study.files["abstention.json"] = None
    if certificate["chosen"] and "imported" not in manifest:
        study.files["abstention.json"] = replace(probe, threshold=certificate["chosen"]["threshold"]).to_json()
    return certificate
