"""Finding a label for a run's attempts: in a column of its task, or among what the run stored."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from foreknow.config import Settings
from foreknow.errors import ForeknowError, suggest
from foreknow.experiments.labels.values import one_column
from foreknow.progress import notice
from foreknow.records import Item
from foreknow.store import Run
from foreknow.tasks.items import BUILT_IN
from foreknow.tasks.reading import task_columns
from foreknow.tasks.reading.cells import text_of
from foreknow.tasks.reading.files import SUFFIXES, read_table, split_part
from foreknow.tasks.reading.files.binary import is_saved_dataset
from foreknow.tasks.reading.files.table import FileTable, from_records
from foreknow.tasks.reading.layouts import HINTS, read_layout

STORED = "stored:"
"""Before a name, this asks for what the run stored, even if the task has a column of that name."""


class Column(NamedTuple):
    """A label's cells, and the attempt that each belongs to."""

    cells: FileTable
    attempts: list[int]
    source: str


def find_column(run: Run, name: str, settings: Settings, table: Any = None) -> Column:
    """Find a label in `table` if one is given, or else in the run's task and then in the run."""
    stored = {} if table is not None else _stored_values(run)
    stored_name, unreadable = name.removeprefix(STORED), ""
    tables: list[FileTable] = []
    if table is not None:
        tables = tables_of(table, name, settings.encoding)
    elif name == stored_name and (Path(settings.task).is_absolute() or settings.task.startswith("hf:")):
        try:
            tables = tables_of(settings.task, name, settings.encoding)
        except ForeknowError as error:
            unreadable = f" Its task cannot be read now: {error}"

    if (column := _from_tables(run, name, tables, settings)) is not None:
        if name in stored and name not in ("topic", "answer"):
            notice(f"{name!r} is the task's column. For what the run stored, give --label {STORED}{name}.")
        return column
    if stored_name in stored:
        values = stored[stored_name]
        places = [f"attempt {row + 1}" for row in values]
        return Column(one_column(str(run.path), name, list(values.values()), places), list(values), "the run")
    known = dict.fromkeys([*(column for own in tables for column in own.columns), *stored])
    hint = "" if table is not None or settings.task == BUILT_IN else " A table that has it can be given with --table."
    raise ForeknowError(f"{run.path} has no column or forecast {name!r}. {suggest(name, known)}{unreadable}{hint}")


def tables_of(source: Any, label: str, encoding: str | None) -> list[FileTable]:
    """Read a file, each file of a folder, a DataFrame, or a list of mappings."""
    if not isinstance(source, str | Path):
        records = source.to_dict("records") if hasattr(source, "columns") and hasattr(source, "iloc") else source
        if not isinstance(records, Iterable) or isinstance(records, Mapping) or hasattr(records, "dtype"):
            raise ForeknowError(
                f"A table is a file, a DataFrame or a list of mappings, not {source!r:.40}. For labels `y` alone, "
                f"give pandas.DataFrame({{{label!r}: y}})."
            )
        return [from_records("the table", ((f"row {n}", row) for n, row in enumerate(records, 1)))]
    path, files = Path(split_part(str(source))[0]).expanduser(), [str(source)]
    if path.is_dir() and not is_saved_dataset(path):
        files = []
        for file in sorted(path.iterdir()):
            if file.name.lower().removesuffix(".gz").endswith(SUFFIXES) and not file.name.startswith((".", "~$")):
                files.append(str(file))
    return [read_table(file, [*HINTS, label], encoding) for file in files]


def _first_attempts(run: Run) -> dict[int, Item]:
    """Map the position of each item's first attempt to the item. Its other samples share that prompt."""
    first: dict[str, int] = {}
    for row, attempt in enumerate(run.attempts()):
        first.setdefault(attempt.item_id, row)
    return {first[item.id]: item for item in run.items() if item.id in first}


def _stored_values(run: Run) -> dict[str, dict[int, Any]]:
    """Map the name of everything that the run stored to its value at each attempt."""
    stored: dict[str, dict[int, Any]] = defaultdict(dict)
    for row, item in _first_attempts(run).items():
        stored["topic"][row] = item.topic
        stored["answer"][row] = next(iter(item.answers), None)
    scores = {(line["item_id"], line["sample"]): line["scores"] for line in run.scores()}
    for row, attempt in enumerate(run.attempts()):
        for field in ("success", "cut_off", "prompt_tokens", "answer_tokens"):
            stored[field][row] = getattr(attempt, field)
        forecasts = scores.get((attempt.item_id, attempt.sample), {})
        for forecast in next(iter(scores.values())):
            stored[forecast][row] = forecasts.get(forecast)
    return dict(stored)


def _from_tables(run: Run, name: str, tables: Sequence[FileTable], settings: Settings) -> Column | None:
    """Match rows to items by their questions, so that a file that was sorted since gives the same labels."""
    by_question: dict[Any, list[tuple[str, Any]]] = defaultdict(list)
    sources = []
    for table in tables:
        items, rows = _items_of(table, settings)
        if (column := rows.find(name)) is not None:
            sources.append(Path(table.source).name)
        for item, row in zip(items, rows.rows, strict=True):
            key = (item.question, item.choices) if item.question else item.id
            by_question[key].append((item.id, row.get(column) if column else None))
    if not sources:
        return None

    cells, first = [], _first_attempts(run)
    for item in first.values():
        matches = by_question.get((item.question, item.choices)) or by_question.get(item.id, [])
        same_id = [cell for own_id, cell in matches if item.id == own_id or item.id.endswith(f"/{own_id}")]
        candidates = same_id or [cell for _, cell in matches]
        if len({text_of(cell) for cell in candidates}) != 1:
            problem = "has different labels for" if candidates else "has no row for"
            raise ForeknowError(
                f"{', '.join(sources)} {problem} the run's item {item.id} ({item.question!r:.60}). Give a table "
                "with one row for each of the run's questions or ids, with --table. A label may be empty."
            )
        cells.append(candidates[0])
    source = ", ".join(sources)
    places = [f"item {item.id}" for item in first.values()]
    return Column(one_column(source, name, cells, places), list(first), source)


def _items_of(table: FileTable, settings: Settings) -> tuple[list[Item], FileTable]:
    """Read a table as the run read its task. One that has ids and no questions gives empty questions."""
    named = {role: getattr(settings, role) for role in ("question", "answer", "passage")}
    ignore = [column for column in settings.ignore if table.find(column)]
    try:
        reading = read_layout(table, optional="answer", ignore=ignore, **named)
    except ForeknowError:
        ids = table.find(*task_columns.ID)
        if ids is None or table.find(*filter(None, [settings.question, *task_columns.QUESTION])):
            raise
        return [Item(text_of(row.get(ids)).strip(), "") for row in table.rows], table
    return reading.items, reading.table
