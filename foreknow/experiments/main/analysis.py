"""The main job's analysis: it fits the probes, and compares them with every other forecast on the same attempts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foreknow.errors import ForeknowError, Undefined
from foreknow.experiments.main.result import MainResult, SweepSummary
from foreknow.experiments.main.rules import judge_forecasts
from foreknow.experiments.main.wording_choice import describe_asking
from foreknow.forecasts.copying import note_copied_examples
from foreknow.forecasts.fitting import as_forecast, kept_sweep, no_forecast, text_forecast
from foreknow.forecasts.grading import basis, collected_attempts
from foreknow.forecasts.scoring import Topic, by_topic, metacognition_of, score
from foreknow.forecasts.settings import ForecastSettings
from foreknow.forecasts.stored import by_item, column, stored_forecasts
from foreknow.metrics import score_forecasts
from foreknow.metrics.sandbagging import sandbagging
from foreknow.metrics.verdicts import too_little_data
from foreknow.probes import Sweep
from foreknow.probes.graded import Graded
from foreknow.probes.saved import SavedProbe
from foreknow.probes.shuffling import beats_shuffles
from foreknow.probes.splits import Folds, least_inflation
from foreknow.records import Forecast, Row, Timing
from foreknow.report.confidence import InAdvance
from foreknow.report.tables import named, without_bins
from foreknow.runner import Study
from foreknow.tasks.reading.choices import with_options

_TIMINGS: dict[str, Timing] = {"before": "before", "confidence": "before", "during": "during", "after": "after"}


def analyse(study: Study[ForecastSettings]) -> MainResult:
    """Fit the probes, score every forecast, and give the verdicts. It needs no model."""
    run, settings = study.run, study.settings
    graded, attempts = collected_attempts(study), run.attempts()
    note_copied_examples(study, attempts, run.manifest["style"])
    untrained = [*stored_forecasts(run, settings, attempts), *_users_forecasts(study, len(attempts))]
    untrained = [replace(forecast, scores=forecast.scores[graded.rows]) for forecast in untrained]
    optional: Row = {}
    no_sweep = None
    try:
        folds = graded.folds(settings)
    except Undefined as error:
        trained, sweep = _untrainable(study, len(graded.y), error), None
        no_sweep = too_little_data(str(error))
    else:
        trained, sweep = _trained(study, graded, folds)

    forecasts = [trained[0], *untrained, *trained[1:]]
    scored = score(graded, forecasts, settings, reference="probe")
    rarer = min(len(set(graded.groups[rows])) for rows in (graded.y, ~graded.y))
    beat_shuffles = sweep.beats_shuffles if sweep else None
    findings = judge_forecasts(scored["forecasts"], scored["comparisons"], rarer, beat_shuffles)
    if settings.experiment == "confidence":
        in_advance = [forecast for forecast in forecasts if forecast.timing == "before"]
        aiming_low = sandbagging(graded.y, in_advance, graded.groups, settings.seed)
        optional["confidence"] = InAdvance.among(scored["forecasts"], len(graded.y), scored["accuracy"], aiming_low)
    if "imported" in run.manifest:
        optional["attempts_by"] = run.manifest["imported"]["model"]
    elif settings.attempt.thinking:
        records = run.attempt_records()
        optional["n_without_thought"] = sum(not records[row].get("thinking") for row in graded.rows)
    result = MainResult(
        model=settings.model,
        task=run.manifest["identity"]["task"],
        n_items=len({item.id for item in graded.items}),
        n_attempts=len(graded.y),
        n_successes=scored["n_successes"],
        accuracy=scored["accuracy"],
        forecasts=scored["forecasts"],
        comparisons=scored["comparisons"],
        sweep=sweep,
        findings=findings,
        stated_confidence=describe_asking(run, settings, attempts),
        basis=basis(run, run.stage("grade")),
        n_cut_off=sum(attempt.cut_off for attempt in graded.attempts),
        ungraded=Counter(str(attempt.reason) for attempt in attempts if attempt.success is None),
        scale_mass=column(by_item(run, "confidence", graded.attempts), "scale_mass").mean(),
        contract_valid=column(by_item(run, "contract", graded.attempts), "valid").mean(),
        topics=_by_topic(graded),
        metacognition=metacognition_of(graded, forecasts, settings),
        **(no_sweep or findings.knows).summary(),
        **optional,
    )
    _add_scores(study, graded, forecasts)
    _add_tables(study, result)
    return result


def _users_forecasts(study: Study[ForecastSettings], count: int) -> list[Forecast]:
    forecasts = [source(study.run) for source in study.job.forecasts]
    if not all(isinstance(forecast, Forecast) and np.shape(forecast.scores) == (count,) for forecast in forecasts):
        raise ForeknowError(f"A forecast source must return a Forecast with {count} scores, one per attempt.")
    return [replace(forecast, scores=np.asarray(forecast.scores, dtype=float)) for forecast in forecasts]


def _probe_name(moment: str) -> str:
    return "probe" if moment == "before" else f"probe_{moment}"


def _untrainable(study: Study[ForecastSettings], count: int, reason: Undefined) -> list[Forecast]:
    moments = study.run.manifest["moments"]
    probes = [no_forecast(_probe_name(moment), _TIMINGS[moment], count, reason) for moment in moments]
    return [*probes, no_forecast("text", "before", count, reason)]


def _trained(study: Study[ForecastSettings], graded: Graded, folds: Folds) -> tuple[list[Forecast], SweepSummary]:
    """Fit the probes and then the text baseline. The probe from before the attempt comes first in the list."""
    run, settings, manifest = study.run, study.settings, study.run.manifest
    sweeps, forecasts = {}, []
    for moment in manifest["moments"]:
        name = _probe_name(moment)
        sweeps[name] = kept_sweep(study, run.residuals(moment).take(graded.rows), folds, name)
        forecasts.append(as_forecast(name, _TIMINGS[moment], sweeps[name].cross_fit))
    forecasts.append(text_forecast(study, [with_options(item) for item in graded.items], folds))

    main, x = sweeps["probe"], run.residuals().take(graded.rows)
    if "imported" not in manifest:
        saved = SavedProbe.of(main, settings, manifest["style"], manifest["model"]["fingerprint"])
        study.files["probe.json"] = saved.to_json()
    summary = SweepSummary(
        best_layer=main.best_layer,
        C=main.probe.C,
        scaling=main.probe.scaling,
        folds=folds.count,
        repeats=len(folds.indices),
        beats_shuffles=beats_shuffles(x, main, graded.groups, settings.probe, settings.seed),
        chosen_by_fold=[setting._asdict() for setting in main.cross_fit.settings],
        auroc_by_layer={name: sweep.auroc_by_layer.tolist() for name, sweep in sweeps.items()},
        layers=list(map(int, main.layers)),
        auroc_by_layer_ci=_intervals_by_layer(main, graded, settings.seed),
    )
    return forecasts, summary


def _intervals_by_layer(sweep: Sweep, graded: Graded, seed: int) -> list[tuple[float, float]]:
    """Return the AUROC's interval at each layer, widened as the probe's is, and more where it is near chance."""
    intervals = []
    for logits in sweep.logits_by_layer:
        inflation = max(sweep.cross_fit.variance_inflation, least_inflation(graded.y, logits))
        forecast = Forecast("layer", "before", logits, variance_inflation=inflation)
        scored = score_forecasts(graded.y, [forecast], groups=graded.groups, seed=seed)
        low, high = scored["forecasts"]["layer"]["auroc_ci"] or (0, 1)
        intervals.append((low, high))
    return intervals


def _by_topic(graded: Graded) -> list[Topic]:
    rows = by_topic(graded.topics, graded.y) if graded.topics else []
    return sorted(rows, key=lambda row: row.topic)


def _add_scores(study: Study[ForecastSettings], graded: Graded, forecasts: Sequence[Forecast]) -> None:
    """Have every forecast for every graded attempt written, as scores.jsonl and as a table with the texts."""
    lines, table = [], []
    for index, (item, attempt) in enumerate(zip(graded.items, graded.attempts, strict=True)):
        scores = {f.source: None if np.isnan(f.scores[index]) else float(f.scores[index]) for f in forecasts}
        lines.append({"item_id": item.id, "sample": attempt.sample, "success": attempt.success, "scores": scores})
        about = {"id": item.id, "sample": attempt.sample, "group": item.group, "topic": item.topic}
        texts = {"question": item.question, "answers": " | ".join(item.answers), "response": attempt.text}
        table.append(about | texts | {"stop": attempt.stop, "success": int(graded.y[index])} | scores)
    study.files["scores.jsonl"] = lines
    study.table("attempts", table)


def _add_tables(study: Study[ForecastSettings], result: MainResult) -> None:
    bins, layers = [], []
    for name, scored in result.forecasts.items():
        bins += [{"forecast": name} | row for row in scored.get("reliability", ())]
    if result.sweep:
        assert result.sweep.layers is not None
        for name, values in result.sweep.auroc_by_layer.items():
            for layer, value in zip(result.sweep.layers, values, strict=True):
                layers.append({"forecast": name, "layer": layer, "auroc": value})
    study.table("forecasts", without_bins(result.forecasts))
    study.table("comparisons", result.comparisons)
    study.table("metacognition", named(result.metacognition))
    study.table("reliability", bins)
    study.table("layers", layers)
    study.table("wordings", result.stated_confidence.trials if result.stated_confidence else ())
    study.table("topics", result.topics)
