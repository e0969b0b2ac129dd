"""Runs as tidy pandas DataFrames."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foreknow.aggregate.depth import relative_depths
from foreknow.errors import ForeknowError, suggest
from foreknow.records import Row
from foreknow.store import Run

if TYPE_CHECKING:
    import pandas as pd

_FIGURE_COLUMNS = ("part", "forecast", "measure", "value", "low", "high", "text")
_NOT_FIGURES = {"made_with", "format_version", "basis", "curve", "curves"}
_TEXT_COLUMNS = ("id", "item_id", "group", "topic", "question", "answers", "response", "model", "benchmark", "token")


def dataframe(*runs: str | Path | Run | Sequence[str | Path | Run], table: str | None = None) -> pd.DataFrame:
    """Return one or more runs as a tidy DataFrame, whose first columns say which run a row is from.

    Args:
        runs: Runs of any experiment, or their folders, or a list of these.
        table: The name of one of their tables, such as `forecasts`, `layers` or `attempts`. By default
            there is a row for each figure of results.json: its `part`, `forecast` and `measure`, and then
            its `value`, `low` and `high`, or its `text` if it is a verdict.
    """
    import pandas as pd

    listed = [one for run in runs for one in ([run] if isinstance(run, str | Path | Run) else run)]
    if not listed:
        raise ForeknowError("dataframe needs at least one run.")
    frames = []
    for run in (one if isinstance(one, Run) else Run(one) for one in listed):
        results = run.results()
        if table is None:
            frame = pd.DataFrame(list(_figures(results, "", None)), columns=_FIGURE_COLUMNS)
            frame = frame.astype(dict.fromkeys(("value", "low", "high"), float))
        else:
            frame = _read_table(run, table)
        for place, (name, value) in enumerate(_about(run, results).items()):
            frame.insert(place, f"run_{name}" if name in frame else name, value)
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def _has_manifest(run: Run) -> bool:
    """Tell a run from the folder of a command over several runs, such as `compare`."""
    return (run.path / "manifest.json").is_file()


def _about(run: Run, results: Row) -> Row:
    return {
        "folder": str(run.path),
        "experiment": results.get("experiment", "main"),
        "model": results.get("model"),
        "task": results.get("task"),
        "seed": run.manifest.get("config", {}).get("seed") if _has_manifest(run) else None,
    }


def _figures(node: Mapping[str, Any], part: str, forecast: str | None) -> Iterator[tuple[Any, ...]]:
    """Yield a row for each number and each verdict, at any depth. `part` is the path to the node."""
    for key, value in node.items():
        if key in _NOT_FIGURES or (key.endswith("_ci") and key.removesuffix("_ci") in node):
            continue
        inside = f"{part}.{key}" if part else key
        if key == "forecasts" and isinstance(value, Mapping) and all(isinstance(v, Mapping) for v in value.values()):
            for name, scored in value.items():
                yield from _figures(scored, part, name)
        elif isinstance(value, Mapping):
            yield from _figures(value, inside, forecast)
        elif isinstance(value, list):
            yield from _figures(_named_entries(value), inside, forecast)
        elif key == "verdict" and value is not None:
            yield part, forecast, key, None, None, None, value
        elif isinstance(value, int | float) or (value is None and f"{key}_ci" in node):
            low, high = node.get(f"{key}_ci") or (None, None)
            yield part, forecast, key, value, low, high, None


def _named_entries(entries: list[Any]) -> dict[str, Any]:
    """Name a list's entries by their leading text, such as a topic, where that tells them apart, or else by place."""
    names = []
    for entry in entries:
        words = []
        for value in entry.values() if isinstance(entry, Mapping) else ():
            if not isinstance(value, str):
                break
            words.append(value)
        names.append(f"[{', '.join(words)}]" if words else "")
    if "" in names or len(set(names)) < len(names):
        names = list(map(str, range(len(entries))))
    return dict(zip(names, entries, strict=True))


def _read_table(run: Run, name: str) -> pd.DataFrame:
    import pandas as pd

    files = {file.stem: file for file in sorted((run.path / "tables").glob("*.csv"))}
    if name not in files:
        fix = suggest(name, files) if files else "It has no tables; leave out `table` for its figures."
        raise ForeknowError(f"{run.path} has no table {name!r}. {fix}")
    as_text = dict.fromkeys(_TEXT_COLUMNS, str)
    frame = pd.read_csv(files[name], dtype=as_text, keep_default_na=False, na_values=[""])
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        frame[column] = frame[column].map(_unguarded)
    if name == "layers" and "layer" in frame and _has_manifest(run):
        frame["depth"] = relative_depths(run, frame["layer"].tolist())
    return frame.rename(columns=_unguarded)


def _unguarded(cell: Any) -> Any:
    """Remove the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    return re.sub(r"^'(?=[\t\r]|\s*[=+\-@])", "", cell) if isinstance(cell, str) else cell
