"""Reading each model's capability from a table of its benchmark scores."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from foreknow.errors import ForeknowError
from foreknow.progress import notice
from foreknow.tasks.reading.columns import column_numbers, column_texts, name_words, one_spelling
from foreknow.tasks.reading.files import read_table
from foreknow.tasks.reading.files.table import FileTable
from foreknow.tasks.reading.roles import MODEL, is_label

NO_FAMILY = "all models"
_ABOUT_THE_MODEL = re.compile(
    r"year|date|released?|month|cutoff|params?|parameters|size|billions?|layers|width|context|window|tokens|flops?"
    r"|compute|price|cost|usd|latency|speed|throughput|memory|vram|rank|version|temperature|votes|downloads|likes"
    r"|n|samples|std|stderr|se|sd|ci"
)


class Capability(NamedTuple):
    """A model's mean benchmark score, and the family that it belongs to."""

    score: float
    family: str = NO_FAMILY


def read_capabilities(source: str, models: Sequence[str], encoding: str | None = None) -> list[Capability]:
    """Read each model's capability, as the mean of its benchmark scores in a table.

    Args:
        source: The table, with a row for each model. It may name a model without its owner.
        models: The models to look up.
        encoding: The table's encoding, if it is not to be detected.
    """
    table = read_table(source, ["model", "family", "capability"], encoding)
    model_column, family_column = table.find(*MODEL) or table.require("model"), table.find("family")
    if stated := table.find("capability"):
        wanted = [stated]
    else:
        wanted = [column for column in table.columns if column not in (model_column, family_column)]
    table = _without_totals(table, model_column)
    scores = _benchmarks(table, wanted)
    names = [name.casefold() for name in column_texts(table, model_column)]
    families = one_spelling(column_texts(table, family_column)) if family_column else [""] * len(names)

    found = []
    for model in models:
        spellings = (model.casefold(), model.casefold().rpartition("/")[2])
        rows = [row for row, name in enumerate(names) if name in spellings]
        if len(rows) != 1:
            raise ForeknowError(f"{source} has {len(rows)} rows for the model {model}. Give it exactly one.")
        (row,) = rows
        score = float(np.mean([values[row] for values in scores]))
        if not np.isfinite(score):
            raise table.error(row, "a score is missing or infinite, so its mean would not compare. Fill it in.")
        found.append(Capability(score, families[row] or NO_FAMILY))
    return found


def _without_totals(table: FileTable, model_column: str) -> FileTable:
    """Leave out rows that sum the others, whose values would hide the columns' scales."""
    names = column_texts(table, model_column)
    kept = [index for index, name in enumerate(names) if name.casefold() not in ("total", "totals", "sum")]
    return replace(table, rows=[table.rows[index] for index in kept], places=[table.places[index] for index in kept])


def _benchmarks(table: FileTable, columns: Sequence[str]) -> list[np.ndarray]:
    """Read the columns that are benchmark scores, on one scale, and say which they are."""
    scores = {}
    for column in columns:
        if not _describes_the_model(column) and (values := column_numbers(table, column)) is not None:
            scores[column] = values
    if len(scores) > 1:
        # A rating such as Elo, or a count, would swamp a mean of accuracies.
        scores = {name: own for name, own in scores.items() if 0 <= np.nanmedian(own) <= 100}
    if not scores:
        raise ForeknowError(
            f"{table.source} has no column of numbers that is a benchmark's score. Add one called capability, or one "
            "per benchmark from 0 to 1 or from 0 to 100."
        )
    said = f"Capability is the mean of {', '.join(scores)}."
    if left_out := [column for column in columns if column not in scores]:
        said += f" Left out, as no benchmark scores: {', '.join(left_out)}."
    percentages = [name for name, own in scores.items() if np.nanmax(own) > 1]
    if 0 < len(percentages) < len(scores):
        for name in percentages:
            if np.nanmax(scores[name]) <= 10:
                raise ForeknowError(
                    f"It is ambiguous whether {name!r} in {table.source} is out of 10 or of 100, beside scores from "
                    "0 to 1. Put them on one scale, or add a column called capability."
                )
            scores[name] = scores[name] / 100
        said += f" Divided by 100 to match the others: {', '.join(percentages)}."
    if len(columns) > 1:
        notice(said)
    return list(scores.values())


def _describes_the_model(column: str) -> bool:
    return is_label(column) or any(map(_ABOUT_THE_MODEL.fullmatch, name_words(column)))
