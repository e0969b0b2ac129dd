"""Tables and figures over several runs. Nothing here loads a model, and each function imports only what it needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from foreknow.aggregate.summaries import Summary, write_summary
from foreknow.store import Run

if TYPE_CHECKING:
    from foreknow.tasks.importers.evaluations import Evaluation

__all__ = ["Summary", "compare", "frontier"]


def compare(
    runs: Sequence[Run | Evaluation],
    capability: str | Path | None,
    out: Path | None,
    encoding: str | None = None,
    made_from: Mapping[Path, Evaluation] | None = None,
) -> Summary:
    """Set models and tasks side by side.

    Args:
        runs: Runs of the main job, or of the presets confidence, contracts or agent; or models' logs.
        capability: A table of scores by model. With None, a run's success rate stands for its capability.
        out: A folder for results.json, the tables, the figures and the page.
        encoding: That table's encoding, if it is not to be detected.
        made_from: For runs that were made only for this comparison, the logs that each stands for.
    """
    from foreknow.aggregate.comparison import side_by_side
    from foreknow.aggregate.comparison_section import comparison_section, paper_tables

    result = side_by_side(runs, capability, encoding, made_from)
    summary = Summary.of("compare", result, comparison_section(result))
    if out is not None:
        write_summary(out, summary, {"runs": summary.results["runs"], "layers": result.layers()}, paper_tables(result))
    return summary


def frontier(
    sources: Sequence[str | Path | Run],
    cost: Mapping[str, float],
    encoding: str | None,
    out: Path | None,
    models: Sequence[str] = (),
    score: str | None = None,
) -> Summary:
    """Estimate what choosing the best model for each item would gain.

    Args:
        sources: Runs, evaluation logs or tables of outcomes.
        cost: A price per sample, by model, in place of the costs that the sources hold.
        encoding: The tables' encoding, if it is not to be detected.
        out: A folder for results.json, the tables and the page.
        models: The models to use, which in a wide table are columns. By default, all.
        score: The logs' scorer that is the outcome, where they have several.
    """
    from foreknow.experiments.frontier.analysis import analyse
    from foreknow.experiments.frontier.section import frontier_section

    result = analyse(sources, cost, encoding, only=models, score=score)
    summary = Summary.of("frontier", result, frontier_section(result))
    if out is not None:
        write_summary(out, summary, result.tables())
    return summary
