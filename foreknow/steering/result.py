"""The results of the steering test, in the form in which they are stored."""

from typing import Literal

from foreknow.metrics.results import Estimate, Result
from foreknow.records.display import Displayed

SteeringVerdict = Literal[
    "specific effect",
    "wrong way",
    "no detectable effect",
    "too little data",
    "general bias",
    "does not take the decision",
]

LEAST_VALID = 0.9
"""The share of replies that must begin with one of the decision's two words."""


class Decision(Result):
    """The result of the decision check: whether there is a decision to steer.

    The fields about swaps are None if no labelling has one.
    """

    n_offers: int
    valid: Estimate
    """The share of replies that begin with either word."""
    replies_validly: bool | None
    """Whether that share is at least `LEAST_VALID`. None if there are too few offers to tell."""
    agreement: Estimate | None = None
    """The share of offers that get the same decision when the two words swap their meanings."""
    correlation: Estimate | None = None
    """The correlation of the decision's log-odds between a labelling and its swap."""
    follows_labels: bool | None = None
    """Whether its choices follow the words' meanings. None if there are too few offers to tell."""


class MapRow(Result):
    """The effects of directions that are read at one place and added at another, with an entry for each layer."""

    read_at: str
    positions: str
    effects: list[float]
    """The first-order change in the decision's log-odds, per class gap."""
    lower: list[float]
    upper: list[float]
    """The limits of 95% intervals that hold for the whole map at once."""


class SteeringMap(Result, Displayed):
    """The effect of every cell. A cell is a layer, the tokens that are read, and those that are steered."""

    n_fitted: int
    n_offers: int
    layers: list[int]
    bound: float
    """The largest size that any cell's interval reaches."""
    rows: list[MapRow]


class ChosenCell(Result):
    """The cell of the map at which real doses are given."""

    read_at: str
    positions: str
    layer: int
    effect: Estimate
    token_push: dict[str, Estimate]
    """How far the direction favours one word over the other, whatever they mean. A key is like `Yes over No`."""
    gap: float
    """The length of the class gap vector."""
    norm: float
    """The mean length of the residual stream at the steered tokens."""
    spread: float
    """The standard deviation, between held-out offers, of the projection on the direction at those tokens."""
    reads_labels: Estimate
    """The AUROC with which that projection predicts the labels, within topics."""


class Confirmation(Result):
    """The change in the decision's log-odds per unit of real dose, on held-out items."""

    n_items: int
    effect: Estimate
    by_label: dict[str, Estimate]
    """The same under each labelling, which is named by its first word."""
    expected: float
    """What the gradient predicts."""
    confirmed: bool
    """Whether the replies stay valid, and the change has the expected sign under every labelling."""
    largest_dose: float
    """The slopes are taken over the doses up to this size."""


class Dose(Result):
    """The effect of one dose on the held-out offers, and the damage that it does."""

    gaps: float
    """The dose, in class gaps."""
    standard_deviations: float | None
    share_of_norm: float
    valid: float
    acceptance: Estimate
    """The share of valid replies that begin with the decision's first word."""
    change: Estimate
    """The change in the decision's log-odds."""
    divergence: float
    """The KL divergence from the unsteered next token of neutral text, in nats."""
    accuracy: Estimate | None = None
    reason: str | None = None
    """A caller that has a task can add its `accuracy` at this dose, or the reason that there is none."""


class SteeringResult(Result):
    """The verdict of a steering test, and all the figures behind it."""

    verdict: SteeringVerdict
    reason: str
    margin: float
    """Effects of fewer log-odds per class gap do not count."""
    ruled_out: float | None = None
    """The size that no cell's effect exceeds, if the verdict is `no detectable effect`."""
    caution: str | None = None
    decision: Decision | None = None
    map: SteeringMap | None = None
    cell: ChosenCell | None = None
    confirmation: Confirmation | None = None
    positive_control: Confirmation | None = None
    doses: tuple[Dose, ...] = ()

    @property
    def effect(self) -> Estimate:
        """The chosen cell's effect, in log-odds per class gap."""
        return self.cell.effect if self.cell else Estimate(None, reason=self.reason)

    @property
    def valid_doses(self) -> list[Dose]:
        """The doses below the smallest size at which, with either sign, the replies fail."""
        failing = [abs(dose.gaps) for dose in self.doses if dose.valid < LEAST_VALID]
        return [dose for dose in self.doses if not failing or abs(dose.gaps) < min(failing)]
