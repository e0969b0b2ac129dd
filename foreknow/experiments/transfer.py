"""Does the probe carry over? Train on one task or topic and score another."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from foreknow.config import Config
from foreknow.errors import ForeknowError, Undefined
from foreknow.experiments.comparison import Graded, as_forecast, save
from foreknow.metrics import score_forecasts
from foreknow.metrics.comparison import too_few
from foreknow.probes import LinearProbe
from foreknow.probes.layers import Sweep, sweep_on
from foreknow.probes.splits import make_folds
from foreknow.progress import progress
from foreknow.records import Forecast
from foreknow.store import Run
from foreknow.store.residuals import StoredResiduals
from foreknow.store.run import Row
from foreknow.tasks.items import link_duplicates

OTHERS = "all the others"


@dataclass(frozen=True)
class _Joined:
    """Some rows of several runs' activations, as one array that is read by layer."""

    parts: Sequence[StoredResiduals]
    rows: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return int(self.rows.sum()), *self.parts[0].shape[1:]

    def __getitem__(self, index: tuple[slice, int]) -> np.ndarray:
        return np.concatenate([part[index] for part in self.parts])[self.rows]


def transfer(runs: Sequence[Run], config: Config) -> None:
    """Between the runs, or between the topics of a single run. The section goes into the first."""
    graded = [Graded.of(run) for run in runs]
    domains, groups = _domains(runs, graded)
    y, names = np.concatenate([g.y for g in graded]), list(dict.fromkeys(domains.tolist()))
    parts = [run.residuals().take(g.rows) for run, g in zip(runs, graded, strict=True)]
    least = max(3, config.probe.min_class // 2)

    def train(rows: np.ndarray) -> Sweep:
        if reason := too_few(y[rows], groups[rows], least):
            raise Undefined(reason)
        return sweep_on(
            _Joined(parts, rows), make_folds(y[rows], groups[rows], config.probe.folds, config.seed), config.probe
        )

    def cell(source: str, target: str, training: np.ndarray, sweep: Sweep) -> Row:
        rows = domains == target
        if source == target:
            forecast = as_forecast("probe", "before", sweep._fit)
        else:
            rows &= ~np.isin(groups, groups[training])
            if not rows.any():
                return {"auroc": None, "auroc_ci": None, "reason": "every item shares a group with the training items"}
            forecast = Forecast(
                "probe", "before", sweep.probe.decision_function(_Joined(parts, rows)[:, sweep.best_layer])
            )
        scored = score_forecasts(y[rows], [forecast], groups=groups[rows], min_class=least, seed=config.seed)
        kept = ("auroc", "auroc_ci", "n", "reason" if scored["forecasts"]["probe"]["auroc"] is None else "n")
        return {key: scored["forecasts"]["probe"][key] for key in kept} | {"layer": sweep.best_layer}

    jobs = [(name, names, domains == name) for name in names]
    if len(names) > 2:
        jobs += [(OTHERS, [name], ~np.isin(groups, groups[domains == name])) for name in names]
    cells, trained = [], []
    with progress("transfer", len(jobs), unit="probe") as bar:
        for source, targets, training in jobs:
            try:
                sweep = train(training)
                found = [cell(source, target, training, sweep) for target in targets]
                trained += [source] * (source != OTHERS)
            except Undefined as error:
                found = [{"auroc": None, "auroc_ci": None, "reason": str(error)}] * len(targets)
            cells += [{"trained_on": source, "scored_on": t} | c for t, c in zip(targets, found, strict=True)]
            bar.update()
    results = runs[0].results()
    chosen = results["sweep"]
    # Directions can be compared only within one layer.
    x = _Joined(parts, np.ones(len(y), bool))[:, chosen["best_layer"]]
    weights = {
        n: LinearProbe(chosen["C"], chosen["scaling"]).fit(x[domains == n], y[domains == n]).coef_[0] for n in trained
    }
    units = {name: w / (np.linalg.norm(w) or 1) for name, w in weights.items()}
    cosines = [{"a": a, "b": b, "cosine": float(units[a] @ units[b])} for a in units for b in units]
    section = {"between": "tasks" if runs[1:] else "topics", "domains": names, "cells": cells, "cosines": cosines}
    save(
        runs[0],
        results | {"transfer": section | {"layer": chosen["best_layer"]}},
        {"transfer": cells, "cosines": cosines},
    )


def _domains(runs: Sequence[Run], graded: Sequence[Graded]) -> tuple[np.ndarray, np.ndarray]:
    """Each attempt's task or topic, and its group. A question that two runs share has one group."""
    if len(runs) == 1:
        if len(set(graded[0].topics or ())) < 2:
            raise ForeknowError(f"{runs[0].path} has fewer than two topics. Add a topic column, or give several runs.")
        return np.array(graded[0].topics), graded[0].groups
    if len({run.manifest["model"]["fingerprint"] for run in runs}) > 1:
        raise ForeknowError("These runs are of different models, and a probe fits only one. Give runs of one model.")
    tasks = [run.manifest["identity"]["task"] for run in runs]
    names = [
        task if Counter(tasks)[task] == 1 else f"{task} ({run.path})" for task, run in zip(tasks, runs, strict=True)
    ]
    items = [
        replace(item, group=f"{task} {item.group}") for task, g in zip(tasks, graded, strict=True) for item in g.items
    ]
    return np.repeat(names, [len(g.y) for g in graded]), np.array([item.group for item in link_duplicates(items)])
