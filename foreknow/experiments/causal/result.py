"""What the causal test finds."""

from foreknow.metrics import Estimate, Result
from foreknow.metrics.causal import Verdict
from foreknow.metrics.contracts import AtDose
from foreknow.metrics.effects import Effect
from foreknow.records import Row
from foreknow.steering import result as acting_metrics


class DirectionEffect(Effect):
    direction: str


class ModeEffect(DirectionEffect):
    layer: int
    mode: str


class AtLayerAndDose(AtDose):
    layer: int


class Price(Result):
    """The terms at which the model is indifferent, at one dose."""

    dose: float
    ratios: list[float]
    accept_logit: list[float]
    slope: Estimate
    ratio: Estimate
    reason: str | None = None


class Damage(Result):
    dose: float
    divergence: float
    divergence_random: float
    accuracy: Estimate | None = None
    reason: str | None = None


class Cosines(Result):
    """Between two directions, with one entry for each layer."""

    first: str
    second: str
    corrected: list[float | None]
    of_halves: list[float]
    reliability_first: list[float]
    reliability_second: list[float]


class Link(DirectionEffect):
    """In standard deviations of the readout."""

    readout: str


class Chain(Result):
    layer: int
    positions: str
    read_at: str
    n_fitted: int
    length: float
    """Of the vector that was added."""
    cosines: list[Cosines]
    links: list[Link]


class CausalResult(Verdict):
    """The steering test and the chain. The other fields are about the probe's direction at `layer`."""

    verdict: acting_metrics.Verdict  # type: ignore[assignment]
    """The steering test's. In results of the first release, which have no `acting`, it is `verdict_at_layer`."""
    acting: acting_metrics.Acting | None = None
    chain: Chain | None = None
    verdict_at_layer: str | None = None
    settings: Row
    layer: int
    n_items: int
    control_verdicts: dict[str, Verdict]
    label_agreement: float | None
    confidence: list[DirectionEffect]
    prices: list[Price]
    damage: list[Damage]
    effects: list[ModeEffect]
    doses: list[AtLayerAndDose]
