"""What a section of a report is made of."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from foreknow.report.tables import Rows
from foreknow.report.wording import Answer, Results, interval


class Table(NamedTuple):
    title: str
    rows: Rows
    note: str = ""


class Section(NamedTuple):
    title: str
    answer: Answer
    figures: dict[str, str]
    """Captions by figure name."""
    tables: list[Table]
    further: Sequence[Answer] = ()
    cautions: Sequence[str] = ()

    @property
    def answers(self) -> list[Answer]:
        return [self.answer, *self.further]


def above(bounds: Sequence[float] | None, level: float = 0) -> bool:
    return bounds is not None and bounds[0] > level


def sign(bounds: Sequence[float] | None, level: float = 0) -> int:
    """1 or -1 when a whole interval lies above or below the level, and otherwise 0."""
    return 0 if not bounds else (bounds[0] > level + 1e-9) - (bounds[1] < level - 1e-9)


def shown(row: Results | None, key: str, form: str = ".2f") -> str:
    """A figure with its interval, where it has one."""
    return interval((row or {}).get(key), (row or {}).get(f"{key}_ci"), form)


def of_forecast(name: str, key: str, form: str = ".2f") -> Callable[[Results], str]:
    """A column for rows that each hold several scored forecasts."""
    return lambda row: shown(row["forecasts"].get(name), key, form)


def tabulate(rows: Iterable[Results], columns: Mapping[str, Any]) -> Rows:
    """A column is a key whose value is text, a key and a number format, or a function. Empty ones are left out."""

    def cell(row: Results, column: Any) -> str:
        if isinstance(column, tuple):
            return shown(row, *column)
        value = row.get(column) if isinstance(column, str) else column(row)
        return "" if value is None else str(value)

    body = [[cell(row, column) for column in columns.values()] for row in rows]
    kept = [i for i in range(len(columns)) if any(line[i] not in ("", "n/a") for line in body)]
    return [[line[i] for i in kept] for line in [list(columns), *body]]
