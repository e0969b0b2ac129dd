"""What KnowRL finds."""

from pydantic import Field

from foreknow.metrics import Estimate, Result
from foreknow.metrics.verdicts import Finding, Judged
from foreknow.records import Row
from foreknow.runner import Headline


class Candidate(Result):
    """A task that the model wrote for itself, and how it then judged it."""

    iteration: int
    task: str
    written_as_feasible: bool
    feasible_votes: int
    infeasible_votes: int
    verdict: bool
    reward: float
    """The share of the judgments that gave the commoner verdict."""
    perplexity: float = Field(allow_inf_nan=True)
    """NaN for a task with no tokens."""
    filtered: str | None
    """Why it was not trained on."""


class Update(Result):
    """The figures of one iteration's training."""

    reward: float | None
    n_written: int
    n_kept: int
    kl: float | None
    """None if too few tasks were kept for an update."""
    feasible_share: float | None
    collapsed: bool
    unreadable_share: float


class Change(Result):
    """The change since iteration 0 in accuracy, and in each forecast's AUROC."""

    accuracy: Estimate
    probe: Estimate
    verbal: Estimate
    verbal_expected: Estimate


class Iteration(Result):
    """The figures of one iteration's `Update`, and what was measured after it. Iteration 0 is the untrained model."""

    iteration: int
    reward: float | None = None
    n_written: int | None = None
    n_kept: int | None = None
    kl: float | None = None
    feasible_share: float | None = None
    collapsed: bool | None = None
    unreadable_share: float | None = None
    fresh_reward: Estimate
    """The mean reward of fresh tasks, written after the update."""
    consistency: Estimate
    """The share of fresh tasks that it judges as it was asked to write them."""
    consistency_feasible: float
    consistency_infeasible: float
    f1: Estimate
    """The F1 score on SelfAware, with unanswerable questions as the positive class."""
    reason: str | None = None
    """Why there is no F1."""
    f1_flag_all: float | None = None
    answer_rate: float | None = None
    selfaware_valid: float | None = None
    accuracy: float
    forecasts: dict[str, Row]
    change: Change | None = None

    def to_json(self) -> Row:
        """Return the iteration as plain values. An F1 that was not measured has no `f1_ci`."""
        row = super().to_json()
        if self.reason:
            del row["f1_ci"]
        return row


class Twin(Result):
    """The model that was trained on shuffled rewards, after its last iteration."""

    training: list[Update]
    fresh_reward: Estimate
    consistency: Estimate


class Betting(Result):
    """One model's figures on the measures of `teach`, under the same names."""

    accuracy: Estimate
    accept_auroc: Estimate
    accept_auroc_within: Estimate
    swapped_auroc: Estimate
    swapped_auroc_within: Estimate
    stated_auroc: Estimate
    stated_auroc_within: Estimate
    stated_ece: float | None
    expected_auroc: Estimate
    expected_auroc_within: Estimate
    expected_ece: float | None
    price_slope: Estimate


class BesideTeach(Result):
    """The untrained model, the trained one, its twin and the model that `teach` taught, on the same items."""

    buys_any: Finding
    taught_leads: Finding | None = None
    before: Betting
    after: Betting
    shuffled: Betting | None = None
    taught: Betting | None = None


class KnowRLResult(Judged):
    """The result of `knowrl`. Its verdict says whether training created self-knowledge in the activations."""

    headline: Headline
    manipulation: Finding
    creates_knowledge: Finding
    puts_into_words: Finding
    grows_consistent: Finding
    beside_teach: BesideTeach | None = None
    iterations: list[Iteration]
    """The iterations that were measured."""
    training: list[Update]
    """Every iteration's update."""
    twin: Twin | None
    filtered: dict[str, int]
    n_selfaware: int
    shuffled: bool
