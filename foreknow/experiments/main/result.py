"""What the main job finds."""

from foreknow.experiments.main.rules import Findings
from foreknow.experiments.main.wording_choice import StatedConfidence
from foreknow.forecasts.scoring import Topic
from foreknow.metrics import Result
from foreknow.metrics.verdicts import Judged
from foreknow.records import Row
from foreknow.report.confidence import InAdvance


class SweepSummary(Result):
    """A summary of the sweep over layers that gave the probe."""

    best_layer: int
    C: float
    scaling: str
    folds: int
    repeats: int = 1
    beats_shuffles: bool | None
    """None where the AUROC is too clear, either way, to need the test."""
    chosen_by_fold: list[Row]
    auroc_by_layer: dict[str, list[float]]
    layers: list[int] | None = None
    """The layer of each entry of `auroc_by_layer`. Without it they count from 0."""
    auroc_by_layer_ci: list[tuple[float, float]] | None = None
    """The probe's 95% interval at each layer."""


class MainResult(Judged):
    """The main job's result. Its `verdict` says whether the probe predicts success.

    Where there is no sweep, `reason` says why.
    """

    model: str
    task: str
    n_items: int
    n_attempts: int
    n_successes: int
    accuracy: float
    forecasts: dict[str, Row]
    comparisons: list[Row]
    sweep: SweepSummary | None
    findings: Findings | None = None
    stated_confidence: StatedConfidence | None = None
    basis: str
    """A hash of the attempts and their outcomes, which shows whether earlier follow-ups still hold."""
    n_cut_off: int
    ungraded: dict[str, int]
    scale_mass: float
    contract_valid: float
    topics: list[Topic]
    metacognition: dict[str, Row]
    confidence: InAdvance | None = None
    attempts_by: str | None = None
    """The model whose attempts were imported."""
    n_without_thought: int | None = None
    """Under `attempt.thinking`, how many of the attempts show no thought."""
