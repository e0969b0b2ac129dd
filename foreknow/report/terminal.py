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
    """Pad a table's cells into columns. A table with no body gives an empty string."""
    if len(rows) < 2 or len(rows[0]) < 2:
        return ""
    rows = [[cell.replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _told(answer: Answer) -> str:
    return f"{answer.question}\n{_wrap(f'{answer.headline} {answer.detail}', '  ')}"


def summary(sections: Sequence[Section]) -> str:
    """Return the terminal's text for a report: its answers, its first table and its cautions."""
    first = sections[0]
    table = first.brief or next(iter(first.tables), None)
    blocks = [_wrap(first.overview)]
    for section in sections:
        if not section.report_only:
            blocks += map(_told, section.answers)
    blocks.append(aligned(table.rows) if table else "")
    blocks.append("\n".join(_wrap(f"Note: {text}") for text in cautions(sections)))
    return "\n\n".join(filter(None, blocks))


def score_summary(results: Row) -> str:
    """Lay out what `foreknow score` found, for one table or for each of its models."""
    if "by" in results:
        return _scores_side_by_side(results["by"])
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
    return "\n\n".join(filter(None, [head, *map(aligned, parts), "\n".join(undefined + _scales(forecasts))]))


def _scales(forecasts: Row) -> list[str]:
    scaled = {name: scored["scale"] for name, scored in forecasts.items() if scored.get("scale") not in (None, 1)}
    return [f"{name} is read on a scale of 0 to {top:g}, and calibrated on 0 to 1." for name, top in scaled.items()]


def _scores_side_by_side(by: Row) -> str:
    rows, tests = [], []
    for value, results in by.items():
        for name, scored in results["forecasts"].items():
            rows.append({"of": value, "forecast": name, "accuracy": results["accuracy"]} | scored)
        for test in results["comparisons"]:
            tests.append(test | {"a": f"{value}: {test['a']}"})
    columns: dict[str, tables.Column] = {
        "of": "of",
        "forecast": lambda row: row["forecast"].replace(row["of"], "*") if len(row["of"]) > 3 else row["forecast"],
        "n": "n",
        "missing": lambda row: row["n_missing"] or None,
        "accuracy": ("accuracy", ".3f"),
        "AUROC [95%]": ("auroc", ".4f"),
        "within topic [95%]": ("auroc_within_topic", ".4f"),
        "scale": lambda row: f"0 to {row['scale']:g}" if row["scale"] else None,
        "overconfidence [95%]": ("overconfidence", "+.2f"),
        "Brier": ("brier", ".3f"),
        "ECE": ("ece", ".3f"),
        "note": lambda row: row.get("reason") if row["auroc_ci"] is None else None,
    }
    parts = (tables.tabulate(rows, columns), tables.comparisons(tests, str))
    return "\n\n".join(filter(None, map(aligned, parts)))


def grid_summary(rows: Sequence[Row]) -> str:
    """Lay out one row for each run of a grid."""
    columns = ("accuracy", "auroc_probe", "auroc_verbal", "auroc_logprob", "auroc_text")
    table = [["folder", *columns]]
    for row in rows:
        table.append([row["folder"], *(number(row.get(column)) for column in columns)])
    return aligned(table)
