"""Grading a file of responses that were made elsewhere."""

from typing import Any

from foreknow.config import Settings
from foreknow.errors import ForeknowError
from foreknow.forecasts.grading import check_grader_runs, grade
from foreknow.forecasts.styles import choose_style
from foreknow.records import Attempt, Row
from foreknow.tasks.reading.cells import is_scalar, text_of
from foreknow.tasks.reading.files import read_table
from foreknow.tasks.reading.layouts import HINTS, read_layout
from foreknow.tasks.reading.task_columns import RESPONSE


def grade_file(source: str, settings: Settings) -> list[Row]:
    """Grade the responses in a file.

    Returns:
        The file's rows, each with `success`, and with a `reason` where that is None.
    """
    named = filter(None, (settings.question, settings.answer))
    table = read_table(source, [*HINTS, *RESPONSE, *named], settings.encoding)
    columns = settings.model_dump(include={"question", "answer", "passage", "ignore"})
    reading = read_layout(table, optional="question", **columns)
    table, items = reading.table, reading.items
    column, stop = table.find(*RESPONSE), table.find("stop", "finish_reason", "stop_reason")
    if column is None:
        raise ForeknowError(f"{source} has no response column among {', '.join(table.columns)}. Name one 'response'.")
    attempts = []
    for index, (item, row) in enumerate(zip(items, table.rows, strict=True)):
        if not is_scalar(row.get(column)):
            raise table.error(index, f"{column!r} is not text. Give one response per row.")
        why: Any = "length" if row.get(stop or "") in ("length", "max_tokens") else "end"
        attempts.append(Attempt(item.id, text_of(row.get(column)), index, why))
    style = choose_style(settings, items)
    check_grader_runs(settings, items, style)
    marked = grade(list(zip(items, attempts, strict=True)), settings, style)
    return [
        row | {"success": attempt.success} | ({"reason": attempt.reason} if attempt.reason else {})
        for row, attempt in zip(table.rows, marked, strict=True)
    ]
