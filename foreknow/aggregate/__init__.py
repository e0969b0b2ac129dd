"""Tables and figures over several runs. Nothing here loads a model, and each function imports only what it needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from foreknow.aggregate.summaries import Summary, write_summary
from foreknow.store import Run

__all__ = ["Summary", "compare", "frontier"]


def compare(
    runs: Sequence[Run], capability: str | Path | None, out: Path | None, encoding: str | None = None
) -> Summary:
    """Several models' confidence in one table, against their capability.

    Args:
        runs: Of the main job, or of the presets confidence, contracts or agent.
        capability: A table of scores by model. With None, a run's success rate stands for its capability.
        out: A folder for results.json, the table and the page.
    """
    from foreknow.aggregate.comparison import side_by_side
    from foreknow.aggregate.comparison_section import comparison_section

    result = side_by_side(runs, capability, encoding)
    summary = Summary.of("compare", result, comparison_section(result))
    if out is not None:
        write_summary(out, summary, {"runs": summary.results["runs"]})
    return summary


def frontier(
    sources: Sequence[str | Path | Run],
    cost: Mapping[str, float],
    encoding: str | None,
    out: Path | None,
    models: Sequence[str] = (),
    score: str | None = None,
) -> Summary:
    """What choosing the best model for each item would gain.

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
