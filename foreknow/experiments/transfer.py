"""Does the probe carry over? Train on one task or topic and score another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from statistics import median
from typing import TYPE_CHECKING, Literal

import numpy as np

from foreknow import probes
from foreknow.config import Settings, validated
from foreknow.errors import ForeknowError, Undefined
from foreknow.forecasts.fitting import as_forecast, kept_sweep
from foreknow.forecasts.grading import graded_attempts, note_choices
from foreknow.metrics import Estimate, Result, score_forecasts
from foreknow.metrics.comparison import too_few
from foreknow.metrics.verdicts import MATERIAL_AUROC, Finding, Verdict, all_of, corrected, judge, too_little_data
from foreknow.probes import Sweep
from foreknow.probes.graded import Graded, folds_or_reason, groups_of
from foreknow.probes.layers import sweep_on
from foreknow.probes.splits import make_folds
from foreknow.progress import progress
from foreknow.records import Forecast, Row
from foreknow.records.activations import Layer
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
MAX_TOPICS = 60


class Pair(Result):
    """How a probe that was trained on one task or topic scores on another, or on its own."""

    trained_on: str
    scored_on: str
    auroc: Estimate
    n: int | None = None
    standard_error: float | None = None
    """At least what it would be for a probe that guesses, since a few items can flatter their own."""
    layer: int | None = None
    reason: str | None = None


class Cosine(Result):
    """How alike the directions of two tasks or topics are."""

    a: str
    b: str
    cosine: float


class TransferResult(Result):
    """The result of `transfer`: whether a probe carries over to other tasks or topics."""

    verdict: Literal["in part"] | Verdict
    reason: str
    ruled_out: float | None
    """In no pair does the AUROC lie above this."""
    between: str
    """`tasks` or `topics`."""
    domains: list[str]
    cells: list[Pair]
    cosines: list[Cosine]
    layer: int
    """The layer at which the cosines are taken."""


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
        """Sweep on some rows. A probe of several domains is never scored out of fold, so it needs no repeats."""
        if reason := too_few(self.y[rows], self.groups[rows], self.least):
            raise Undefined(reason)
        probe, seed = self.settings.probe, self.settings.seed
        repeats = probe.repeats if len(set(self.domains[rows])) == 1 else 1
        folds = make_folds(self.y[rows], self.groups[rows], probe.folds, seed, self.domains[rows], repeats)
        return sweep_on(self.x.take(rows), folds, probe)

    def pair(self, source: str, target: str, training: np.ndarray, sweep: Sweep, seed: int) -> Pair:
        rows = self.domains == target
        if source == target:
            forecast = as_forecast("probe", "before", sweep.cross_fit)
        else:
            rows &= ~np.isin(self.groups, self.groups[training])
            if not rows.any():
                return _empty(source, target, "every item shares a group with the training items")
            forecast = Forecast("probe", "before", sweep.probe.decision_function(self.x[rows, sweep.best_layer]))
        figures = scored_pair(self.y[rows], forecast, self.groups[rows], self.least, seed)
        return Pair(trained_on=source, scored_on=target, layer=int(sweep.best_layer), **figures)

    def cosines(self, names: Sequence[str], chosen: Row) -> list[Cosine]:
        """Compare directions at the main sweep's layer, as directions can be compared only within one."""
        x, units = self.x[:, Layer(chosen["best_layer"])], {}
        for name in names:
            rows = self.domains == name
            weights = probes.LinearProbe(chosen["C"], chosen["scaling"]).fit(x[rows], self.y[rows]).coef_[0]
            units[name] = weights / (np.linalg.norm(weights) or 1)
        return [Cosine(a=a, b=b, cosine=units[a] @ units[b]) for a, b in product(units, repeat=2)]


class Transfer(Experiment):
    """Test transfer between the study's run and some others or, given none, between its topics."""

    name = "transfer"
    Result = TransferResult
    follows = "main"
    place = 2

    def __init__(self, others: Sequence[Run] = ()) -> None:
        self._others = others

    def measure(self, study: Study[Settings]) -> TransferResult:
        """Train a probe on each task or topic, and score it on every other."""
        note_choices(study, study.run.manifest["style"])
        study.resolved["other_runs"] = [{"folder": run.path.name} | run.manifest["identity"] for run in self._others]
        runs = [study.run, *self._others]
        pool = _pooled(runs, study.settings)
        names = list(dict.fromkeys(pool.domains.tolist()))
        run_of = dict(zip(names, runs, strict=True)) if self._others else {}
        probes = [(name, names, pool.domains == name) for name in names]
        if len(names) > 2:
            probes += [(OTHERS, [name], ~np.isin(pool.groups, pool.groups[pool.domains == name])) for name in names]
        cells, trained = [], []
        with progress("transfer", len(probes), unit="probe") as bar:
            for source, targets, training in probes:
                try:
                    sweep, seed = _probe_of(study, run_of.get(source), pool, training)
                    cells += [pool.pair(source, target, training, sweep, seed) for target in targets]
                    if source != OTHERS:
                        trained.append(source)
                except Undefined as error:
                    cells += [_empty(source, target, str(error)) for target in targets]
                bar.update()
        chosen = study.run.results()["sweep"]
        cosines = pool.cosines(trained, chosen)
        study.table("transfer", cells)
        study.table("cosines", cosines)
        some, every = carries_over(cells)
        only_some = some.verdict == "yes" and every.verdict != "yes"
        return TransferResult(
            verdict="in part" if only_some else some.verdict,
            reason=some.reason,
            ruled_out=some.ruled_out,
            between="tasks" if self._others else "topics",
            domains=names,
            cells=cells,
            cosines=cosines,
            layer=chosen["best_layer"],
        )

    def section(self, result: TransferResult) -> Section:
        """Build the section on transfer."""
        aurocs = {(cell.trained_on, cell.scored_on): cell.auroc for cell in result.cells}
        rows: list[list[object]] = [["scored on", "trained on itself", "trained on all the others"]]
        for name in result.domains:
            others = [other for other in result.domains if other != name]
            on_the_others = aurocs[others[0], name] if len(others) == 1 else aurocs.get((OTHERS, name))
            rows.append([name, aurocs[name, name], on_the_others])
        caption = (
            "Left: AUROC, out of fold on the diagonal; blank cells have too few successes or failures. Right: cosines "
            f"between the directions at layer {result.layer}. Directions fitted on few items are noisy, which pulls "
            "cosines towards 0."
        )
        table = Table("AUROC [95%]", rows, "Items that share a group with the training items are never scored.")
        return Section("Transfer", [_answer(result)], [table], [Plot("transfer", caption, partial(_figure, result))])


def _probe_of(study: Study[Settings], run: Run | None, pool: _Pool, training: np.ndarray) -> tuple[Sweep, int]:
    """Return a source's probe and the seed of its intervals. A whole run has the probe of its own report."""
    if run is not None:
        config = run.manifest["config"]
        own = validated(Settings, {"seed": config["seed"], "probe": config["probe"] | {"device": "cpu"}})
        settings = study.settings if run is study.run else own
        graded = graded_attempts(run)
        folds = folds_or_reason(graded.y, graded.items, settings)
        if not isinstance(folds, Undefined):
            x = run.residuals().take(graded.rows)
            return kept_sweep(study, x, folds, "probe", settings.probe, also_in=run), settings.seed
    return pool.train(training), study.settings.seed


def scored_pair(y: np.ndarray, forecast: Forecast, groups: np.ndarray, least: int, seed: int) -> Row:
    """Score one probe on one task or topic, as the figures of a `Pair`."""
    scored = score_forecasts(y, [forecast], groups=groups, min_class=least, seed=seed)["forecasts"][forecast.source]
    figures = {key: scored[key] for key in ("auroc", "auroc_ci", "n")}
    if scored["auroc_ci"] is None:
        return figures | {"reason": scored["reason"]}
    successes, failures = (len(np.unique(groups[rows])) for rows in (y, ~y))
    when_guessing = (successes + failures + 1) / (12 * successes * failures)
    return figures | {"standard_error": max(scored["auroc_variance"], when_guessing) ** 0.5}


def carries_over(pairs: Sequence[Pair]) -> tuple[Finding, Finding]:
    """Judge whether the probe carries over in some pair, allowing for their number, and in every pair."""
    across = {}
    for pair in pairs:
        if pair.trained_on not in (pair.scored_on, OTHERS) and pair.auroc.value is not None and pair.standard_error:
            margin = 1.96 * pair.standard_error
            interval = (pair.auroc.value - margin, pair.auroc.value + margin)
            across[f"{pair.trained_on} to {pair.scored_on}"] = Estimate(pair.auroc.value, interval)
    if not across:
        unknown = too_little_data("No two tasks or topics have enough successes and failures.")
        return unknown, unknown

    def judged(name: str, looks: int) -> Finding:
        allowance = f", allowing for {looks} pairs," if looks > 1 else ""
        auroc = corrected(across[name], looks).as_share()
        return judge(auroc, f"The AUROC from {name}{allowance}", material=MATERIAL_AUROC, level=0.5)

    def promise(finding: Finding) -> tuple[bool, float]:
        return finding.verdict == "yes", finding.ruled_out or finding.effect.value or 0

    every = all_of([judged(name, 1) for name in across])
    if every.verdict == "yes":
        every = every.model_copy(update={"reason": f"All {len(across)} pairs lie above chance."})
        return every, every
    strict = [judged(name, len(across)) for name in across]
    best = max(strict, key=promise)
    clear = sum(finding.verdict == "yes" for finding in strict)
    reason = f"{clear} of {len(across)} pairs lie clearly above chance. {best.reason}"
    return best.model_copy(update={"reason": reason}), every


def _empty(source: str, target: str, reason: str) -> Pair:
    return Pair(trained_on=source, scored_on=target, auroc=Estimate(None), reason=reason)


def _pooled(runs: Sequence[Run], settings: Settings) -> _Pool:
    graded = [graded_attempts(run) for run in runs]
    domains, groups = _tasks(runs, graded) if runs[1:] else _topics(runs[0], graded[0])
    x = StoredResiduals.joined([run.residuals().take(own.rows) for run, own in zip(runs, graded, strict=True)])
    return _Pool(x, np.concatenate([own.y for own in graded]), domains, groups, settings)


def _topics(run: Run, graded: Graded) -> tuple[np.ndarray, np.ndarray]:
    if len(set(graded.topics or ())) < 2:
        raise ForeknowError(f"{run.path} has fewer than two topics. Add a topic column, or give several runs.")
    if (count := len(set(graded.topics or ()))) > MAX_TOPICS:
        raise ForeknowError(
            f"{run.path} has {count:,} topics. Every pair is scored, so transfer takes up to {MAX_TOPICS}. "
            "Merge them into broader topics, or give several runs."
        )
    return np.array(graded.topics), graded.groups


def _tasks(runs: Sequence[Run], graded: Sequence[Graded]) -> tuple[np.ndarray, np.ndarray]:
    """Return each attempt's task and group. A question that two runs share has one group."""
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
    detail = result.reason
    if across:
        detail = f"Trained on one and scored on another, the median AUROC is {_median(across):.2f}. {detail}"
    if pooled := [cell.auroc for cell in scored if cell.trained_on == OTHERS]:
        detail += f" Trained on all the others, the median is {_median(pooled):.2f}."
    return Answer(question, f"{result.verdict.capitalize()}.", detail)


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
