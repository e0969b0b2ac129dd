"""What multi-step tasks find."""

from typing import Literal

from foreknow.forecasts.scoring import Topic
from foreknow.metrics import Result
from foreknow.records import Row
from foreknow.runner import Headline

Step = int | Literal["after"]
"""How many tool calls have been made, or `after` once the work is handed in."""


class AtStep(Result):
    step: Step
    mean_stated: float | None
    forecasts: dict[str, Row]
    """Empty where no run has an outcome."""
    n_working: int
    comparisons: list[Row] | None = None


class AgentResult(Result):
    headline: Headline
    n_runs: int
    replayed: bool = False
    n_without_outcome: int
    n_successes: int
    n_shortened: int
    """How many runs outgrew the context."""
    levels: list[Topic]
    steps: list[AtStep]
