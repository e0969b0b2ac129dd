"""Playing each fold's sequences again, steered along a direction from the other folds."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from jaxtyping import Float

from foreknow import probes
from foreknow.experiments.contracts.dealing import LENGTH, Deal
from foreknow.experiments.contracts.playing import Dosed, sequence_stage
from foreknow.experiments.contracts.result import Condition, SteeredSequences
from foreknow.experiments.contracts.settings import ContractsSettings
from foreknow.metrics.effects import slopes
from foreknow.probes.splits import CrossFit
from foreknow.records import Direction, Row
from foreknow.runner import Study
from foreknow.steering.controls import Push, ranked_effect, steer_with_controls
from foreknow.store.residuals import StoredResiduals

MEASURES = ("stated", "accepted", "profit")
"""The verdict rests on `accepted` alone. The other two are described beside it."""


def steer(
    study: Study[ContractsSettings],
    deals: Sequence[Deal],
    unsteered: Sequence[Row],
    x: StoredResiduals,
    fit: CrossFit,
    folds: Sequence[int],
) -> SteeredSequences:
    """Play the sequences of some folds again, under the probe's direction and under random ones.

    Args:
        study: The experiment at work.
        deals: Every sequence.
        unsteered: The record of each, as it was played without steering.
        x: The activations that the probe was trained on.
        fit: The sweep over `x`.
        folds: For each of the sweep's folds, the number by which the deals know it.
    """
    settings, own = study.settings, study.settings.sequences
    layers, by_fold = [], []
    for number, fold in enumerate(folds[: own.steered_folds]):
        probe = _direction_without(number, x, fit)
        rows = [row for row, deal in enumerate(deals) if deal.fold == fold]
        replay = partial(_replay, study, fold, [deals[row] for row in rows], [unsteered[row] for row in rows])
        by_fold.append(steer_with_controls(probe, own.doses, replay, controls=own.controls, seed=settings.seed))
        layers.append(probe.layer)
    return _summary(np.concatenate(by_fold), own.doses, layers)


def _direction_without(fold: int, x: StoredResiduals, fit: CrossFit) -> Direction:
    setting = fit.settings[fold]
    training = fit.folds.index != fold
    values = x[training, setting.layer]
    probe = probes.LinearProbe(setting.C, setting.scaling).fit(values, fit.folds.y[training])
    return Direction.from_probe(probe, values, setting.layer)


def _replay(
    study: Study[ContractsSettings], fold: int, deals: Sequence[Deal], unsteered: Sequence[Row], pushes: list[Push]
) -> Float[np.ndarray, "sequences pushes measures positions"]:
    """Play one fold's sequences under each push. A sequence that was not completed gets NaN."""
    terms = study.settings.contract
    payoffs = np.where([deal.outcomes for deal in deals], terms.reward, -terms.penalty)
    measured = np.full((len(deals), len(pushes), len(MEASURES), LENGTH), np.nan)
    for column, (number, intervention) in enumerate(pushes):
        records, dose = unsteered, float(np.asarray(intervention.dose))
        if dose:
            dosed = Dosed(intervention.direction, dose)
            records = study.store(sequence_stage(study, f"steered-{fold}-{number}{dose:+g}", deals, dosed)).rows
        for row, record in enumerate(records):
            if "dropped" not in record:
                measured[row, column] = [record["stated"], record["accepted"], record["accepted"] * payoffs[row]]
    return measured


def _summary(
    measured: Float[np.ndarray, "sequences directions doses measures positions"],
    doses: Sequence[float],
    layers: list[int],
) -> SteeredSequences:
    completed = ~np.isnan(measured).any(axis=(3, 4))
    conditions = []
    for number, column in np.ndindex(completed.shape[1:]):
        own = measured[completed[:, number, column], number, column]
        means: Row = {}
        if len(own):
            for name, by_position in zip(MEASURES, own.mean(axis=0), strict=True):
                means |= {name: by_position.mean(), f"{name}_by_position": by_position}
        direction = f"random {number}" if number else "probe"
        conditions.append(Condition(direction=direction, dose=doses[column], n=len(own), **means))

    by_sequence = measured[completed.all(axis=(1, 2))].mean(axis=-1)
    effects = {}
    if len(by_sequence) > 1:
        for place, name in enumerate(MEASURES):
            effects[name] = ranked_effect(slopes(by_sequence[..., place], doses))
    return SteeredSequences(
        layers=layers, n_sequences=len(measured), n_complete=len(by_sequence), effects=effects, conditions=conditions
    )
