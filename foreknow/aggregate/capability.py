"""Each model's capability, from a table of its benchmark scores."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foreknow.errors import ForeknowError
from foreknow.progress import notice
from foreknow.tasks.reading.columns import column_numbers, column_texts
from foreknow.tasks.reading.files import read_table
from foreknow.tasks.reading.files.table import Table

NO_FAMILY = "all models"


class Capability(NamedTuple):
    score: float
    family: str = NO_FAMILY


def read_capabilities(source: str, models: Sequence[str]) -> list[Capability]:
    """The mean of each model's numeric columns. A model may be named without its owner."""
    table = read_table(source, ["model", "family", "capability"])
    model_column, family_column = table.require("model"), table.find("family")
    if stated := table.find("capability"):
        wanted = [stated]
    else:
        wanted = [column for column in table.columns if column not in (model_column, family_column)]
    scores = _numeric_columns(table, wanted, source)
    names = [name.casefold() for name in column_texts(table, model_column)]
    families = column_texts(table, family_column) if family_column else [""] * len(names)

    found = []
    for model in models:
        spellings = (model.casefold(), model.casefold().rpartition("/")[2])
        rows = [row for row, name in enumerate(names) if name in spellings]
        if len(rows) != 1:
            raise ForeknowError(f"{source} has {len(rows)} rows for the model {model}. Give it exactly one.")
        (row,) = rows
        score = float(np.mean([values[row] for values in scores]))
        if not np.isfinite(score):
            raise table.error(row, "a score is missing, so its mean would not compare. Fill it in.")
        found.append(Capability(score, families[row] or NO_FAMILY))
    return found


def _numeric_columns(table: Table, wanted: Sequence[str], source: str) -> list[np.ndarray]:
    numeric = {}
    for column in wanted:
        values = column_numbers(table, column)
        if values is not None:
            numeric[column] = values
        elif any(re.fullmatch(r"[\d.,%]+", text) for text in column_texts(table, column)):
            raise ForeknowError(f"{column!r} in {source} mixes numbers and text. Correct it, or remove the column.")
    if not numeric:
        raise ForeknowError(f"{source} has no column of numbers. Add one called capability, or one per benchmark.")
    if len(numeric) > 1:
        notice(f"Capability is the mean of {', '.join(numeric)}.")
    return list(numeric.values())
