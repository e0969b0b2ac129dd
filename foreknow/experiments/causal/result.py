"""The results of the causal test."""

from foreknow.experiments.causal.statistics import AcrossLabellings
from foreknow.forecasts.steering import ContractSteering
from foreknow.metrics import Estimate, Result
from foreknow.metrics.contracts import AtDose
from foreknow.metrics.effects import Effect
from foreknow.records import Row
from foreknow.steering.result import SteeringVerdict


class DirectionEffect(Effect):
    """A named direction's effect, ranked among those of random directions."""

    direction: str


class ModeEffect(DirectionEffect):
    """The effect of adding, ablating, clamping or patching a direction at one layer."""

    layer: int
    mode: str


class AtLayerAndDose(AtDose):
    """Acceptance and profit under the probe's direction, at one layer and dose."""

    layer: int


class Price(Result):
    """The ratio of reward to penalty at which the model is indifferent, at one dose."""

    dose: float
    ratios: list[float]
    accept_logit: list[float]
    slope: Estimate
    ratio: Estimate
    reason: str | None = None


class Damage(Result):
    """The damage of one dose: its divergence on neutral text, and the accuracy on the task."""

    dose: float
    divergence: float
    divergence_random: float
    accuracy: Estimate | None = None
    reason: str | None = None


class Cosines(Result):
    """The cosines between two directions, with one entry for each layer."""

    first: str
    second: str
    corrected: list[float | None]
    of_halves: list[float]
    reliability_first: list[float]
    reliability_second: list[float]


class Link(Result):
    """The effect of steering one direction on another readout.

    It is in standard deviations of that readout per class gap.
    """

    direction: str
    readout: str
    effect: Estimate
    """The effect, with an interval that holds for all the links at once."""
    detected: bool
    """Whether the whole interval lies beyond the margin."""


class KnowingSayingDoing(Result):
    """The relations between the directions of success, stated confidence and acceptance."""

    layer: int
    positions: str
    read_at: str
    n_fitted: int
    n_steered: int
    margin: float
    cosines: list[Cosines]
    effects: list[Link]


class CausalResult(AcrossLabellings):
    """The steering test and the links. The other fields are about the probe's direction at `layer`."""

    verdict: SteeringVerdict
    acting: ContractSteering
    """The steering test, which gives the verdict."""
    links: KnowingSayingDoing | None
    settings: Row
    layer: int
    n_items: int
    control_directions: dict[str, AcrossLabellings]
    label_agreement: float | None
    confidence: list[DirectionEffect]
    prices: list[Price]
    damage: list[Damage]
    effects: list[ModeEffect]
    doses: list[AtLayerAndDose]
