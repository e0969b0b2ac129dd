"""A folder of results that were drawn from runs or tables, and hold no model work."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from foreknow.errors import ForeknowError
from foreknow.store.files import TEMPORARY, read_json, write_csv, write_json
from foreknow.store.run import Row


def write_summary(folder: Path, results: Row, tables: Mapping[str, Sequence[Row]]) -> None:
    """Only an empty folder, or an earlier summary of the same kind, is written to."""
    names = os.listdir(folder) if folder.is_dir() else [folder.name] * folder.exists()
    earlier = read_json(folder / "results.json") if "results.json" in names and "manifest.json" not in names else None
    ours = isinstance(earlier, dict) and earlier.get("experiment") == results["experiment"]
    if not ours and any(name != ".DS_Store" and not name.endswith(TEMPORARY) for name in names):
        raise ForeknowError(f"{folder} holds something else. Choose a new folder for --out.")
    write_json(folder / "results.json", results)
    for name, rows in tables.items():
        write_csv(folder / "tables" / f"{name}.csv", rows)
