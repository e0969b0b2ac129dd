"""What the main job finds."""

from foreknow.forecasts.scoring import Topic
from foreknow.metrics import Result
from foreknow.records import Row
from foreknow.report.confidence import InAdvance


class SweepSummary(Result):
    best_layer: int
    C: float
    scaling: str
    folds: int
    beats_shuffles: bool | None
    """None where the AUROC is too clear, either way, to need the test."""
    chosen_by_fold: list[Row]
    auroc_by_layer: dict[str, list[float]]


class MainResult(Result):
    model: str
    task: str
    n_items: int
    n_attempts: int
    n_successes: int
    accuracy: float
    forecasts: dict[str, Row]
    comparisons: list[Row]
    sweep: SweepSummary | None
    reason: str | None = None
    """Why there is no sweep."""
    basis: str
    """Names the attempts and their outcomes."""
    n_cut_off: int
    ungraded: dict[str, int]
    scale_mass: float
    contract_valid: float
    topics: list[Topic]
    metacognition: dict[str, Row]
    confidence: InAdvance | None = None
    attempts_by: str | None = None
    """The model whose attempts were imported."""
