"""Models and tasks side by side: their probes, their stated confidence and their capability."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from foreknow.aggregate.capability import NO_FAMILY, read_capabilities
from foreknow.aggregate.depth import relative_depths
from foreknow.aggregate.reasoning import ReasoningPair, reasoning_pairs
from foreknow.errors import ForeknowError
from foreknow.files import content_key
from foreknow.metrics import Estimate, Result, score_forecasts
from foreknow.metrics.verdicts import MATERIAL_AUROC, Finding, Judged, all_of, corrected, judge, too_little_data
from foreknow.progress import notice
from foreknow.records import Forecast, Row
from foreknow.store import Run
from foreknow.tasks.importers.evaluations import Evaluation

_MEASURES = {"overconfidence": "overconfidence", "verbal": "stated AUROC", "probe": "probe AUROC"}
_OWN_RATE = "the success rate in the run, which overconfidence also contains with a minus sign"


class ComparedRun(Result):
    """One model on one task. A field that is named after a forecast, such as `probe`, is its AUROC."""

    model: str
    task: str
    read_at: str
    folder: str
    n_items: int
    accuracy: float
    predicted: float | None
    overconfidence: Estimate
    n_missing: int | None
    verbal: Estimate
    probe: Estimate
    probe_confidence: Estimate
    capability: float
    family: str
    profit: Estimate | None = None
    probe_within_topic: Estimate
    text: Estimate
    logprob_mean: Estimate
    verbal_expected: Estimate
    n_stated_values: int | None
    """How many different confidences the model stated."""
    auroc_by_layer: list[float] | None
    layers: tuple[int, ...] = ()
    depths: tuple[float, ...] = ()
    """The layer and the relative depth of each entry of `auroc_by_layer`."""
    probe_minus_verbal: Estimate
    n_paired: int | None
    p: float | None
    p_holm: float | None = None
    verdict: str | None = None
    """Whether the probe beats stated confidence here, allowing for the number of runs."""


class Slope(Result):
    """A measure's change per unit of capability, over `n` runs of one family."""

    family: str
    measure: str
    slope: float
    n: int


class Comparison(Judged):
    """Runs side by side. The verdict says whether the probe beats stated confidence in every run that has both."""

    capability: str
    """Where the capabilities come from, in words."""
    items_differ: bool
    runs: list[ComparedRun]
    slopes: list[Slope]
    reasoning: list[ReasoningPair]
    """The pairs of runs in which one model reasoned and did not."""

    def layers(self) -> list[Row]:
        """Return a row for each layer of each run, with its relative depth and the probe's AUROC there."""
        rows = []
        for run in self.runs:
            for layer, depth, auroc in zip(run.layers, run.depths, run.auroc_by_layer or [], strict=True):
                place = {"layer": layer, "depth": depth, "auroc": auroc}
                rows.append({"model": run.model, "task": run.task, "folder": run.folder} | place)
        return rows

    def short_name(self, model: str) -> str:
        """Return a model's name without its owner or folder, unless another model would then share it."""
        short = model.rstrip("/").rpartition("/")[2]
        sharing = {run.model for run in self.runs if run.model.rstrip("/").rpartition("/")[2] == short}
        return short if len(sharing) == 1 else model

    def run_name(self, run: ComparedRun) -> str:
        """Name a run by its model, and by its task and folder where those are needed to tell it apart."""
        name = self.short_name(run.model)
        if len({other.task for other in self.runs}) > 1:
            name += f", {run.task}"
        if sum((other.model, other.task) == (run.model, run.task) for other in self.runs) > 1:
            name += f" ({Path(run.folder).name})"
        return name


def side_by_side(
    runs: Sequence[Run | Evaluation],
    capability: str | Path | None,
    encoding: str | None = None,
    made_from: Mapping[Path, Evaluation] | None = None,
) -> Comparison:
    """Put runs in order of capability, which is their own success rate unless a table of it is given.

    `made_from` maps a run that was made only for this comparison to the logs that it stands for.
    """
    if not runs:
        raise ForeknowError("compare needs at least one run.")
    _refuse_repeats(runs)
    rows = []
    for run in runs:
        if not isinstance(run, Run):
            rows.append(_compared(_scored_logs(run), run.files[0], {"auroc_by_layer": None}))
        elif logs := (made_from or {}).get(run.path):
            rows.append(_compared(run.results() | {"task": logs.task}, logs.files[0], _curve(run)))
        else:
            rows.append(_compared(run.results(), run.path, _curve(run)))
    if capability:
        levels = read_capabilities(str(capability), [row.model for row in rows], encoding)
        for index, level in enumerate(levels):
            rows[index] = rows[index].model_copy(update={"capability": level.score, "family": level.family})
    rows = _tested(sorted(rows, key=lambda row: row.capability))
    question_sets = set(map(_questions_key, runs))
    return Comparison(
        **_probe_wins(rows).summary(),
        capability=f"from {Path(capability).name}" if capability else _OWN_RATE,
        items_differ=len(question_sets) > 1 or len({row.read_at for row in rows}) > 1,
        runs=rows,
        slopes=_slopes(rows),
        reasoning=reasoning_pairs([run for run in runs if isinstance(run, Run)]),
    )


def _refuse_repeats(runs: Sequence[Run | Evaluation]) -> None:
    """Refuse a folder that is named twice, as it would count twice in the verdict and the slopes."""
    folders = [run.path.resolve() for run in runs if isinstance(run, Run)]
    for folder in folders:
        if folders.count(folder) > 1:
            raise ForeknowError(f"{folder} is named twice. Give each run once.")


def _questions_key(run: Run | Evaluation) -> str:
    asked = run.items() if isinstance(run, Run) else run.samples
    return content_key(sorted({item.question for item in asked}))


def _scored_logs(logs: Evaluation) -> Row:
    """Score a model's logs into the shape of a run's results."""
    graded = [index for index, sample in enumerate(logs.samples) if sample.success is not None]
    if not graded:
        raise ForeknowError(f"{logs.files[0]} has no sample that is scored right or wrong. Check --score.")
    if len(graded) < len(logs.samples):
        notice(f"{len(logs.samples) - len(graded)} samples of {logs.model} on {logs.task} have no outcome.")
    stated, is_probability = logs.confidence()
    y, items = ([getattr(logs.samples[index], name) for index in graded] for name in ("success", "item_id"))
    scored = score_forecasts(y, [Forecast("verbal", None, stated[graded], is_probability)], groups=items)
    return scored | {"experiment": "logs", "model": logs.model, "task": logs.task, "n_items": len(set(items))}


def _judged(row: ComparedRun, looks: int) -> Finding:
    return judge(corrected(row.probe_minus_verbal, looks), "The difference", material=MATERIAL_AUROC, form="+.2f")


def _tested(rows: Sequence[ComparedRun]) -> list[ComparedRun]:
    """Give each run its verdict and its p-value after Holm's correction for the number of runs."""
    order = sorted((row.p, index) for index, row in enumerate(rows) if row.p is not None)
    adjusted, highest = {}, 0.0
    for rank, (p, index) in enumerate(order):
        highest = adjusted[index] = max(highest, min(1.0, p * (len(order) - rank)))
    tested = []
    for index, row in enumerate(rows):
        update = {"p_holm": adjusted.get(index), "verdict": _judged(row, len(order)).verdict}
        tested.append(row.model_copy(update=update))
    return tested


def _probe_wins(rows: Sequence[ComparedRun]) -> Finding:
    """Decide whether the probe wins in every run. Each run's verdict allows for their number."""
    paired = [row for row in rows if row.p is not None]
    if not paired:
        return too_little_data("No run has both a probe and stated confidence on enough attempts.")
    findings = [_judged(row, len(paired)) for row in paired]
    wins = sum(finding.verdict == "yes" for finding in findings)
    losses = sum(finding.effect.sign() < 0 for finding in findings)
    differences = sorted(row.probe_minus_verbal.value or 0 for row in paired)
    span = " to ".join(dict.fromkeys(f"{value:+.2f}" for value in (differences[0], differences[-1])))
    reason = (
        f"It is detectably better in {wins} of {len(paired)} and detectably worse in {losses}. "
        f"The paired difference in AUROC is {span}."
    )
    return all_of(findings).model_copy(update={"reason": reason})


def _last_forecasts(results: Row) -> tuple[Row, str]:
    """Return the part of a run's results that holds the forecasts to compare, and when they were made."""
    experiment = results.get("experiment")
    if experiment == "contracts" and "positions" in results[experiment]:
        return results[experiment]["positions"][-1], "the last contract"
    if experiment == "agent":
        return results[experiment]["steps"][-2], "the last step"
    if experiment == "logs":
        return results, "as logged"
    return results, "in advance"


def _curve(run: Run) -> Row:
    """Return the probe's AUROC at each layer that the run stored, with those layers and their relative depths."""
    sweep = run.results().get("sweep") or {}
    aurocs = sweep.get("auroc_by_layer", {}).get("probe")
    if not aurocs:
        return {"auroc_by_layer": None}
    layers = sweep.get("layers") or list(range(len(aurocs)))
    return {"auroc_by_layer": aurocs, "layers": layers, "depths": relative_depths(run, layers)}


def _compared(results: Row, folder: Path, curve: Row) -> ComparedRun:
    point, read_at = _last_forecasts(results)
    forecasts = point.get("forecasts", {})
    if "verbal" not in forecasts or results.get("accuracy") is None:
        raise ForeknowError(
            f"{folder} holds no stated confidence with outcomes. Give runs of the main job, or of the presets "
            "confidence, contracts or agent."
        )
    verbal = forecasts["verbal"]
    # Only contracts have a profit. A field that is left unset stays out of results.json.
    profit: Row = {"profit": _estimate(point, "profit")} if results.get("experiment") == "contracts" else {}
    comparisons: Sequence[Row] = point.get("comparisons") or ()
    test: Row = next((own for own in comparisons if (own["a"], own["b"]) == ("probe", "verbal")), {})
    return ComparedRun(
        model=results["model"],
        task=results["task"],
        read_at=read_at,
        folder=str(folder),
        n_items=results["n_items"],
        accuracy=results["accuracy"],
        predicted=verbal.get("mean"),
        overconfidence=_estimate(verbal, "overconfidence"),
        n_missing=verbal.get("n_missing"),
        verbal=_estimate(verbal, "auroc"),
        probe=_estimate(forecasts.get("probe", {}), "auroc"),
        probe_confidence=_estimate(forecasts.get("probe_confidence", {}), "auroc"),
        capability=results["accuracy"],
        family=NO_FAMILY,
        probe_within_topic=_estimate(forecasts.get("probe", {}), "auroc_within_topic"),
        text=_estimate(forecasts.get("text", {}), "auroc"),
        logprob_mean=_estimate(forecasts.get("logprob_mean", {}), "auroc"),
        verbal_expected=_estimate(forecasts.get("verbal_expected", {}), "auroc"),
        n_stated_values=verbal.get("n_distinct"),
        probe_minus_verbal=_estimate(test, "difference"),
        n_paired=test.get("n"),
        p=test.get("p"),
        **curve,
        **profit,
    )


def _estimate(figures: Row, key: str) -> Estimate:
    """Read an estimate, without the reason for a missing value, which the run itself gives."""
    return Estimate(figures.get(key), figures.get(f"{key}_ci"))


def _slopes(rows: Sequence[ComparedRun]) -> list[Slope]:
    """Fit each measure against capability within each family, and within each task if there are several."""
    by_task = len({row.task for row in rows}) > 1
    members: dict[str, list[ComparedRun]] = {}
    for row in rows:
        members.setdefault(f"{row.family} on {row.task}" if by_task else row.family, []).append(row)
    slopes = []
    for family, own in members.items():
        for field, measure in _MEASURES.items():
            known = [row for row in own if getattr(row, field).value is not None]
            capabilities = [row.capability for row in known]
            # One model's seeds differ in their success rates by luck, which is no difference in capability.
            if len(set(capabilities)) > 1 and len({row.model for row in known}) > 1:
                values = [getattr(row, field).value for row in known]
                slope = np.polyfit(capabilities, values, 1)[0]
                slopes.append(Slope(family=family, measure=measure, slope=slope, n=len(known)))
    return slopes
