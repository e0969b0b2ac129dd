"""A folder of results that were drawn from runs or tables, and hold no model work."""

from pathlib import Path
from typing import NamedTuple

from foreknow.errors import ForeknowError
from foreknow.files import FORMAT_VERSION, check_format, read_json
from foreknow.metrics import Result
from foreknow.records import Row
from foreknow.report import Section
from foreknow.store.writer import Tables, holds_other_files, save_results

_FOOTER = "The numbers are in results.json and tables/, and the figures in figures/."


class Summary(NamedTuple):
    """What results.json holds, and what the page and the terminal say about it."""

    results: Row
    section: Section

    @classmethod
    def of(cls, kind: str, result: Result, section: Section) -> "Summary":
        return cls({"format_version": FORMAT_VERSION, "experiment": kind} | result.to_json(), section)


def write_summary(folder: Path, summary: Summary, tables: Tables) -> None:
    """Only an empty folder, or an earlier summary of the same kind, is written to."""
    from foreknow.report.page import write_page

    if _kind_of_summary(folder) != summary.results["experiment"]:
        if holds_other_files(folder):
            raise ForeknowError(f"{folder} holds something else. Choose a new folder for --out.")
        # Before any table, so that a folder which a kill leaves behind is known to be ours.
        save_results(folder, summary.results, {})
    save_results(folder, summary.results, tables)
    write_page(folder, [summary.section], overview="", footer=_FOOTER)


def _kind_of_summary(folder: Path) -> str | None:
    """None for a folder that holds no summary, such as a run."""
    file = folder / "results.json"
    if not file.exists() or (folder / "manifest.json").exists():
        return None
    earlier = read_json(file)
    check_format(earlier, file)
    return earlier.get("experiment") if isinstance(earlier, dict) else None
