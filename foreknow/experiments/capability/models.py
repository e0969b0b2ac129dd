"""Several runs' confidence in one table, against their models' capability."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from foreknow.errors import ForeknowError
from foreknow.progress import notice
from foreknow.store import Run
from foreknow.store.files import content_key
from foreknow.store.run import FORMAT_VERSION, Row
from foreknow.tasks.columns import column_numbers, column_texts
from foreknow.tasks.files import read_table


def _row(run: Run) -> Row:
    results = run.results()
    experiment, point, where = results.get("experiment", "confidence"), results, "in advance"
    if experiment == "contracts" and "positions" in results[experiment]:
        point, where = results[experiment]["positions"][-1], "the last contract"
    elif experiment == "agent":
        point, where = results[experiment]["steps"][-2], "the last step"
    if "verbal" not in point.get("forecasts", {}) or results.get("accuracy") is None:
        raise ForeknowError(
            f"{run.path} holds no stated confidence with outcomes. Give runs of the main job, or of the presets "
            "confidence, contracts or agent."
        )
    verbal = point["forecasts"]["verbal"]
    row = {"model": results["model"], "task": results["task"], "read_at": where, "folder": str(run.path)}
    row |= {"n_items": results["n_items"], "accuracy": results["accuracy"], "predicted": verbal.get("mean")}
    row |= {key: verbal.get(key) for key in ("overconfidence", "overconfidence_ci", "n_missing")}
    for name in ("verbal", "probe", "probe_confidence"):
        forecast = point["forecasts"].get(name, {})
        row |= {name: forecast.get("auroc"), f"{name}_ci": forecast.get("auroc_ci")}
    return row | ({key: point[key] for key in ("profit", "profit_ci")} if experiment == "contracts" else {})


def _capabilities(source: str, models: Sequence[str]) -> list[Row]:
    """The mean of each model's numeric columns. A model may be named without its owner."""
    table = read_table(source, ["model", "family", "capability"])
    named, family = table.require("model"), table.find("family")
    wanted = [c] if (c := table.find("capability")) else [c for c in table.columns if c not in (named, family)]
    read = {column: column_numbers(table, column) for column in wanted}
    for column in (column for column, values in read.items() if values is None):
        if any(re.fullmatch(r"[\d.,%]+", text) for text in column_texts(table, column)):
            raise ForeknowError(f"{column!r} in {source} mixes numbers and text. Correct it, or remove the column.")
    if len(columns := {column: values for column, values in read.items() if values is not None}) > 1:
        notice(f"Capability is the mean of {', '.join(columns)}.")
    if not columns:
        raise ForeknowError(f"{source} has no column of numbers. Add one called capability, or one per benchmark.")
    names = [name.casefold() for name in column_texts(table, named)]
    found = []
    for model in models:
        rows = [i for i, name in enumerate(names) if name in (model.casefold(), model.casefold().rpartition("/")[2])]
        if len(rows) != 1:
            raise ForeknowError(f"{source} has {len(rows)} rows for the model {model}. Give it exactly one.")
        if not np.isfinite(score := float(np.mean([values[rows[0]] for values in columns.values()]))):
            raise table.error(rows[0], "a score is missing, so its mean would not compare. Fill it in.")
        found.append({"capability": score, "family": (family and column_texts(table, family)[rows[0]]) or "all models"})
    return found


def side_by_side(runs: Sequence[Run], capability: str | Path | None) -> tuple[Row, dict[str, list[Row]]]:
    if not runs:
        raise ForeknowError("compare needs at least one run.")
    rows = [_row(run) for run in runs]
    own = [{"capability": row["accuracy"], "family": "all models"} for row in rows]
    levels = _capabilities(str(capability), [row["model"] for row in rows]) if capability else own
    rows = sorted((row | level for row, level in zip(rows, levels, strict=True)), key=lambda row: row["capability"])
    slopes = []
    for family in dict.fromkeys(row["family"] for row in rows):
        for key, name in (("overconfidence", "overconfidence"), ("verbal", "stated AUROC"), ("probe", "probe AUROC")):
            points = np.array([(r["capability"], r[key]) for r in rows if r["family"] == family and r[key] is not None])
            if len(points) and np.ptp(points[:, 0]):
                slope = float(np.polyfit(points[:, 0], points[:, 1], 1)[0])
                slopes.append({"family": family, "measure": name, "slope": slope, "n": len(points)})
    kinds = {content_key(sorted(item.question for item in run.items())) for run in runs}
    results = {
        "format_version": FORMAT_VERSION,
        "experiment": "compare",
        "capability": f"from {Path(capability).name}"
        if capability
        else "the success rate in the run, which overconfidence also contains with a minus sign",
        "items_differ": len(kinds) > 1 or len({row["read_at"] for row in rows}) > 1,
        "runs": rows,
        "slopes": slopes,
    }
    return results, {"runs": rows}
