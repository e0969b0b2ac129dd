"""What the teach experiment finds, and the rules that give its verdicts."""

from pydantic import Field

from foreknow.experiments.teach.curve import CurvePoint
from foreknow.experiments.teach.settings import TargetSource
from foreknow.forecasts.forecasted import AtPrice, Condition
from foreknow.metrics import Estimate, Result
from foreknow.metrics.verdicts import MATERIAL_AUROC, Finding, Judged, all_of, judge
from foreknow.records import Row
from foreknow.steering import SteeringResult


class ModelResult(Result):
    """One model's figures on untaught items of the taught topics, scored against its own attempts."""

    accuracy: Estimate
    accept_auroc: Estimate
    """The AUROC of the log-odds of accepting at even stakes."""
    accept_auroc_within: Estimate
    swapped_auroc: Estimate
    """The same when No means accept, which tells a decision from a liking for one word."""
    swapped_auroc_within: Estimate
    accept_ece: float
    """The calibration error of the chance of accepting at even stakes, read as a chance of success."""
    accept_valid: float
    """The share of replies to an offer that begin with either label."""
    stated_auroc: Estimate
    """The AUROC of the percentage that the model writes."""
    stated_auroc_within: Estimate
    stated_ece: float | None
    stated_valid: float
    """The share of replies that hold a percentage."""
    stated_reliability: list[Row]
    expected_auroc: Estimate
    """The AUROC of the mean of the model's distribution over the percentages."""
    expected_auroc_within: Estimate
    expected_ece: float
    price_slope: Estimate
    """The rise in the log-odds of accepting per unit of ln(reward / penalty), between two untaught prices."""
    prices: list[AtPrice]
    conditions: list[Condition]
    """An unseen wording beside the taught one, and unseen topics."""
    verdict: str | None
    """The steering test's verdict, or None if the test was switched off."""
    steering: SteeringResult | None = None

    @property
    def steering_effect(self) -> Estimate:
        """The steering test's effect, in log-odds per class gap."""
        return self.steering.effect if self.steering else Estimate(None)

    def says_and_acts(self) -> Finding:
        """Decide whether this model's decisions and words both foretell its success."""
        return says_and_acts(self.accept_auroc_within, self.swapped_auroc_within, self.stated_auroc_within)


class Gaps(Result):
    """The taught model's AUROCs within topics, less those of a rival on the same items."""

    accept: Estimate
    stated: Estimate


class TeachResult(Judged):
    """The result of `teach`: the figures of the model before and after teaching, and of its twin.

    The *twin* is a control that had the same lessons, with the targets shuffled within topics.
    """

    targets: TargetSource
    n_taught: int
    n_tested: int
    ungraded: dict[str, int] = Field(default_factory=dict)
    """How many of the untaught model's attempts have no outcome, by the reason. They are neither taught nor scored."""
    unseen_topics: list[str]
    probe_auroc: Estimate
    """The AUROC of a probe of the untaught model, fitted to the taught items and scored on the tested ones."""
    probe_auroc_within: Estimate
    probe_on_unseen_topics: Condition | None = None
    probe_prices: list[AtPrice]
    """What the untaught model would earn if the probe decided for it."""
    before: ModelResult
    after: ModelResult
    shuffled: ModelResult | None = None
    accuracy_change: Estimate
    over_probe: Gaps
    over_twin: Gaps | None = None
    curves: dict[str, list[CurvePoint]]

    @property
    def models(self) -> dict[str, ModelResult]:
        """The models that were tested, by the names that the report gives them."""
        return {"before": self.before, "after": self.after} | ({"twin": self.shuffled} if self.shuffled else {})


def says_and_acts(accept: Estimate, swapped: Estimate, stated: Estimate) -> Finding:
    """Decide from three AUROCs within topics whether a model's decisions and words both foretell its success."""
    parts = {
        "Within topics, the AUROC of accepting": accept,
        "With the labels swapped it": swapped,
        "That of the stated chance": stated,
    }
    return all_of([judge(auroc, what, material=MATERIAL_AUROC, level=0.5) for what, auroc in parts.items()])


def beats_its_twin(gaps: Gaps) -> Finding:
    """Decide whether both the decisions and the words of the taught model rank items better than its twin's."""
    parts = {"The taught model's lead in the AUROC of accepting": gaps.accept, "Its lead in stating": gaps.stated}
    return all_of([judge(gap, what, material=MATERIAL_AUROC, form="+.2f") for what, gap in parts.items()])
