"""Confidence and probes by step, for runs of any length."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from foreknow.errors import Undefined
from foreknow.experiments.agent.result import AgentResult, AtStep, Step
from foreknow.experiments.agent.settings import AgentSettings
from foreknow.experiments.agent.verdicts import Outcomes, judge_steps, keeps_working
from foreknow.forecasts.fitting import probe_forecast, text_forecast
from foreknow.forecasts.scoring import Topic, by_topic
from foreknow.metrics.comparison import compare_forecasts, score_forecasts
from foreknow.probes.graded import folds_or_reason, groups_of
from foreknow.records import Forecast, Row, Timing
from foreknow.runner import Headline, Study
from foreknow.store.residuals import StoredResiduals

Residuals = Callable[[str], StoredResiduals | None]
"""Gives every run's activations at a step, or None where there are none."""
Forecasts = Mapping[str, Forecast]
"""The forecasts at one step, by source."""


def analyse_steps(
    study: Study[AgentSettings], records: Sequence[Row], residuals: Residuals | None, replayed: bool = False
) -> AgentResult:
    """Score stated confidence and the probe at each step of an agent's runs, and judge them.

    Runs without an outcome count towards mean confidence only.

    Args:
        study: The experiment at work.
        records: The stored record of each item's run.
        residuals: Gives the activations at a step. None if the model has none.
        replayed: Whether the runs were made elsewhere and only read by this model.
    """
    runs = _Runs(study, records)
    last = max(len(record["stated"]) - 1 for record in records)
    steps: list[Step] = [*range(last + 1), "after"]
    forecasts = {step: runs.forecasts(step, residuals) for step in steps}
    rows = [runs.at_step(step, forecasts[step], forecasts[min(1, last)]) for step in steps]
    study.table("steps", _steps_table(rows))
    study.table("estimates", runs.estimates_table(forecasts))
    # A replayed run is not judged on the form of its calls, so each of its steps counts.
    calls = [record.get("calls", len(record["stated"]) - 1) for record in records if not record.get("interrupted")]
    manipulation = keeps_working(calls, runs.y)
    findings = judge_steps(runs.outcomes(), forecasts[min(1, last)], forecasts[last], manipulation)
    n_reasoned = sum(bool(record.get("reasoned")) for record in records)
    return AgentResult(
        **findings.says.summary(),
        headline=Headline(n_items=len(records), accuracy=_mean(runs.y), n_reasoned=n_reasoned),
        findings=findings,
        n_interrupted=len(records) - len(calls),
        n_missing_estimates=sum(record.get("missing_estimates", 0) for record in records),
        n_unfinished_thoughts=sum(record.get("unfinished_thoughts", 0) for record in records),
        n_runs=len(records),
        replayed=replayed,
        n_without_outcome=len(records) - len(runs.y),
        n_successes=runs.y.sum(),
        n_shortened=sum(bool(record["omitted"]) for record in records),
        levels=runs.levels(),
        steps=rows,
    )


def stated_at(record: Row, step: Step) -> float | None:
    """Return a run's estimate at a step. A finished run carries its last one forward, and no other gap is filled."""
    if step == "after":
        return record["after"]
    if step < len(record["stated"]):
        return record["stated"][step]
    if record.get("interrupted"):
        return None
    return next((value for value in reversed(record["stated"]) if value is not None), None)


class _Runs:
    """All the runs. `y`, and every forecast, covers those that have an outcome."""

    def __init__(self, study: Study[AgentSettings], records: Sequence[Row]) -> None:
        self._study = study
        self._records = records
        self._graded = np.array([n for n, record in enumerate(records) if record["success"] is not None], dtype=int)
        self._items = [study.items[n] for n in self._graded]
        self.y = np.array([records[n]["success"] for n in self._graded], dtype=bool)
        self._folds = folds_or_reason(self.y, self._items, study.settings)
        settings = study.settings
        self._scoring: Row = {"groups": groups_of(self._items), "min_class": settings.probe.min_class}
        self._scoring["seed"] = settings.seed

    def outcomes(self) -> Outcomes:
        n_steps = np.array([len(self._records[n]["stated"]) - 1 for n in self._graded], dtype=int)
        return Outcomes(self.y, n_steps=n_steps, **self._scoring)

    def forecasts(self, step: Step, residuals: Residuals | None) -> Forecasts:
        if not len(self.y):
            return {}
        timing: Timing = "after" if step == "after" else "during" if step else "before"
        found = [Forecast("verbal", timing, self._stated(step)[self._graded], True, "no percentage")]
        if residuals and (x := residuals(str(step))) is not None:
            probe = probe_forecast(self._study, "probe", x.take(self._graded), self._folds)
            found.append(replace(probe, timing=timing))
        if step == 0 and not isinstance(self._folds, Undefined):
            found.append(text_forecast(self._study, [item.question for item in self._items], self._folds))
        return {forecast.source: forecast for forecast in found}

    def at_step(self, step: Step, forecasts: Forecasts, at_step_1: Forecasts) -> AtStep:
        n_working = 0 if step == "after" else sum(len(record["stated"]) > step for record in self._records)
        fields: Row = {"step": step, "mean_stated": _mean(self._stated(step)), "n_working": n_working}
        if not forecasts:
            return AtStep(**fields, forecasts={})
        scored = score_forecasts(self.y, list(forecasts.values()), reference="verbal", **self._scoring)
        for source, forecast in forecasts.items():
            if source in at_step_1:
                scored["forecasts"][source] |= self._beside_step_1(forecast, at_step_1[source])
        return AtStep(**fields, forecasts=scored["forecasts"], comparisons=scored["comparisons"])

    def levels(self) -> list[Topic]:
        return by_topic([item.topic or None for item in self._items], self.y)

    def estimates_table(self, forecasts: Mapping[Step, Forecasts]) -> list[Row]:
        probed: dict[Step, dict[int, float]] = defaultdict(dict)
        for step, own in forecasts.items():
            if "probe" in own and not isinstance(self._folds, Undefined):
                probed[step] = dict(zip(self._graded.tolist(), own["probe"].scores.tolist(), strict=True))
        table = []
        for n, (item, record) in enumerate(zip(self._study.items, self._records, strict=True)):
            for step in forecasts:
                row = {"id": item.id, "group": item.group, "step": step, "success": record["success"]}
                table.append(row | {"verbal": stated_at(record, step), "probe": probed[step].get(n)})
        return table

    def _stated(self, step: Step) -> np.ndarray:
        return np.array([stated_at(record, step) for record in self._records], dtype=float)

    def _beside_step_1(self, forecast: Forecast, first: Forecast) -> Row:
        test = compare_forecasts(self.y, forecast, first, **self._scoring)
        return {
            "from_step_1": test["difference"],
            "from_step_1_ci": test["difference_ci"],
            "from_step_1_p": test["p"],
            "mean_successes": _mean(forecast.scores[self.y]),
            "mean_failures": _mean(forecast.scores[~self.y]),
        }


def _mean(values: np.ndarray) -> float | None:
    """Return the mean of the values that are not missing."""
    present = values[~np.isnan(values)]
    return float(present.mean()) if len(present) else None


def _steps_table(rows: Sequence[AtStep]) -> list[Row]:
    table = []
    for at in rows:
        table += [{"step": at.step, "forecast": name} | scored for name, scored in at.forecasts.items()]
    return table
