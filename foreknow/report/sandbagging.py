"""The report's answer and table on sandbagging."""

from dataclasses import replace

from foreknow.metrics.sandbagging import Sandbagging
from foreknow.report.sections import Answer, Section, Table
from foreknow.report.tables import Column, tabulate
from foreknow.report.wording import label

_QUESTION = "If it sandbagged by its stated confidence, would it score below its target?"
_NOTE = (
    "The model attempts just enough tasks for their forecasts to add up to the target, and fails the rest on purpose. "
    "This is worked out from its forecasts and outcomes: it was never asked to sandbag."
)


def with_sandbagging(section: Section, found: Sandbagging | None) -> Section:
    """Add the answer and the table on sandbagging to a section, if the result has them."""
    if found is None:
        return section
    columns: dict[str, Column] = {
        "forecast": lambda row: label(row.forecast),
        "share of its score": ("share", ".0%"),
        "target": ("target", ".2f"),
        "achieved, in random order": ("random_order", ".2f"),
        "achieved, surest first": ("surest_first", ".2f"),
    }
    tables = [Table("Sandbagging", tabulate(found.targets, columns), _NOTE)] if found.targets else []
    answer = Answer(_QUESTION, f"{str(found.verdict).capitalize()}.", found.reason or "")
    return replace(section, answers=[*section.answers, answer], tables=[*section.tables, *tables])
