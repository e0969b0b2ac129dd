"""A folder of results that were drawn from runs or tables, and hold no model work."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from foreknow.errors import ForeknowError
from foreknow.files import FORMAT_VERSION, check_format, read_json, write_atomic
from foreknow.metrics import Result
from foreknow.records import Row
from foreknow.report import Section, Table
from foreknow.report.exports import latex, markdown
from foreknow.store.writer import Tables, holds_other_files, save_results

_FOOTER = "The numbers are in results.json and tables/, and the figures in figures/."


class Summary(NamedTuple):
    """The results of a command over several runs or tables, with their section of the report."""

    results: Row
    section: Section

    @classmethod
    def of(cls, kind: str, result: Result, section: Section) -> "Summary":
        """Make the summary of a result. `kind` is the command that found it."""
        return cls({"format_version": FORMAT_VERSION, "experiment": kind} | result.to_json(), section)


def write_summary(
    folder: Path, summary: Summary, tables: Tables, for_papers: Mapping[str, Table] | None = None
) -> None:
    """Write a summary's results.json, tables and page.

    Args:
        folder: An empty folder, or one that holds a summary of the same kind.
        summary: What to write.
        tables: The rows of each CSV file, by name.
        for_papers: Tables to write as LaTeX and Markdown too, by name.
    """
    from foreknow.report.page import write_page

    if _kind_of_summary(folder) != summary.results["experiment"]:
        if holds_other_files(folder):
            raise ForeknowError(f"{folder} holds something else. Choose a new folder for --out.")
        # Before any table, so that a folder which a kill leaves behind is known to be ours.
        save_results(folder, summary.results, {})
    save_results(folder, summary.results, tables)
    for name, table in (for_papers or {}).items():
        for suffix, write in (("tex", latex), ("md", markdown)):
            write_atomic(folder / "tables" / f"{name}.{suffix}", write(table).encode(errors="backslashreplace"))
    write_page(folder, [summary.section], overview="", footer=_FOOTER)


def _kind_of_summary(folder: Path) -> str | None:
    """Return the command that wrote a folder's summary, or None if it holds none, as a run does."""
    file = folder / "results.json"
    if not file.exists() or (folder / "manifest.json").exists():
        return None
    earlier = read_json(file)
    check_format(earlier, file)
    return earlier.get("experiment") if isinstance(earlier, dict) else None
