"""A section that lists a stored result field by field, for results that today's code cannot describe."""

from collections.abc import Mapping, Sequence
from typing import Any

from foreknow.report.sections import Answer, Plot, Section, Table


def listed_section(name: str, stored: Mapping[str, Any], figures: Sequence[str] = ()) -> Section:
    """Show every value of a result that another release stored.

    Args:
        name: The experiment's name.
        stored: Its part of results.json.
        figures: The names of the figures that were drawn for it then.
    """
    answers = []
    if isinstance(stored.get("verdict"), str):
        question = f"What was the verdict of {name}, by the rule of the release that stored it?"
        answers.append(Answer(question, f"{stored['verdict'].capitalize()}."))
    caution = (
        f"The result of {name} is not laid out as this release writes it, so it is shown as it was stored. "
        "To have today's analysis, repeat the command that made it."
    )
    return Section(
        f"{name}, as it was stored",
        answers=answers,
        tables=_tables(name, stored),
        plots=[Plot(figure, f"{figure}, as it was drawn then.", None) for figure in figures],
        cautions=[caution],
        brief=Table("", []),
    )


def _tables(title: str, stored: Mapping[str, Any]) -> list[Table]:
    """Make one table of the single values, and one for each list of rows."""
    single_values: list[list[str]] = [["field", "value"]]
    lists_of_rows = []
    for field, value in _flattened(stored).items():
        if isinstance(value, list) and value and all(isinstance(row, Mapping) for row in value):
            lists_of_rows.append(_table_of_rows(field, value))
        else:
            single_values.append([field, _as_text(value)])
    return [Table(title, single_values), *lists_of_rows]


def _table_of_rows(title: str, stored: Sequence[Mapping[str, Any]]) -> Table:
    rows = [_flattened(row) for row in stored]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns]
    for row in rows:
        lines.append([_as_text(row.get(column)) for column in columns])
    return Table(title, lines)


def _flattened(stored: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Bring nested mappings to one level, under dotted names."""
    flat: dict[str, Any] = {}
    for name, value in stored.items():
        if isinstance(value, Mapping) and value:
            flat |= _flattened(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_text, value))}]"
    if isinstance(value, Mapping):
        return "; ".join(f"{name}: {_as_text(inner)}" for name, inner in value.items())
    return "n/a" if value is None else str(value)
