"""Many models' outcomes on many items: a long table, or a layout that RouteLLM or LiveCodeBench publishes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foreknow.errors import ForeknowError
from foreknow.progress import notice
from foreknow.tasks.reading.cells import text_of
from foreknow.tasks.reading.columns import as_outcome, column_numbers, column_outcomes, column_texts
from foreknow.tasks.reading.files import read_table
from foreknow.tasks.reading.files.table import Table

_NAMES = {
    "item": ("item", "item_id", "question_id", "task_id", "id", "prompt", "question"),
    "model": ("model", "model_name"),
    "sample": ("sample", "epoch", "generation"),
    "success": ("success", "correct", "outcome", "passed"),
    "cost": ("cost",),
}
_LARGE_BYTES = 2**20


class Labels(NamedTuple):
    names: list[str]
    codes: np.ndarray


@dataclass
class Outcomes:
    """One entry per sample. NaN marks a success or a cost that is not known."""

    items: Labels
    models: Labels
    success: np.ndarray
    cost: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)


def labelled(texts: Sequence[str], fold_case: bool = False) -> Labels:
    """In sorted order, so that the order of a file's rows changes nothing."""
    spelling = {text.casefold() if fold_case else text: text for text in sorted(set(texts))}
    place = {key: n for n, key in enumerate(sorted(spelling))}
    codes = [place[text.casefold() if fold_case else text] for text in texts]
    return Labels([spelling[key] for key in place], np.array(codes, dtype=int))


def read_outcomes(source: str, encoding: str | None = None) -> Outcomes:
    if not encoding and (found := _read_large(Path(source))):
        return found
    table = read_table(source, [*(name for names in _NAMES.values() for name in names), "pass@1"], encoding)
    columns = {key: table.find(*names) for key, names in _NAMES.items()}
    if not columns["model"]:
        return _wide(table, columns)
    item, model = (_required(table, columns[key] or table.require(key), key == "model") for key in ("item", "model"))
    cost = column_numbers(table, columns["cost"]) if columns["cost"] else None
    if columns["cost"] and cost is None and any(column_texts(table, columns["cost"])):
        raise ForeknowError(f"The costs in {source} are not numbers. Write them without units.")
    if cost is not None and (bad := np.flatnonzero((cost < 0) | np.isinf(cost))).size:
        raise table.error(bad[0], "a cost cannot be negative or infinite. Correct it.")
    if not columns["success"] and (rate := table.find("pass@1")):
        _check_unique(table, [item, model], "item and model")
        return _from_percentages(table, rate, item, model, cost)
    success = np.array(column_outcomes(table, columns["success"] or table.require("success")), dtype=float)
    if columns["sample"]:
        _check_unique(table, [item, model, _required(table, columns["sample"])], "item, model and sample")
    return Outcomes(item, model, success, cost)


def _required(table: Table, column: str, fold_case: bool = False) -> Labels:
    if "" in (texts := column_texts(table, column)):
        raise table.error(texts.index(""), f"{column!r} is empty. Fill it in, or remove the row.")
    return labelled(texts, fold_case)


def _repeats(keys: Sequence[Labels]) -> np.ndarray:
    codes = np.ravel_multi_index([key.codes for key in keys], [len(key.names) for key in keys])
    order = np.argsort(codes, kind="stable")
    return order[1:][np.diff(codes[order]) == 0]


def _check_unique(table: Table, keys: Sequence[Labels], what: str) -> None:
    if (repeats := _repeats(keys)).size:
        raise table.error(repeats.min(), f"an earlier row has the same {what}. Remove one, or renumber it.")


def _wide(table: Table, columns: dict[str, str | None]) -> Outcomes:
    """A row per item, and a column of outcomes per model."""
    found = {}
    for name in (name for name in table.columns if name not in columns.values()):
        readable = 0
        for text in (texts := [text for text in column_texts(table, name) if text]):
            with suppress(ValueError):
                readable += as_outcome(text) is not None
        if readable > 0.8 * len(texts):
            found[name] = column_outcomes(table, name)
    if len(found) < 2 or columns["success"] or not table.has_header:
        raise ForeknowError(
            f"{table.source} has no `model` column. Give columns item, model, success and optionally sample and cost; "
            "or an id and one column of true and false for each model."
        )
    notice(f"{table.source} has no `model` column, so these columns are taken for models: {', '.join(found)}.")
    items = column_texts(table, columns["item"]) if columns["item"] else table.places
    models = labelled([name for name in found for _ in items])
    return Outcomes(labelled(items * len(found)), models, np.array(list(found.values()), dtype=float).ravel())


def _from_percentages(table: Table, column: str, item: Labels, model: Labels, cost: np.ndarray | None) -> Outcomes:
    rates = column_numbers(table, column)
    rates = np.full(len(table.rows), -1.0) if rates is None else rates / (100 if np.nanmax(rates) > 1 else 1)
    known = rates[~np.isnan(rates)]
    count = next((g for g in range(1, 201) if np.abs(known * g - (known * g).round()).max() < 1e-3 * g), None)
    if count is None or known.min() < 0 or known.max() > 1:
        raise ForeknowError(f"{column} in {table.source} fits no one number of samples. Give a row for each sample.")
    success = np.where(np.isnan(rates)[:, None], np.nan, np.arange(count) < (rates[:, None] * count).round())
    note = f"The file gives {column} alone. It is read as {count} samples per item, the fewest that give its values."
    item, model = (Labels(own.names, own.codes.repeat(count)) for own in (item, model))
    return Outcomes(item, model, success.ravel(), None if cost is None else cost.repeat(count), [note])


def _read_large(path: Path) -> Outcomes | None:
    """A large, clean long table, by columns. Anything irregular is left to the general reader and its messages."""
    if not path.is_file() or path.stat().st_size < _LARGE_BYTES * (path.suffix not in (".parquet", ".gz")):
        return None
    import pyarrow as pa
    from pyarrow import compute, csv, json, parquet

    def labels(column: pa.ChunkedArray, fold_case: bool = False) -> Labels:
        coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
        own = labelled([text_of(value).strip() for value in coded.dictionary.to_pylist()], fold_case)
        return Labels(own.names, own.codes[coded.indices.to_numpy()])

    with suppress(pa.ArrowException, OSError, ValueError, KeyError, ForeknowError):
        if path.suffix == ".parquet":
            data = parquet.read_table(path)
        elif ".jsonl" in path.suffixes:
            data = json.read_json(path)
        else:
            header = pa.input_stream(path).read(4096).partition(b"\n")[0].decode("utf-8-sig")
            separator = max(",\t;|", key=header.count)
            as_text = {name.strip('"\r'): pa.string() for name in header.split(separator)}
            data = csv.read_csv(
                path,
                parse_options=csv.ParseOptions(delimiter=separator, newlines_in_values=True),
                convert_options=csv.ConvertOptions(column_types=as_text),
            )
        named = Table(str(path), [], [], data.column_names)
        columns = {key: data[name] for key, names in _NAMES.items() if (name := named.find(*names))}
        keys = [
            labels(columns["item"]),
            labels(columns["model"], True),
            *([labels(columns["sample"])] if "sample" in columns else []),
        ]
        said, cost = labels(columns["success"]), None
        success = np.array(list(map(as_outcome, said.names)), dtype=float)[said.codes]
        if "cost" in columns:
            texts = columns["cost"].cast(pa.string())
            cost = compute.if_else(compute.equal(texts, ""), None, texts).cast(pa.float64()).to_numpy()
        irregular = any("" in key.names for key in keys) or (len(keys) == 3 and _repeats(keys).size) or not len(success)
        if not irregular and (cost is None or not ((cost < 0) | np.isinf(cost)).any()):
            return Outcomes(keys[0], keys[1], success, None if cost is None or np.isnan(cost).all() else cost)
    return None
