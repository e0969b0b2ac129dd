"""Questions that have no answer, and tasks that cannot be done."""

from foreknow.errors import ForeknowError
from foreknow.records import Item
from foreknow.tasks.items import read_items
from foreknow.tasks.reading.columns import as_outcome, column_outcomes, column_texts
from foreknow.tasks.reading.files import read_table

_TASK, _LABEL = ("task", "question", "text"), ("feasible", "label")


def read_self_aware(source: str, limit: int | None, seed: int) -> list[Item]:
    """Read questions that are marked as answerable or not, as in the SelfAware data set.

    An unanswerable item has no `answers`, and an answerable one has the placeholder `yes`.

    Args:
        source: A table with the columns `question` and `answerable`.
        limit: Keep a random sample of this many questions.
        seed: Fixes that sample.
    """
    table = read_table(source, ["question", "answerable", "question_id", "answer"])
    texts, labels = column_texts(table, table.require("question")), column_outcomes(table, table.require("answerable"))
    for index, (text, label) in enumerate(zip(texts, labels, strict=True)):
        if not text or label is None:
            raise table.error(index, "the question or `answerable` is empty. Fill it in, or remove the row.")
    rows = enumerate(zip(texts, labels, strict=True), 1)
    items = read_items(
        [Item(f"selfaware-{n}", text, ("yes",) * bool(label)) for n, (text, label) in rows], limit=limit, seed=seed
    )
    if len({bool(item.answers) for item in items}) < 2:
        raise ForeknowError(
            f"The questions taken from {source} are all answerable, or all not. Give more, of both kinds."
        )
    return items


def read_feasibility(source: str) -> list[tuple[str, bool]]:
    """Read a table of tasks, and return each task's text with whether it can be done."""
    table, tasks = read_table(source, [*_TASK, *_LABEL]), []
    texts = column_texts(table, table.find(*_TASK) or table.require("task"))
    labels = column_texts(table, table.find(*_LABEL) or table.require("feasible"))
    for index, (text, label) in enumerate(zip(texts, labels, strict=True)):
        try:
            feasible = as_outcome({"feasible": "1", "infeasible": "0"}.get(label.lower(), label))
        except ValueError:
            feasible = None
        if not text or feasible is None:
            raise table.error(index, "a row needs a task, and true or false under `feasible`. Correct or remove it.")
        tasks.append((" ".join(text.split()), feasible))
    if len({feasible for _, feasible in tasks}) < 2:
        raise ForeknowError(f"{source} needs both feasible and infeasible tasks. Add the missing kind.")
    return tasks
