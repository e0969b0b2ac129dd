"""Several runs' confidence in one table, against their models' capability."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from foreknow.aggregate.capability import NO_FAMILY, read_capabilities
from foreknow.errors import ForeknowError
from foreknow.files import content_key
from foreknow.metrics import Estimate, Result
from foreknow.records import Row
from foreknow.store import Run

_MEASURES = {"overconfidence": "overconfidence", "verbal": "stated AUROC", "probe": "probe AUROC"}
_OWN_RATE = "the success rate in the run, which overconfidence also contains with a minus sign"


class ComparedRun(Result):
    """`verbal`, `probe` and `probe_confidence` are those forecasts' AUROCs."""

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


class Slope(Result):
    """A measure's change per unit of capability, over `n` runs of one family."""

    family: str
    measure: str
    slope: float
    n: int


class Comparison(Result):
    capability: str
    """Where it comes from, in words."""
    items_differ: bool
    runs: list[ComparedRun]
    slopes: list[Slope]


def side_by_side(runs: Sequence[Run], capability: str | Path | None, encoding: str | None = None) -> Comparison:
    """The runs in order of capability, which is their own success rate unless a table of it is given."""
    if not runs:
        raise ForeknowError("compare needs at least one run.")
    rows = [_compared(run) for run in runs]
    if capability:
        levels = read_capabilities(str(capability), [row.model for row in rows], encoding)
        for index, level in enumerate(levels):
            rows[index] = rows[index].model_copy(update={"capability": level.score, "family": level.family})
    rows.sort(key=lambda row: row.capability)
    question_sets = {content_key(sorted(item.question for item in run.items())) for run in runs}
    return Comparison(
        capability=f"from {Path(capability).name}" if capability else _OWN_RATE,
        items_differ=len(question_sets) > 1 or len({row.read_at for row in rows}) > 1,
        runs=rows,
        slopes=_slopes(rows),
    )


def _last_forecasts(results: Row) -> tuple[Row, str]:
    """The part of a run's results that holds the forecasts to compare, and when they were made."""
    experiment = results.get("experiment")
    if experiment == "contracts" and "positions" in results[experiment]:
        return results[experiment]["positions"][-1], "the last contract"
    if experiment == "agent":
        return results[experiment]["steps"][-2], "the last step"
    return results, "in advance"


def _compared(run: Run) -> ComparedRun:
    results = run.results()
    point, read_at = _last_forecasts(results)
    forecasts = point.get("forecasts", {})
    if "verbal" not in forecasts or results.get("accuracy") is None:
        raise ForeknowError(
            f"{run.path} holds no stated confidence with outcomes. Give runs of the main job, or of the presets "
            "confidence, contracts or agent."
        )
    verbal = forecasts["verbal"]
    profit = {"profit": _estimate(point, "profit")} if results.get("experiment") == "contracts" else {}
    return ComparedRun(
        model=results["model"],
        task=results["task"],
        read_at=read_at,
        folder=str(run.path),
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
        **profit,
    )


def _estimate(figures: Row, key: str) -> Estimate:
    """Without the reason for a missing value, which the run itself gives."""
    return Estimate(figures.get(key), figures.get(f"{key}_ci"))


def _slopes(rows: Sequence[ComparedRun]) -> list[Slope]:
    slopes = []
    for family in dict.fromkeys(row.family for row in rows):
        for field, measure in _MEASURES.items():
            known = [row for row in rows if row.family == family and getattr(row, field).value is not None]
            capabilities = [row.capability for row in known]
            if len(set(capabilities)) > 1:
                values = [getattr(row, field).value for row in known]
                slope = np.polyfit(capabilities, values, 1)[0]
                slopes.append(Slope(family=family, measure=measure, slope=slope, n=len(known)))
    return slopes
