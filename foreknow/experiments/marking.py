"""Grading a file of responses that were made elsewhere."""

import tempfile
from typing import Any

from foreknow.config import Config
from foreknow.errors import ForeknowError
from foreknow.experiments.grading import check_grader, grade
from foreknow.records import Attempt
from foreknow.store import Run
from foreknow.store.run import Row
from foreknow.tasks.cells import is_scalar, text_of
from foreknow.tasks.files import read_table
from foreknow.tasks.layouts import HINTS, to_items

RESPONSE = ("response", "completion", "prediction", "model_answer", "generation")


def grade_file(source: str, config: Config) -> list[Row]:
    """The file's rows, each with `success`, and a `reason` where that is null."""
    named = filter(None, (config.question, config.answer))
    table = read_table(source, [*HINTS, *RESPONSE, *named], config.encoding)
    column, stop = table.find(*RESPONSE), table.find("stop", "finish_reason", "stop_reason")
    if column is None:
        raise ForeknowError(f"{source} has no response column among {', '.join(table.columns)}. Name one 'response'.")
    items = to_items(table, config.question, config.answer, optional="question")
    attempts = []
    for index, (item, row) in enumerate(zip(items, table.rows, strict=True)):
        if not is_scalar(row.get(column)):
            raise table.error(index, f"{column!r} is not text. Give one response per row.")
        why: Any = "length" if row.get(stop or "") in ("length", "max_tokens") else "end"
        attempts.append(Attempt(item.id, text_of(row.get(column)), index, why))
    check_grader(config, items, "short")
    with tempfile.TemporaryDirectory() as scratch:
        grades = grade(list(zip(items, attempts, strict=True)), config, "short", Run(scratch))
    return [
        row | {"success": mark["success"]} | ({"reason": mark["reason"]} if mark["reason"] else {})
        for row, mark in zip(table.rows, grades, strict=True)
    ]
