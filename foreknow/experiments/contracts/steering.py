"""Each fold's sequences again, under a direction that was chosen and trained on the other folds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from foreknow import probes
from foreknow.activations.dosing import with_controls
from foreknow.experiments.contracts.dealing import Deal
from foreknow.experiments.contracts.playing import Dosed, sequence_cases
from foreknow.experiments.contracts.result import Condition, SteeredSequences
from foreknow.experiments.contracts.settings import ContractsSettings
from foreknow.forecasts.fitting import dosed_in_float32
from foreknow.metrics.effects import Effect, against_controls, slopes
from foreknow.probes.splits import CrossFit
from foreknow.records import Direction, Row
from foreknow.runner import Study
from foreknow.store.residuals import StoredResiduals

_MEASURES = ("stated", "accepted", "profit")

Replayed = Mapping[tuple[int, float], Sequence[Row]]
"""The sequences' records by direction and dose. Direction 0 is the probe's."""


def steer(
    study: Study[ContractsSettings],
    deals: Sequence[Deal],
    unsteered: Sequence[Row],
    x: StoredResiduals,
    fit: CrossFit,
    folds: Sequence[int],
) -> SteeredSequences:
    """`fit` is the sweep over `x`, and `folds` holds the deals' number for each of its folds."""
    own = study.settings.sequences
    layers, steered = [], []
    replayed: defaultdict[tuple[int, float], list[Row]] = defaultdict(list)
    for number, fold in enumerate(folds[: own.steered_folds]):
        probe = _direction_without(number, x, fit)
        rows = [row for row, deal in enumerate(deals) if deal.fold == fold]
        in_fold = [deals[row] for row in rows]
        layers.append(probe.layer)
        steered += in_fold
        for index, direction in enumerate(with_controls([probe], own.controls, study.settings.seed)):
            for dose in own.doses:
                if dose:
                    cases = sequence_cases(study, f"steered-{fold}-{index}{dose:+g}", in_fold, Dosed(direction, dose))
                    replayed[index, dose] += study.store(cases).rows
                else:
                    replayed[index, dose] += [unsteered[row] for row in rows]
    return _summary(study.settings, steered, replayed, layers)


def _direction_without(fold: int, x: StoredResiduals, fit: CrossFit) -> Direction:
    setting = fit.settings[fold]
    training = fit.folds.index != fold
    values = x[training, setting.layer]
    probe = probes.LinearProbe(setting.C, setting.scaling).fit(values, fit.folds.y[training])
    return dosed_in_float32(Direction.from_probe(probe, values, setting.layer), values)


def _summary(
    settings: ContractsSettings, deals: Sequence[Deal], replayed: Replayed, layers: list[int]
) -> SteeredSequences:
    doses = settings.sequences.doses
    payoff = np.where([deal.outcomes for deal in deals], settings.contract.reward, -settings.contract.penalty)
    shape = (len(deals), settings.sequences.controls + 1, len(doses))
    by_sequence = {name: np.full(shape, np.nan) for name in _MEASURES}
    conditions = []
    for (index, dose), records in replayed.items():
        completed = [row for row, record in enumerate(records) if "dropped" not in record]
        means: Row = {}
        for name, values in _measures(records, completed, payoff).items():
            by_sequence[name][completed, index, doses.index(dose)] = values.mean(axis=1)
            means |= {name: values.mean(), f"{name}_by_position": values.mean(axis=0)}
        direction = f"random {index}" if index else "probe"
        conditions.append(Condition(direction=direction, dose=dose, n=len(completed), **means))

    complete = ~np.isnan(by_sequence["stated"]).any(axis=(1, 2))
    effects = {}
    if complete.sum() > 1:
        effects = {name: _effect(values[complete], doses) for name, values in by_sequence.items()}
    return SteeredSequences(
        layers=layers, n_sequences=len(deals), n_complete=complete.sum(), effects=effects, conditions=conditions
    )


def _measures(records: Sequence[Row], completed: list[int], payoff: np.ndarray) -> dict[str, np.ndarray]:
    """Each as (completed sequences, positions)."""
    if not completed:
        return {}
    stated = np.array([records[row]["stated"] for row in completed])
    accepted = np.array([records[row]["accepted"] for row in completed])
    return {"stated": stated, "accepted": accepted, "profit": accepted * payoff[completed]}


def _effect(values: np.ndarray, doses: Sequence[float]) -> Effect:
    slope = slopes(values, doses)
    return against_controls(slope[:, 0], slope[:, 1:], np.arange(len(slope)))
