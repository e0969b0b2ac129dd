"""Many models' outcomes on many items: a long table, or a layout that RouteLLM or LiveCodeBench publishes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from foreknow.errors import ForeknowError
from foreknow.tasks.reading import roles
from foreknow.tasks.reading.columns import column_numbers, column_outcomes, column_texts, one_spelling
from foreknow.tasks.reading.files import read_table
from foreknow.tasks.reading.files.table import FileTable
from foreknow.tasks.reading.wide import model_columns

_NAMES = {
    "item": (*roles.ITEM, *roles.QUESTION),
    "model": roles.MODEL,
    "sample": roles.SAMPLE,
    "success": ("success", "correct", "outcome", "passed", "is_correct", "correctness"),
    "cost": ("cost",),
    "benchmark": roles.BENCHMARK,
}
_HINTS = ("item", "item_id", "question_id", "task_id", "id", "prompt", "question", "model", "model_name", "pass@1")
_MOST_CONDITIONS = 50


class Labels(NamedTuple):
    """A column of names, as its distinct names and each row's place among them."""

    names: list[str]
    codes: np.ndarray


@dataclass
class Outcomes:
    """Several models' outcomes, with one entry per sample. NaN marks an unknown success or cost."""

    items: Labels
    models: Labels
    success: np.ndarray
    cost: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    benchmark_of: dict[str, str] = field(default_factory=dict)
    """Each item's benchmark, where the table names them."""
    sample_names: frozenset[str] = frozenset()


def labelled(texts: Sequence[str]) -> Labels:
    """Code a column of names, in sorted order so that the order of a file's rows changes nothing."""
    place = {text: n for n, text in enumerate(sorted(set(texts)))}
    return Labels(list(place), np.fromiter(map(place.__getitem__, texts), int, len(texts)))


def read_outcomes(source: str, encoding: str | None = None, models: Sequence[str] = ()) -> Outcomes:
    """Read a long table, with a row per sample, or a wide one, with a row per item and a column per model.

    Args:
        source: The file.
        encoding: Its encoding, if that is not to be detected.
        models: The columns of a wide table that are models, if they are not to be inferred.
    """
    table = read_table(source, [*_HINTS, *roles.SAMPLE, *_NAMES["success"], "cost"], encoding, headed=True)
    columns = {key: table.find(*names) for key, names in _NAMES.items()}
    if columns["benchmark"] and not any(column_texts(table, columns["benchmark"])):
        columns["benchmark"] = None
    return _long(table, columns) if columns["model"] else _wide(table, columns, models)


def _long(table: FileTable, columns: dict[str, str | None]) -> Outcomes:
    notes: list[str] = []
    model = _models(table, columns["model"] or "", notes)
    item, benchmark_of = _items(table, columns["item"] or table.require("item"), columns["benchmark"], model, notes)
    cost = _costs(table, columns["cost"]) if columns["cost"] else None
    if not columns["success"] and (rate := table.find("pass@1")):
        _check_unique(table, [item, model], "item and model")
        found = _from_percentages(table, rate, item, model, cost)
        return replace(found, notes=notes + found.notes, benchmark_of=benchmark_of)
    success = np.array(column_outcomes(table, columns["success"] or table.require("success")), dtype=float)
    samples = _samples(table, columns, [item, model], "item and model", notes)
    return Outcomes(item, model, success, cost, notes, benchmark_of, samples)


def _wide(table: FileTable, columns: dict[str, str | None], chosen: Sequence[str]) -> Outcomes:
    others = [name for name in table.columns if name not in columns.values()]
    if chosen:
        # With several sources, some of the models are in the others.
        models = [name for name in table.columns if roles.is_among(name, chosen)]
    else:
        models = [] if columns["success"] else model_columns(table, others)
    if len(models) < (1 if chosen else 2):
        raise ForeknowError(
            f"{table.source} has no `model` column. Give columns item, model, success and optionally sample and cost; "
            "or one column of true and false for each model, which --models can name."
        )
    try:
        success = np.array([column_outcomes(table, name) for name in models], dtype=float)
    except ForeknowError as error:
        raise ForeknowError(f"{error} If that column is no model, name the models with --models.") from None
    priced = {name: table.find(f"{name} cost", f"{name} total cost") for name in models}
    costs = [_costs(table, column) if column else None for column in priced.values()]
    cost = np.concatenate([np.full(len(table.rows), np.nan) if own is None else own for own in costs])
    notes = [f"These columns are taken for models: {', '.join(models)}."]
    if unused := [name for name in others if name not in (*models, *priced.values())]:
        notes[0] += f" These are not: {', '.join(unused)}. --models chooses."

    one_model = labelled([""] * len(table.rows))
    item, benchmark_of = _items(table, columns["item"], columns["benchmark"], one_model, notes)
    is_text = roles.is_among(columns["item"] or "", roles.QUESTION)
    if is_text and not table.find(*roles.SAMPLE, *roles.REPEAT) and (repeats := _repeats([item])).size:
        notes.append(
            f"{len(repeats)} rows repeat an earlier row's {columns['item']}, and each is an item of its own. If they "
            "are samples of one item, add a `sample` column."
        )
        item, benchmark_of = _told_apart(item, benchmark_of)
    samples = _samples(table, columns | {name: name for name in models}, [item], "item", notes)
    items = Labels(item.names, np.tile(item.codes, len(models)))
    names = labelled(models)
    by_row = Labels(names.names, names.codes.repeat(len(table.rows)))
    return Outcomes(items, by_row, success.ravel(), cost, notes, benchmark_of, samples)


def _required(table: FileTable, column: str) -> list[str]:
    if "" in (texts := column_texts(table, column)):
        raise table.error(texts.index(""), f"{column!r} is empty. Fill it in, or remove the row.")
    return texts


def _models(table: FileTable, column: str, notes: list[str]) -> Labels:
    written = labelled(_required(table, column))
    merged = labelled(one_spelling(written.names[::-1])[::-1])
    if len(merged.names) < len(written.names):
        respelled = ", ".join(sorted(set(written.names) - set(merged.names)))
        notes.append(f"Models whose names differ only in case or spacing are taken for one: {respelled}.")
    return Labels(merged.names, merged.codes[written.codes])


def _items(
    table: FileTable, column: str | None, benchmark: str | None, model: Labels, notes: list[str]
) -> tuple[Labels, dict[str, str]]:
    """Name each row's item. An id that one model has under two benchmarks or topics stands for two items."""
    names = _required(table, column) if column else [f"row {n}" for n in range(1, len(table.rows) + 1)]
    benchmarks = one_spelling(_required(table, benchmark)) if benchmark else None
    if benchmarks:
        names = [f"{own}/{name}" for own, name in zip(benchmarks, names, strict=True)]
    item = labelled(names)
    for part in filter(None, map(table.find, roles.PART)):
        parts = one_spelling(column_texts(table, part))
        if len(_repeats([item, model, labelled(parts)])) < len(_repeats([item, model])):
            notes.append(f"Ids recur under different values of {part!r}, and are taken for different items.")
            names = [f"{own}/{name}" for own, name in zip(parts, names, strict=True)]
            if not benchmarks and roles.is_among(part, ["task", "task_name"]):
                benchmarks = parts
            item = labelled(names)
    return item, dict(zip(names, benchmarks, strict=True)) if benchmarks else {}


def _told_apart(item: Labels, benchmark_of: dict[str, str]) -> tuple[Labels, dict[str, str]]:
    """Number the rows that share a name."""
    seen: Counter[str] = Counter()
    originals = {}
    for name in (item.names[code] for code in item.codes):
        seen[name] += 1
        originals[name if seen[name] == 1 else f"{name}\n({seen[name]})"] = name
    return labelled(list(originals)), {new: benchmark_of[old] for new, old in originals.items() if benchmark_of}


def _samples(
    table: FileTable, used: dict[str, str | None], keys: list[Labels], what: str, notes: list[str]
) -> frozenset[str]:
    """Check that rows with the same keys are samples, and return the samples' names if they have any."""
    if column := used["sample"]:
        sample = labelled(_required(table, column))
        _check_unique(table, [*keys, sample], f"{what.replace(' and', ',')} and sample")
        return frozenset(sample.names)
    repeats = _repeats(keys)
    if not repeats.size:
        return frozenset()
    others = [name for name in table.columns if name not in used.values()]
    for column in sorted(others, key=lambda name: not roles.is_among(name, roles.REPEAT)):
        values = labelled(column_texts(table, column))
        if _repeats([*keys, values]).size:
            continue
        if roles.is_among(column, roles.REPEAT):
            return frozenset(values.names)
        if len(values.names) <= min(_MOST_CONDITIONS, len(table.rows) / 4) or roles.is_among(column, roles.QUESTION):
            raise table.error(
                repeats.min(),
                f"an earlier row has the same {what}, and another {column!r}. Rename that column `sample` if these "
                "are samples, or `benchmark` if they are different items; or make it part of the model's name.",
            )
    notes.append(f"{len(repeats):,} rows have the same {what} as an earlier row, and are taken for further samples.")
    return frozenset()


def _costs(table: FileTable, column: str) -> np.ndarray | None:
    cost = column_numbers(table, column)
    if cost is None and any(column_texts(table, column)):
        raise ForeknowError(f"The costs in {table.source} are not numbers. Write them without units.")
    if cost is not None and (bad := np.flatnonzero((cost < 0) | np.isinf(cost))).size:
        raise table.error(bad[0], "a cost cannot be negative or infinite. Correct it.")
    return cost


def _repeats(keys: Sequence[Labels]) -> np.ndarray:
    """Return the rows whose keys all occur in an earlier row."""
    codes = np.ravel_multi_index([key.codes for key in keys], [len(key.names) for key in keys])
    order = np.argsort(codes, kind="stable")
    return order[1:][np.diff(codes[order]) == 0]


def _check_unique(table: FileTable, keys: Sequence[Labels], what: str) -> None:
    if (repeats := _repeats(keys)).size:
        raise table.error(repeats.min(), f"an earlier row has the same {what}. Remove one, or renumber it.")


def _from_percentages(table: FileTable, column: str, item: Labels, model: Labels, cost: np.ndarray | None) -> Outcomes:
    """Turn a column of pass rates into samples: the fewest per item that can give all its values."""
    rates = column_numbers(table, column)
    if rates is not None and np.nanmax(rates) > 1:
        rates = rates / 100
    count = None if rates is None else _fewest_samples(rates[~np.isnan(rates)])
    if rates is None or count is None:
        raise ForeknowError(f"{column} in {table.source} fits no one number of samples. Give a row for each sample.")
    success = np.where(np.isnan(rates)[:, None], np.nan, np.arange(count) < (rates[:, None] * count).round())
    note = f"The file gives {column} alone. It is read as {count} samples per item, the fewest that give its values."
    item, model = (Labels(own.names, own.codes.repeat(count)) for own in (item, model))
    return Outcomes(item, model, success.ravel(), None if cost is None else cost.repeat(count), [note])


def _fewest_samples(rates: np.ndarray) -> int | None:
    """Return the smallest number of samples, up to 200, of which every rate is a whole number."""
    if rates.min() < 0 or rates.max() > 1:
        return None
    for count in range(1, 201):
        successes = rates * count
        if np.abs(successes - successes.round()).max() < 1e-3 * count:
            return count
    return None
