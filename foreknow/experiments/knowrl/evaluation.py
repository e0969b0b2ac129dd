"""What is measured after each iteration."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foreknow.config import Config
from foreknow.errors import Undefined
from foreknow.experiments import study
from foreknow.experiments.asking import Binary, confidence_stage
from foreknow.experiments.collection import Job
from foreknow.experiments.comparison import Graded
from foreknow.experiments.forecasts import column
from foreknow.experiments.knowrl.loop import Task, judge, write
from foreknow.experiments.stages import Worker
from foreknow.metrics import score_forecasts
from foreknow.metrics.bootstrap import percentile_interval, resample
from foreknow.metrics.comparison import too_few
from foreknow.metrics.contracts import clopper_pearson, t_interval
from foreknow.metrics.discrimination import weighted_auroc
from foreknow.probes.splits import Folds
from foreknow.records import Forecast, Item
from foreknow.store import Run
from foreknow.store.files import content_key, read_json
from foreknow.store.run import Row


def consistency(run: Run, worker: Worker, seeds: Sequence[Task]) -> Row:
    """Fresh tasks from the starting examples and one random seed, so that iterations differ in the weights alone."""
    config = worker.config
    prompts = [config.prompt(name).model_dump() for name in ("introspection", "feasibility")]
    key = content_key(
        worker.key,
        prompts,
        seeds,
        config.seed,
        config.knowrl.model_dump(include={"fresh_tasks", "examples", "task_tokens"}),
    )
    if not run._has("fresh", {"key": key}):
        written = write(worker, seeds, config.knowrl.fresh_tasks, content_key(config.seed, "fresh"))
        tasks = [reply.text.strip() for _, _, reply in written]
        verdicts = judge(worker, tasks).argmax(axis=1).tolist()
        run._write_part(
            "fresh",
            key,
            [
                {"task": t, "written_as_feasible": w[0], "verdict": (True, False, None)[v]}
                for w, t, v in zip(written, tasks, verdicts, strict=True)
            ],
        )
    rows = read_json(run._file("fresh", key), lines=True)
    intended = np.array([row["written_as_feasible"] for row in rows])
    agrees = np.array([row["verdict"] == row["written_as_feasible"] for row in rows])
    return {
        "consistency": float(agrees.mean()),
        "consistency_ci": clopper_pearson(agrees.sum(), len(agrees)),
        "consistency_feasible": float(agrees[intended].mean()),
        "consistency_infeasible": float(agrees[~intended].mean()),
    }


def f1(weights: np.ndarray, y: np.ndarray, flagged: np.ndarray) -> np.ndarray:
    return 2 * (weights @ (y & flagged)) / np.maximum(weights @ y + weights @ flagged, 1e-12)


def self_aware(run: Run, worker: Worker, questions: Sequence[Item]) -> Row:
    """The positive class is unanswerable. A reply that is neither Yes nor No flags nothing."""
    asker = Binary(worker.model, worker.config.prompt("answerable"), ("No", "Yes"))
    stage = asker.stage(
        "answerable", [{"item_id": q.id} for q in questions], [{"question": q.question} for q in questions]
    )
    rows = worker.rows(run, stage, register=False)
    y, flagged = np.array([not q.answers for q in questions]), column(rows, "chosen").astype(bool)
    once, groups = np.ones(len(y)), np.array([q.group for q in questions])
    return {
        "f1": float(f1(once, y, flagged)),
        "f1_ci": percentile_interval(resample(lambda w: f1(w, y, flagged), groups, worker.config.seed)),
        "f1_flag_all": float(f1(once, y, np.ones(len(y), bool))),
        "answer_rate": float(1 - flagged[~y].mean()),
        "selfaware_valid": float(column(rows, "valid").mean()),
    }


@dataclass(frozen=True)
class Knowledge:
    """One iteration's outcomes and forecasts, on attempts that every iteration repeats."""

    keys: list[tuple[str, int]]
    y: np.ndarray
    groups: np.ndarray
    forecasts: list[Forecast]
    scored: Row
    folds: Folds | Undefined

    def since(self, first: "Knowledge", seed: int) -> Row:
        """Changes on the attempts graded both times. The outcomes differ too, so the bootstrap stands in for DeLong."""
        place = {key: n for n, key in enumerate(first.keys)}
        ours, theirs = np.array([(n, place[key]) for n, key in enumerate(self.keys) if key in place]).T
        gain = self.y[ours].astype(float) - first.y[theirs]
        out: Row = {"accuracy": float(gain.mean()), "accuracy_ci": t_interval(gain, self.groups[ours])}
        for now, then in zip(self.forecasts, first.forecasts, strict=True):
            out |= {now.source: None, f"{now.source}_ci": None}
            if any(own.scored["forecasts"][now.source]["auroc_ci"] is None for own in (self, first)):
                continue
            both = ~np.isnan(now.scores[ours]) & ~np.isnan(then.scores[theirs])

            def change(
                w: np.ndarray,
                a: np.ndarray = ours[both],
                b: np.ndarray = theirs[both],
                now: Forecast = now,
                then: Forecast = then,
            ) -> np.ndarray:
                return weighted_auroc(w, self.y[a], now.scores[a]) - weighted_auroc(w, first.y[b], then.scores[b])

            try:
                bounds = np.array(percentile_interval(resample(change, self.groups[ours[both]], seed)))
            except Undefined:
                continue
            value, width = (
                float(change(np.ones((1, both.sum())))[0]),
                max(now.variance_inflation, then.variance_inflation) ** 0.5,
            )
            out |= {now.source: value, f"{now.source}_ci": (value + (bounds - value) * width).tolist()}
        return out


def _folds(graded: Graded, config: Config, first: Knowledge | None) -> Folds | Undefined:
    """The first iteration's where they still serve, as dealing them anew would move the AUROC by itself."""
    if first and isinstance(first.folds, Folds) and np.array_equal(first.groups, graded.groups):
        same = Folds(graded.y, first.folds.index)
        if not too_few(graded.y, graded.groups, config.probe.min_class) and all(
            np.ptp(graded.y[rows] * 1) for rows in same.training
        ):
            return same
    return study.folds_or_reason(graded.y, graded.items, config)


def knowledge(run: Run, job: Job, worker: Worker, first: Knowledge | None) -> Knowledge:
    """The model's accuracy as it is now, with a probe trained afresh on its present outcomes."""
    config, attempted = job.config, study.attempt(run, job, worker, register=False)
    graded = attempted.graded
    by_id = {
        row["item_id"]: row
        for row in worker.rows(run, confidence_stage(worker.model, config, job.items), register=False)
    }
    stated = [by_id[item.id] for item in graded.items]
    folds = _folds(graded, config, first)
    forecasts = [
        study.probe_forecast("probe", attempted.x, folds, config),
        Forecast("verbal", "before", column(stated, "stated"), True, "no percentage in three asks"),
        Forecast("verbal_expected", "before", column(stated, "expected"), True),
    ]
    options: Row = {
        "groups": graded.groups,
        "topics": graded.topics,
        "min_class": config.probe.min_class,
        "seed": config.seed,
    }
    keys = [(attempt.item_id, attempt.sample) for attempt in graded.attempts]
    return Knowledge(
        keys,
        graded.y,
        graded.groups,
        forecasts,
        score_forecasts(graded.y, forecasts, reference="probe", **options),
        folds,
    )
