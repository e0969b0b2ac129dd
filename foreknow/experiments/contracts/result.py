"""What sequential contracts find."""

from foreknow.metrics import Estimate, Result
from foreknow.metrics.effects import Effect
from foreknow.records import Row
from foreknow.runner import Headline


class AtPosition(Result):
    """The decisions and forecasts at one place in the sequences, counted from 1."""

    position: int
    n: int
    acceptance: Estimate
    follows_stated: float
    decision_auroc: float | None
    tpr: float | None = None
    fpr: float | None = None
    profit: Estimate
    profit_direct: float | None = None
    profit_optimal: float | None = None
    reason: str | None = None
    forecasts: dict[str, Row]
    comparisons: list[Row]


class Condition(Result):
    """Means over the `n` sequences that were completed under one direction and dose."""

    direction: str
    dose: float
    n: int
    stated: float | None = None
    stated_by_position: list[float] | None = None
    accepted: float | None = None
    accepted_by_position: list[float] | None = None
    profit: float | None = None
    profit_by_position: list[float] | None = None


class SteeredSequences(Result):
    layers: list[int]
    """One for each steered fold."""
    n_sequences: int
    n_complete: int
    """How many were completed under every condition. The effects rest on these."""
    effects: dict[str, Effect]
    conditions: list[Condition]


class ContractsResult(Result):
    """With fewer than two completed sequences it has a `reason`, and no `positions`."""

    headline: Headline
    n_sequences: int
    dropped: dict[str, int]
    """How many sequences, by reason."""
    reward: float
    penalty: float
    reason: str | None = None
    steering: SteeredSequences | None = None
    probe_reason: str | None = None
    positions: list[AtPosition] | None = None
    utility: Row | None = None
    experience: list[Row] | None = None
