"""What the causal test finds."""

from foreknow.metrics import Estimate, Result
from foreknow.metrics.causal import Verdict
from foreknow.metrics.contracts import AtDose
from foreknow.metrics.effects import Effect
from foreknow.records import Row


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


class CausalResult(Verdict):
    """The verdict on the probe's direction at `layer`, and all that stands behind it."""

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
