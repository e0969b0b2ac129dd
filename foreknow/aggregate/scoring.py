"""Scoring the forecasts in a user's table."""

from pathlib import Path

from foreknow.metrics import score_forecasts
from foreknow.records import Row
from foreknow.tasks.reading.scores import ScoreColumns, ScoreTable, read_scores


def score_file(file: str | Path, columns: ScoreColumns, encoding: str | None = None) -> Row:
    """Score a table's forecasts. A table of several models gives `{"by": {model: its scores}}`.

    Args:
        file: A table with outcomes and one or more numeric columns.
        columns: What is known of its columns.
        encoding: The file's encoding, if it is not to be detected.
    """
    read = read_scores(str(file), columns, encoding)
    if isinstance(read, ScoreTable):
        return _scored(read)
    return {"by": {name: _scored(table) for name, table in read.items()}}


def _scored(table: ScoreTable) -> Row:
    results = score_forecasts(table.y, table.forecasts, groups=table.groups, topics=table.topics)
    for name, scale in table.scales.items():
        results["forecasts"][name]["scale"] = scale
    return results | {"positive": table.positive, "n_without_outcome": table.n_without_outcome}
