"""The results of the agent experiment."""

from typing import Literal

from foreknow.forecasts.scoring import Topic
from foreknow.metrics import Result
from foreknow.metrics.verdicts import Finding, Judged
from foreknow.records import Row
from foreknow.runner import Headline

Step = int | Literal["after"]
"""How many tool calls have been made, or `after` once the work is handed in."""


class AtStep(Result):
    """The forecasts after some number of tool calls."""

    step: Step
    mean_stated: float | None
    forecasts: dict[str, Row]
    """The scored forecasts by name. It is empty if no run has an outcome."""
    n_working: int
    comparisons: list[Row] | None = None


class AgentFindings(Result):
    """The answer to each question. The last two need a probe."""

    manipulation: Finding
    """Whether enough runs last three steps, and enough are solved and enough are not."""
    says: Finding
    represents: Finding | None = None
    probe_gains_more: Finding | None = None


class AgentResult(Judged):
    """The result of the agent experiment.

    The verdict says whether, as the agent works, its stated chance comes to tell its successes from
    its failures.
    """

    headline: Headline
    findings: AgentFindings
    n_lessons: int = 0
    """How many demonstrated repairs the model was first trained on."""
    n_interrupted: int = 0
    """How many runs ended because an endpoint filtered or refused a call. They have no outcome."""
    n_missing_estimates: int = 0
    """How many asks for a chance an endpoint filtered or refused."""
    n_unfinished_thoughts: int = 0
    """How many steps were a thought with no call after it."""
    n_runs: int
    replayed: bool = False
    n_without_outcome: int
    n_successes: int
    n_shortened: int
    """How many runs outgrew the context."""
    levels: list[Topic]
    steps: list[AtStep]
