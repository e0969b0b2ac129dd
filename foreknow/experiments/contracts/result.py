"""The results of sequential contracts."""

from foreknow.metrics import Estimate, Result
from foreknow.metrics.effects import Effect
from foreknow.metrics.verdicts import Finding, Judged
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


class SteeredSequences(Judged):
    """The sequences under steering. The verdict says whether the probe's direction changes acceptance."""

    layers: list[int]
    """The layer that was steered in each fold."""
    n_sequences: int
    n_complete: int
    """How many were completed under every condition. The effects rest on these."""
    effects: dict[str, Effect]
    conditions: list[Condition]


class ContractsFindings(Result):
    """The answer to each question. All but the first two need completed sequences."""

    manipulation: Finding
    """Whether it accepts some offers and declines others."""
    earns_more: Finding
    heeds_a_loss: Finding | None = None
    follows_stated: Finding | None = None
    risk_averse: Finding | None = None
    """Whether it wants better than even odds. This is judged only for equal stakes."""


class ContractsResult(Judged):
    """The result of the sequences. The verdict says whether the model earns more with experience.

    With fewer than two completed sequences it has no `positions`.
    """

    headline: Headline
    findings: ContractsFindings
    asking: str
    n_shared_tasks: int | None = None
    """How many tasks are in the pools, where those are shared between models."""
    n_sequences: int
    dropped: dict[str, int]
    """How many sequences were dropped, by reason."""
    reward: float
    penalty: float
    steering: SteeredSequences | None = None
    probe_reason: str | None = None
    positions: list[AtPosition] | None = None
    utility: Row | None = None
    experience: list[Row] | None = None
