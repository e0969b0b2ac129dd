"""Confidence and probes by step, for runs of any length."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from foreknow.config import Config
from foreknow.errors import Undefined
from foreknow.experiments import study
from foreknow.experiments.comparison import as_forecast
from foreknow.metrics import score_forecasts
from foreknow.probes.text import text_baseline
from foreknow.records import Forecast, Item
from foreknow.store import Run
from foreknow.store.run import Row


def stated_at(record: Row, step: int | str) -> float | None:
    """A run that has ended carries its last estimate forward. Within a run, a missing one stays missing."""
    if isinstance(step, str):
        return record["after"]
    if step < len(record["stated"]):
        return record["stated"][step]
    return next((value for value in reversed(record["stated"]) if value is not None), None)


def report_steps(
    run: Run,
    config: Config,
    items: Sequence[Item],
    records: Sequence[Row],
    residuals: Callable[[str], Any] | None,
    replayed: bool = False,
) -> None:
    """`items` and `records` hold one entry per run. Runs without an outcome count towards mean confidence only."""
    last = max(len(record["stated"]) - 1 for record in records)
    steps: list[int | str] = [*range(last + 1), "after"]
    known = np.array([n for n, record in enumerate(records) if record["success"] is not None], dtype=int)
    y, graded = np.array([records[n]["success"] for n in known], dtype=bool), [items[n] for n in known]
    stated = {step: np.array([stated_at(record, step) for record in records], dtype=float) for step in steps}
    forecasts = {step: [Forecast("verbal", "during", stated[step][known], True, "no percentage")] for step in steps}
    folds = study.folds_or_reason(y, graded, config)
    for step in steps:
        if residuals and len(y) and (x := residuals(str(step))) is not None:
            forecasts[step].append(study.probe_forecast("probe", x.take(known), folds, config))
    if not isinstance(folds, Undefined):
        forecasts[0].append(as_forecast("text", "before", text_baseline([item.question for item in graded], folds)))
    options: Row = {"groups": [item.group for item in graded], "min_class": config.probe.min_class, "seed": config.seed}
    rows = []
    for step in steps:
        given = stated[step][~np.isnan(stated[step])]
        row: Row = {"step": step, "mean_stated": float(given.mean()) if len(given) else None, "forecasts": {}}
        row["n_working"] = 0 if isinstance(step, str) else sum(len(record["stated"]) > step for record in records)
        if len(y):
            timing = {0: "before", "after": "after"}.get(step, "during")
            own = [replace(forecast, timing=timing) for forecast in forecasts[step]]  # type: ignore[arg-type]
            scored = score_forecasts(y, own, reference="verbal", **options)
            row |= {name: scored[name] for name in ("forecasts", "comparisons")}
            for forecast, first in zip(own, forecasts[min(1, last)], strict=False):
                if forecast.source == first.source:
                    row["forecasts"][forecast.source] |= _beside_the_first(y, forecast, first, options)
        rows.append(row)
    section = {
        "n_runs": len(records),
        "replayed": replayed,
        "n_without_outcome": len(records) - len(y),
        "n_successes": int(y.sum()),
        "n_shortened": sum(bool(record["omitted"]) for record in records),
        "levels": [
            {"topic": topic, "n": len(own), "accuracy": float(np.mean(own))}
            for topic in dict.fromkeys(item.topic for item in graded if item.topic)
            for own in [[success for item, success in zip(graded, y, strict=True) if item.topic == topic]]
        ],
        "steps": rows,
    }
    probed = {
        step: dict(zip(known.tolist(), f.scores.tolist(), strict=True))
        for step in steps
        for f in forecasts[step]
        if f.source == "probe" and not isinstance(folds, Undefined)
    }
    tables = {
        "steps": [{"step": r["step"], "forecast": name} | f for r in rows for name, f in r["forecasts"].items()],
        "estimates": [
            {"id": item.id, "group": item.group, "step": step, "success": record["success"]}
            | {"verbal": stated_at(record, step), "probe": probed.get(step, {}).get(n)}
            for n, (item, record) in enumerate(zip(items, records, strict=True))
            for step in steps
        ],
    }
    study.finish(run, section, tables, n_items=len(records), accuracy=float(y.mean()) if len(y) else None)


def _beside_the_first(y: np.ndarray, forecast: Forecast, first: Forecast, options: Row) -> Row:
    test = score_forecasts(y, [forecast, replace(first, source="first")], **options)["comparisons"][0]
    out = {"from_step_1": test["difference"], "from_step_1_ci": test["difference_ci"], "from_step_1_p": test["p"]}
    for name, rows in (("mean_successes", y), ("mean_failures", ~y)):
        values = forecast.scores[rows & ~np.isnan(forecast.scores)]
        out[name] = float(values.mean()) if len(values) else None
    return out
