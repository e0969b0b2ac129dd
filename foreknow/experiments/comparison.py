"""Does the model know? The probe sweep, set beside every other forecast on the same attempts."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from foreknow.config import Config
from foreknow.errors import ForeknowError, Undefined
from foreknow.experiments import saved_probe
from foreknow.experiments.forecasts import by_item, column, stored_forecasts
from foreknow.metrics import score_forecasts
from foreknow.metrics.comparison import too_few
from foreknow.metrics.metacognition import metacognition
from foreknow.probes.layers import sweep_on
from foreknow.probes.shuffling import beats_shuffles
from foreknow.probes.splits import CrossFit, Folds, make_folds
from foreknow.probes.text import text_baseline
from foreknow.records import Attempt, Forecast, Item, Timing
from foreknow.store import Run
from foreknow.store.files import content_key, write_csv, write_json, write_jsonl
from foreknow.store.run import FORMAT_VERSION, Row
from foreknow.tasks.choices import right_options, with_options
from foreknow.tasks.graders.choice import chosen_option

Source = Callable[[Run], Forecast]
"""A user's own forecast: one score for each of `run.attempts()`."""


@dataclass(frozen=True)
class Graded:
    """The attempts of a run that have an outcome."""

    rows: np.ndarray
    """Their positions among all attempts."""
    attempts: list[Attempt]
    items: list[Item]
    y: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, run: Run) -> "Graded":
        run._records("grade")
        fix = f"Put that right, or choose another grader: `foreknow probe {run.path} --grader NAME`."
        return cls.among(run.attempts(), {item.id: item for item in run.items()}, fix)

    @classmethod
    def among(cls, everything: Sequence[Attempt], by_id: Mapping[str, Item], fix: str) -> "Graded":
        rows = [index for index, attempt in enumerate(everything) if attempt.success is not None]
        if not rows:
            raise ForeknowError(f"No attempt could be graded: {everything[0].reason}. {fix}")
        attempts = [everything[index] for index in rows]
        items = [by_id[attempt.item_id] for attempt in attempts]
        y, groups = np.array([a.success for a in attempts]), np.array([item.group for item in items])
        return cls(np.array(rows), attempts, items, y, groups)

    @property
    def topics(self) -> list[str] | None:
        return [item.topic or "(none)" for item in self.items] if any(i.topic for i in self.items) else None

    def folds(self, config: Config) -> Folds:
        if reason := too_few(self.y, self.groups, config.probe.min_class):
            raise Undefined(reason)
        return make_folds(self.y, self.groups, config.probe.folds, config.seed, self.topics)


def compare(run: Run, config: Config, sources: Sequence[Source] = ()) -> Row:
    """Write results.json, scores.jsonl and their tables."""
    graded, attempts, manifest = Graded.of(run), run.attempts(), run.manifest
    stored = [*stored_forecasts(run, config, attempts), *(_checked(s(run), len(attempts)) for s in sources)]
    trained, details = _trained_forecasts(run, config, graded)
    forecasts = [trained[0], *(replace(f, scores=f.scores[graded.rows]) for f in stored), *trained[1:]]
    results = score_forecasts(
        graded.y,
        forecasts,
        groups=graded.groups,
        topics=graded.topics,
        reference="probe",
        min_class=config.probe.min_class,
        seed=config.seed,
    )
    stated, offered = by_item(run, "confidence", graded.attempts), by_item(run, "contract", graded.attempts)
    ungraded = Counter(attempt.reason for attempt in attempts if attempt.success is None)
    results |= details | {
        "format_version": FORMAT_VERSION,
        "basis": content_key(manifest["inputs_key"], manifest["stages"]["grade"]),
        "model": config.model,
        "task": manifest["identity"]["task"],
        "n_items": len({attempt.item_id for attempt in graded.attempts}),
        "n_attempts": len(graded.attempts),
        "n_cut_off": sum(attempt.cut_off for attempt in graded.attempts),
        "ungraded": dict(ungraded),
        "scale_mass": float(column(stated, "scale_mass").mean()),
        "contract_valid": float(column(offered, "valid").mean()),
        "topics": _by_topic(graded),
        "metacognition": measures(graded, forecasts, config),
    }
    if config.experiment == "confidence":
        results["confidence"] = in_advance(results)
    if "imported" in manifest:
        results["attempts_by"] = manifest["imported"]["model"]
    earlier = run.results() if (run.path / "results.json").exists() else {}
    if earlier.get("basis") == results["basis"]:
        results |= {name: earlier[name] for name in LATER_SECTIONS if name in earlier}
    _write(run, results, graded, forecasts)
    return results


LATER_SECTIONS = ("steering", "controls", "transfer", "causal", "profit")
"""What other experiments add to results.json. It holds for as long as the attempts and outcomes do."""


def in_advance(results: Row) -> Row:
    """The forecasts that Barkan et al.'s first experiment compares, with the success rate that they predict."""
    wanted = ("verbal", "verbal_expected", "probe", "probe_confidence", "text")
    return {
        "n_attempts": results["n_attempts"],
        "accuracy": results["accuracy"],
        "forecasts": {name: results["forecasts"][name] for name in wanted if name in results["forecasts"]},
    }


def measures(graded: Graded, forecasts: Sequence[Forecast], config: Config) -> Row:
    """meta-I for every forecast, and meta-d' too where every item has two options."""
    second = None
    if all(len(item.choices) == 2 and len(right_options(item)) == 1 for item in graded.items):
        pairs = zip(graded.items, graded.attempts, strict=True)
        second = np.array([np.nan if chosen_option(i, a) is None else min(right_options(i)) for i, a in pairs])
    return {
        f.source: metacognition(
            graded.y, f.scores, second, graded.groups, config.seed, f.variance_inflation, config.probe.min_class
        )
        for f in forecasts
    }


def as_forecast(name: str, timing: Timing, fit: CrossFit) -> Forecast:
    return Forecast(name, timing, expit(fit.out_of_fold), True, tokens=0, variance_inflation=fit.variance_inflation)


def _checked(forecast: Forecast, count: int) -> Forecast:
    if not isinstance(forecast, Forecast) or np.shape(forecast.scores) != (count,):
        raise ForeknowError(f"A forecast source must return a Forecast with {count} scores, one per attempt.")
    return replace(forecast, scores=np.asarray(forecast.scores, dtype=float))


def _trained_forecasts(run: Run, config: Config, graded: Graded) -> tuple[list[Forecast], Row]:
    """The probes, the one from before the attempt first, and the text baseline."""
    names: Row = {"probe" if moment == "before" else f"probe_{moment}": moment for moment in run.manifest["moments"]}
    timings: Row = {name: "before" if moment == "confidence" else moment for name, moment in names.items()}
    try:
        folds = graded.folds(config)
    except Undefined as error:
        nothing = np.full(len(graded.y), np.nan)
        timings["text"] = "before"
        missing = [Forecast(name, timing, nothing, True, str(error)) for name, timing in timings.items()]
        return missing, {"sweep": None, "reason": str(error)}
    sweeps = {
        name: sweep_on(run.residuals(moment).take(graded.rows), folds, config.probe, name)
        for name, moment in names.items()
    }
    forecasts = [as_forecast(name, timings[name], sweep._fit) for name, sweep in sweeps.items()]
    text = text_baseline([with_options(item) for item in graded.items], folds)
    main = sweeps["probe"]
    if "imported" not in run.manifest:
        write_json(run.path / "probe.json", saved_probe.describe(run, config, main))
    details = {
        "best_layer": main.best_layer,
        "C": main.probe.C,
        "scaling": main.probe.scaling,
        "folds": folds.count,
        "beats_shuffles": beats_shuffles(
            run.residuals().take(graded.rows), main, graded.groups, config.probe, config.seed
        ),
        "chosen_by_fold": [setting._asdict() for setting in main._fit.settings],
        "auroc_by_layer": {name: sweep.auroc_by_layer.tolist() for name, sweep in sweeps.items()},
    }
    return [*forecasts, as_forecast("text", "before", text)], {"sweep": details}


def _by_topic(graded: Graded) -> list[Row]:
    topics = np.array(graded.topics or [])
    return [
        {
            "topic": topic,
            "n": int((topics == topic).sum()),
            "accuracy": float(graded.y[topics == topic].mean()),
        }
        for topic in np.unique(topics).tolist()
    ]


def _write(run: Run, results: Row, graded: Graded, forecasts: Sequence[Forecast]) -> None:
    scores: list[Row] = [
        {"item_id": attempt.item_id, "sample": attempt.sample, "success": attempt.success}
        | {"scores": {f.source: None if np.isnan(f.scores[i]) else float(f.scores[i]) for f in forecasts}}
        for i, attempt in enumerate(graded.attempts)
    ]
    write_jsonl(run.path / "scores.jsonl", scores)
    summaries = results["forecasts"].items()
    layers = results["sweep"]["auroc_by_layer"] if results["sweep"] else {}
    tables = {
        "attempts": [
            {
                "id": item.id,
                "sample": a.sample,
                "group": item.group,
                "topic": item.topic,
                "question": item.question,
            }
            | {
                "answers": " | ".join(item.answers),
                "response": a.text,
                "stop": a.stop,
                "success": int(row["success"]),
            }
            | row["scores"]
            for item, a, row in zip(graded.items, graded.attempts, scores, strict=True)
        ],
        "forecasts": [{"forecast": name} | summary for name, summary in summaries],
        "comparisons": results["comparisons"],
        "metacognition": [{"forecast": name} | own for name, own in results["metacognition"].items()],
        "reliability": [{"forecast": name} | b for name, summary in summaries for b in summary.get("reliability", ())],
        "layers": [
            {"forecast": n, "layer": k, "auroc": v} for n, values in layers.items() for k, v in enumerate(values)
        ],
        "topics": results["topics"],
    }
    save(run, results, tables)


def save(run: Run, results: Row, tables: dict[str, list[Row]]) -> None:
    for name, rows in tables.items():
        if rows:
            write_csv(run.path / "tables" / f"{name}.csv", rows)
    write_json(run.path / "results.json", results)
