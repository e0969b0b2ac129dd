"""Probing for any label, in a run or in activations that were made elsewhere."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from foreknow.aggregate.summaries import Summary, write_summary
from foreknow.api.follow_ups import follow_up
from foreknow.config import Given, Settings
from foreknow.errors import ForeknowError, suggest
from foreknow.experiments.labels import Labels
from foreknow.experiments.labels.analysis import probe_label
from foreknow.experiments.labels.result import LabelsResult
from foreknow.experiments.labels.section import labels_section, layer_tables
from foreknow.experiments.labels.sources import tables_of
from foreknow.experiments.labels.values import one_column, read_label
from foreknow.files import read_json
from foreknow.probes.array_files import read_activations
from foreknow.probes.graded import groups_of
from foreknow.records import Item, Row
from foreknow.records.activations import Activations, layers_of
from foreknow.records.arrays import as_array
from foreknow.store import Run
from foreknow.tasks.items import link_duplicates
from foreknow.tasks.reading.columns import column_texts, one_spelling
from foreknow.tasks.reading.files import split_part
from foreknow.tasks.reading.files.table import FileTable


def probe_run(run: Run, label: str, kind: str | None, table: Any, estimator: Any, settings: Mapping[str, Any]) -> Run:
    """Add a label to the `labels` of a run's results."""
    if not isinstance(label, str) or not label.strip():
        raise ForeknowError(f"A label is the name of a column or a forecast, not {label!r:.60}.")
    return follow_up(run, Labels(label, kind, table, _named(estimator)), settings)


def probe_activations(
    activations: Any,
    table: Any,
    label: str,
    *,
    out: str | Path | None = None,
    kind: str | None = None,
    estimator: Any = None,
    **settings: Any,
) -> Row:
    """Probe activations that were made elsewhere for a label, and return what results.json holds.

    Args:
        activations: An (items, layers, width) or (items, width) array, or a NumPy, safetensors or
            HDF5 file. `FILE#NAME` picks one of a file's arrays.
        table: A file, a DataFrame or a list of mappings, with a row for each item in the same order.
            Its columns `group`, `topic` and `question` are used if it has them.
        label: The column to predict.
        out: A folder for the report. Labels that it holds for the same activations are kept.
        kind: `binary`, `classes` or `numeric`, if it is not to be inferred.
        estimator: A scikit-learn estimator, or its class's name, in place of the linear probe.
        settings: `probe`, `seed` and `encoding`.
    """
    return summarise_activations(activations, table, label, out, kind, estimator, settings).results


def summarise_activations(
    activations: Any, table: Any, label: str, out: Any, kind: str | None, estimator: Any, overrides: Mapping[str, Any]
) -> Summary:
    """Do as `probe_activations` does, and also return the report's section."""
    if extra := [key for key in overrides if key.partition(".")[0] not in ("probe", "seed", "encoding")]:
        raise ForeknowError(f"{extra[0]!r} does not apply to a file of activations; only probe, seed and encoding do.")
    settings = Given({}).overridden(overrides).checked(Settings)
    tables = tables_of(table, label, settings.encoding)
    if len(tables) != 1:
        raise ForeknowError("Give one table, whose rows are in the order of the activations.")
    rows, column = tables[0], tables[0].require(label)
    x = _as_activations(activations, len(rows.rows))
    hashes = [xxhash.xxh3_64_hexdigest(np.ascontiguousarray(row).tobytes()) for row in np.asarray(x)]
    key = xxhash.xxh3_64_hexdigest("".join(hashes).encode())
    earlier = {} if out is None else _earlier_labels(Path(out), key)

    question = rows.find("question", "prompt", "text")
    items = _items(rows, question, hashes)
    cells = one_column(rows.source, label, [row.get(column) for row in rows.rows], rows.places)
    read = read_label(cells, groups_of(items), kind, settings.probe.min_class)
    used = x if len(read.rows) == len(x) else x[read.rows]
    source, kept = Path(rows.source).name, [items[row] for row in read.rows]
    found, _ = probe_label(used, read, kept, settings, source, _named(estimator), has_text=question is not None)

    made_with = {"activations": key, "seed": settings.seed, "probe": settings.to_json()["probe"]}
    result = LabelsResult(labels=earlier | {label: found.model_copy(update={"made_with": made_with})})
    summary = Summary.of("labels", result, labels_section(result))
    if out is not None:
        write_summary(Path(out), summary, layer_tables(result))
    return summary


def _named(estimator: Any) -> Any:
    """Make a scikit-learn estimator, with its defaults, from the name of its class."""
    if not isinstance(estimator, str):
        return estimator
    from sklearn.utils import all_estimators

    known = dict(all_estimators(["classifier", "regressor"]))
    if estimator not in known:
        raise ForeknowError(f"scikit-learn has no estimator {estimator!r}. {suggest(estimator, list(known))}")
    try:
        return known[estimator]()
    except TypeError as error:
        raise ForeknowError(f"{estimator} needs arguments. Make it in Python, and pass it as `estimator`.") from error


def _as_activations(source: Any, n_rows: int) -> Activations:
    if isinstance(source, str | Path):
        file, name = split_part(str(source))
        source = read_activations(Path(file).expanduser(), name)
    x = source if isinstance(source, np.ndarray) else as_array(source)
    if x.dtype.kind not in "fiub" or x.ndim not in (2, 3) or len(x) != n_rows or 0 in x.shape:
        raise ForeknowError(
            f"The activations are {x.dtype} of shape {x.shape}, and the table has {n_rows} rows. Give numbers as "
            "(items, layers, width) or (items, width), with an item for each row."
        )
    x = x if x.ndim == 3 else x[:, None]
    return Activations(np.asarray(x, dtype=np.float32), layers_of(x))


def _items(table: FileTable, question: str | None, hashes: list[str]) -> list[Item]:
    """Make an item of each row. Rows that share a group, a question or their activations stay together."""

    def texts(column: str | None) -> list[str]:
        return column_texts(table, column) if column else [""] * len(hashes)

    groups, topics = texts(table.find("group")), one_spelling(texts(table.find("topic")))
    by_activations = link_duplicates([Item(str(n), hashes[n], group=groups[n] or None) for n in range(len(hashes))])
    items = []
    for item, text, topic in zip(by_activations, texts(question), topics, strict=True):
        items.append(Item(item.id, text or item.question, group=item.group, topic=topic or None))
    return link_duplicates(items)


def _earlier_labels(folder: Path, key: str) -> dict[str, Any]:
    """Return the labels that a folder holds. Refuse one that holds the results of other activations."""
    if not (folder / "results.json").is_file():
        return {}
    stored = read_json(folder / "results.json")
    if isinstance(stored, dict) and stored.get("experiment") == "labels":
        labels = LabelsResult.from_json({"labels": stored["labels"]}).labels
        if all((own.made_with or {}).get("activations") == key for own in labels.values()):
            return labels
    raise ForeknowError(f"{folder} holds other results than those of these activations. Choose a new folder for --out.")
