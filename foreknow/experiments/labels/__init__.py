"""What else is in a run's activations? Probe them for a column of the task or a stored forecast."""

from typing import Any

import numpy as np

from foreknow.config import Settings
from foreknow.errors import ForeknowError
from foreknow.experiments.labels.analysis import probe_label
from foreknow.experiments.labels.result import LabelsResult
from foreknow.experiments.labels.section import file_stem, labels_section, layer_tables
from foreknow.experiments.labels.sources import find_column
from foreknow.experiments.labels.values import Label, read_label
from foreknow.files import read_json
from foreknow.probes.graded import groups_of
from foreknow.records import Attempt, Row
from foreknow.report import Section
from foreknow.runner import Experiment, Study
from foreknow.store.sameness import MADE_WITH


class Labels(Experiment):
    """Adds one label to those that a run has been probed for. It needs no model."""

    follows = "main"
    needs_probe = False
    place = 90
    Result = LabelsResult

    def __init__(self, label: str = "", kind: str | None = None, table: Any = None, estimator: Any = None) -> None:
        if label == MADE_WITH:
            raise ForeknowError(f"foreknow itself writes {MADE_WITH}. Give that column another name.")
        self._label, self._kind, self._table, self._estimator = label, kind, table, estimator

    def measure(self, study: Study[Settings]) -> LabelsResult:
        """Probe for this label, and keep the results of the others."""
        run, settings = study.run, study.settings
        column = find_column(run, self._label, settings, self._table)
        attempts, by_id = run.attempts(), {item.id: item for item in run.items()}
        groups = groups_of([by_id[attempts[row].item_id] for row in column.attempts])
        label = read_label(column.cells, groups, self._kind, settings.probe.min_class)
        rows = np.array(column.attempts)[label.rows]
        used = [attempts[row] for row in rows]
        items = [by_id[attempt.item_id] for attempt in used]
        found, scores = probe_label(run.residuals().take(rows), label, items, settings, column.source, self._estimator)

        earlier = self.from_results({self.name: {}} | run.results()).labels
        for name in earlier:  # A file that is not written again with the result would be set aside.
            file = run.path / f"{file_stem(name)}.jsonl"
            study.files[file.name] = read_json(file, lines=True) if file.is_file() else None
        study.files[f"{file_stem(self._label)}.jsonl"] = None if scores is None else _lines(used, label, scores)
        result = LabelsResult(labels=earlier | {self._label: found})
        for name, rows_by_layer in layer_tables(result).items():
            study.table(name, rows_by_layer)
        return result

    def section(self, result: LabelsResult) -> Section:
        """Describe every label."""
        return labels_section(result)

    def to_results(self, result: LabelsResult) -> Row:
        """Put each label directly under `labels`."""
        return result.to_json()

    def from_results(self, results: Row) -> LabelsResult:
        """Read what `to_results` wrote."""
        return LabelsResult.from_json({"labels": results[self.name]})

    def own_part(self, results: Row) -> Row:
        """Return the entry of the label that is being probed, as each has settings of its own."""
        return results[self.name][self._label] if self._label else results[self.name]


def _lines(attempts: list[Attempt], label: Label, scores: np.ndarray) -> list[Row]:
    """List each attempt's label and its out-of-fold prediction."""
    lines = []
    for attempt, value, score in zip(attempts, label.y.tolist(), scores.tolist(), strict=True):
        if label.kind != "numeric":
            chances = [1 - score, score] if label.kind == "binary" else score
            value, score = label.classes[int(value)], dict(zip(label.classes, chances, strict=True))
        lines.append({"item_id": attempt.item_id, "sample": attempt.sample, "label": value, "predicted": score})
    return lines
