"""Does the probe carry over? Train on one task or topic and score another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from statistics import median
from typing import TYPE_CHECKING

import numpy as np

from foreknow import probes
from foreknow.config import Settings
from foreknow.errors import ForeknowError, Undefined
from foreknow.forecasts.fitting import as_forecast
from foreknow.forecasts.grading import graded_attempts, note_choices
from foreknow.metrics import Estimate, Result, score_forecasts
from foreknow.metrics.comparison import too_few
from foreknow.probes import Sweep
from foreknow.probes.graded import Graded, groups_of
from foreknow.probes.layers import sweep_on
from foreknow.probes.splits import make_folds
from foreknow.progress import progress
from foreknow.records import Forecast, Row
from foreknow.records.fingerprints import same_model
from foreknow.report import Answer, Plot, Section, Table
from foreknow.report.figures import heat_map, panels
from foreknow.runner import Experiment, Study
from foreknow.store import Run
from foreknow.store.residuals import StoredResiduals
from foreknow.tasks.items import link_duplicates

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OTHERS = "all the others"


class Cell(Result):
    trained_on: str
    scored_on: str
    auroc: Estimate
    n: int | None = None
    layer: int | None = None
    reason: str | None = None


class Cosine(Result):
    a: str
    b: str
    cosine: float


class TransferResult(Result):
    between: str
    """`tasks` or `topics`."""
    domains: list[str]
    cells: list[Cell]
    cosines: list[Cosine]
    layer: int
    """Of the cosines."""


@dataclass(frozen=True)
class _Pool:
    """The graded attempts of all the runs, each with its task or topic."""

    x: StoredResiduals
    y: np.ndarray
    domains: np.ndarray
    groups: np.ndarray
    settings: Settings

    @property
    def least(self) -> int:
        return max(3, self.settings.probe.min_class // 2)

    def train(self, rows: np.ndarray) -> Sweep:
        if reason := too_few(self.y[rows], self.groups[rows], self.least):
            raise Undefined(reason)
        folds = make_folds(self.y[rows], self.groups[rows], self.settings.probe.folds, self.settings.seed)
        return sweep_on(self.x.take(rows), folds, self.settings.probe)

    def cell(self, source: str, target: str, training: np.ndarray, sweep: Sweep) -> Cell:
        rows = self.domains == target
        if source == target:
            forecast = as_forecast("probe", "before", sweep.cross_fit)
        else:
            rows &= ~np.isin(self.groups, self.groups[training])
            if not rows.any():
                return _empty(source, target, "every item shares a group with the training items")
            forecast = Forecast("probe", "before", sweep.probe.decision_function(self.x[rows, sweep.best_layer]))
        scored = score_forecasts(
            self.y[rows], [forecast], groups=self.groups[rows], min_class=self.least, seed=self.settings.seed
        )["forecasts"]["probe"]
        kept = ["auroc", "auroc_ci", "n", *["reason"] * (scored["auroc"] is None)]
        return Cell(trained_on=source, scored_on=target, layer=sweep.best_layer, **{key: scored[key] for key in kept})

    def cosines(self, names: Sequence[str], chosen: Row) -> list[Cosine]:
        """At the main sweep's layer, as directions can be compared only within one."""
        x, units = self.x[:, chosen["best_layer"]], {}
        for name in names:
            rows = self.domains == name
            weights = probes.LinearProbe(chosen["C"], chosen["scaling"]).fit(x[rows], self.y[rows]).coef_[0]
            units[name] = weights / (np.linalg.norm(weights) or 1)
        return [Cosine(a=a, b=b, cosine=units[a] @ units[b]) for a, b in product(units, repeat=2)]


class Transfer(Experiment):
    """Between the study's run and some others or, given none, between its topics."""

    name = "transfer"
    Result = TransferResult
    follows = "main"
    place = 2

    def __init__(self, others: Sequence[Run] = ()) -> None:
        self._others = others

    def measure(self, study: Study[Settings]) -> TransferResult:
        note_choices(study, study.run.manifest["style"])
        study.resolved["other_runs"] = [{"folder": run.path.name} | run.manifest["identity"] for run in self._others]
        pool = _pooled([study.run, *self._others], study.settings)
        names = list(dict.fromkeys(pool.domains.tolist()))
        probes = [(name, names, pool.domains == name) for name in names]
        if len(names) > 2:
            probes += [(OTHERS, [name], ~np.isin(pool.groups, pool.groups[pool.domains == name])) for name in names]
        cells, trained = [], []
        with progress("transfer", len(probes), unit="probe") as bar:
            for source, targets, training in probes:
                try:
                    sweep = pool.train(training)
                    cells += [pool.cell(source, target, training, sweep) for target in targets]
                    trained += [source] * (source != OTHERS)
                except Undefined as error:
                    cells += [_empty(source, target, str(error)) for target in targets]
                bar.update()
        chosen = study.run.results()["sweep"]
        cosines = pool.cosines(trained, chosen)
        study.table("transfer", cells)
        study.table("cosines", cosines)
        between = "tasks" if self._others else "topics"
        return TransferResult(between=between, domains=names, cells=cells, cosines=cosines, layer=chosen["best_layer"])

    def section(self, result: TransferResult) -> Section:
        aurocs = {(cell.trained_on, cell.scored_on): cell.auroc for cell in result.cells}
        rows: list[list[object]] = [["scored on", "trained on itself", "trained on all the others"]]
        for name in result.domains:
            others = [other for other in result.domains if other != name]
            rows.append(
                [name, aurocs[name, name], aurocs[others[0], name] if len(others) == 1 else aurocs.get((OTHERS, name))]
            )
        caption = (
            "Left: AUROC, out of fold on the diagonal; blank cells have too few successes or failures. Right: cosines "
            f"between the directions at layer {result.layer}. Directions fitted on few items are noisy, which pulls "
            "cosines towards 0."
        )
        table = Table("AUROC [95%]", rows, "Items that share a group with the training items are never scored.")
        return Section("Transfer", [_answer(result)], [table], [Plot("transfer", caption, partial(_figure, result))])


def _empty(source: str, target: str, reason: str) -> Cell:
    return Cell(trained_on=source, scored_on=target, auroc=Estimate(None), reason=reason)


def _pooled(runs: Sequence[Run], settings: Settings) -> _Pool:
    graded = [graded_attempts(run) for run in runs]
    domains, groups = _tasks(runs, graded) if runs[1:] else _topics(runs[0], graded[0])
    x = StoredResiduals.joined([run.residuals().take(own.rows) for run, own in zip(runs, graded, strict=True)])
    return _Pool(x, np.concatenate([own.y for own in graded]), domains, groups, settings)


def _topics(run: Run, graded: Graded) -> tuple[np.ndarray, np.ndarray]:
    if len(set(graded.topics or ())) < 2:
        raise ForeknowError(f"{run.path} has fewer than two topics. Add a topic column, or give several runs.")
    return np.array(graded.topics), graded.groups


def _tasks(runs: Sequence[Run], graded: Sequence[Graded]) -> tuple[np.ndarray, np.ndarray]:
    """Each attempt's task and group. A question that two runs share has one group."""
    fingerprints = [run.manifest["model"]["fingerprint"] for run in runs]
    if not all(same_model(a, b) for a, b in product(fingerprints, repeat=2)):
        raise ForeknowError("These runs are of different models, and a probe fits only one. Give runs of one model.")
    tasks = [run.manifest["identity"]["task"] for run in runs]
    counts, names, items = Counter(tasks), [], []
    for task, run, own in zip(tasks, runs, graded, strict=True):
        names += [task if counts[task] == 1 else f"{task} ({run.path})"] * len(own.y)
        items += [replace(item, group=f"{task} {item.group}") for item in own.items]
    return np.array(names), groups_of(link_duplicates(items))


def _answer(result: TransferResult) -> Answer:
    question = f"Does it carry over to other {result.between}?"
    scored = [cell for cell in result.cells if cell.auroc.value is not None]
    across = [cell.auroc for cell in scored if cell.trained_on not in (cell.scored_on, OTHERS)]
    if not across:
        return Answer(question, "This run cannot tell.", f"No two {result.between} have enough successes and failures.")
    clear = sum(auroc.sign(0.5) > 0 for auroc in across)
    headline = "Yes." if clear == len(across) else "In part." if clear > 0.1 * len(across) else "Not detectably."
    detail = (
        f"Trained on one and scored on another, the median AUROC is {_median(across):.2f}, and {clear} of "
        f"{len(across)} pairs have an interval above chance."
    )
    if pooled := [cell.auroc for cell in scored if cell.trained_on == OTHERS]:
        detail += f" Trained on all the others, the median is {_median(pooled):.2f}."
    return Answer(question, headline, detail)


def _median(estimates: Sequence[Estimate]) -> float:
    return median(estimate.value for estimate in estimates if estimate.value is not None)


def _figure(result: TransferResult) -> Figure:
    figure, (left, right) = panels(2, width=10, height=4.6)
    heat_map(left, {(cell.trained_on, cell.scored_on): cell.auroc.value for cell in result.cells}, 0.5, 0.5, ".2f")
    left.set(xlabel="scored on", ylabel="trained on", title="AUROC")
    if result.cosines:
        heat_map(right, {(pair.a, pair.b): pair.cosine for pair in result.cosines}, 0, 1, ".2f")
    right.set_title("cosine")
    return figure
