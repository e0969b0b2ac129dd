"""Results as text for the terminal."""

import textwrap
from collections.abc import Sequence

from foreknow.records import Row
from foreknow.report import tables
from foreknow.report.sections import Answer, Section, cautions
from foreknow.report.wording import number


def _wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 100, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    )


def aligned(rows: Sequence[Sequence[str]]) -> str:
    if len(rows) < 2 or len(rows[0]) < 2:
        return ""
    rows = [[cell.replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _told(answer: Answer) -> str:
    return f"{answer.question}\n{_wrap(f'{answer.headline} {answer.detail}', '  ')}"


def summary(sections: Sequence[Section]) -> str:
    """Every answer and caution, and the first section's first table."""
    first = sections[0]
    table = first.brief or next(iter(first.tables), None)
    blocks = [_wrap(first.overview)]
    for section in sections:
        blocks += map(_told, section.answers)
    blocks.append(aligned(table.rows) if table else "")
    blocks.append("\n".join(_wrap(f"Note: {text}") for text in cautions(sections)))
    return "\n\n".join(filter(None, blocks))


def score_summary(results: Row) -> str:
    forecasts = results["forecasts"]
    head = f"{results['n_items']} rows, {results['n_successes']} with the positive outcome ({results['positive']})."
    if results["n_without_outcome"]:
        head += f" {results['n_without_outcome']} more have no outcome and are left out."
    parts = (
        tables.discrimination(forecasts, str, ".4f"),
        tables.calibration(forecasts, str),
        tables.comparisons(results["comparisons"], str),
    )
    undefined = [f"{name}: AUROC is undefined ({f['reason']})." for name, f in forecasts.items() if f["auroc"] is None]
    return "\n\n".join(filter(None, [head, *map(aligned, parts), "\n".join(undefined)]))


def grid_summary(rows: Sequence[Row]) -> str:
    columns = ("accuracy", "auroc_probe", "auroc_verbal", "auroc_logprob", "auroc_text")
    table = [["folder", *columns]]
    for row in rows:
        table.append([row["folder"], *(number(row.get(column)) for column in columns)])
    return aligned(table)
