"""Whether a model acts on its success direction: what the steering test finds, and the rule that gives its verdict."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from foreknow.metrics.contracts import share
from foreknow.metrics.effects import ALPHA
from foreknow.metrics.results import Estimate, Result

Verdict = Literal[
    "specific effect", "general bias", "no detectable effect", "does not take the decision", "too little data"
]
LEAST_VALID = 0.9
BIAS_ALPHA = 0.01
"""Stricter than ALPHA, so that this second look adds little to the rate of false findings."""
_LEAST_PRICE_SLOPE = 0.1
"""Any change of wording shifts all items a little, so a slope that merely excludes 0 shows nothing."""

Pairs = Float[np.ndarray, "offers 2"]
"""The log-odds of accepting each offer, under a labelling and under its swap."""


class PriceSlopes(NamedTuple):
    slopes: Pairs
    """Of the log-odds on ln(reward / penalty)."""
    groups: np.ndarray


class Decision(Result):
    """Whether there is a decision to steer."""

    n_offers: int
    valid: float
    """The share of replies that begin with either label."""
    agreement: Estimate
    """The share of offers that get the same decision when the labels are swapped."""
    correlation: Estimate
    """Of the log-odds of accepting, between a labelling and its swap."""
    price_slope: Estimate
    """Of those log-odds on ln(reward / penalty). It is 1 for a model that bets its chances."""
    replies_validly: bool
    follows_labels: bool
    responds_to_price: bool


class Route(Result):
    """How a direction is found, and the tokens at which it is added."""

    fit: str
    read_at: str
    positions: str


class MapRow(Route):
    """One entry for each layer."""

    effects: list[float]
    """The first-order change in the log-odds of accepting, per class gap."""
    z: list[float]
    p: list[float]


class SteeringMap(Result):
    n_fitted: int
    n_offers: int
    n_controls: int
    p: float
    critical_z: float
    bias_p: float
    """The same test for a push on the labels' tokens, whatever they mean."""
    bound: float
    """With 95% confidence, no cell's effect is larger in size."""
    rows: list[MapRow]


class Cell(Route):
    """The place on the map at which real doses are given."""

    layer: int
    effect: float
    z: float
    gap: float
    norm: float
    """The mean length of the residual stream at those tokens."""
    spread: float
    """The standard deviation between offers of its projection there."""
    reads_success: Estimate
    """The AUROC of that projection on held-out items, within topics where there are any."""


class Confirmation(Result):
    """The change in the log-odds of accepting per unit of real dose."""

    n_items: int
    effect: Estimate
    by_label: dict[str, Estimate]
    """By the label that means accepting."""
    expected: float
    """To first order."""
    confirmed: bool


class Dose(Result):
    gaps: float
    standard_deviations: float | None
    share_of_norm: float
    valid: float
    acceptance: Estimate
    change: Estimate
    """In the log-odds of accepting."""
    divergence: float
    """On neutral text, in nats."""
    accuracy: Estimate | None = None
    reason: str | None = None


class Acting(Result):
    verdict: Verdict
    reason: str
    ruled_out: float | None = None
    decision: Decision | None = None
    map: SteeringMap | None = None
    cell: Cell | None = None
    confirmation: Confirmation | None = None
    positive_control: Confirmation | None = None
    doses: tuple[Dose, ...] = ()

    @property
    def valid_doses(self) -> list[Dose]:
        return _valid(self.doses)


def _valid(doses: Sequence[Dose]) -> list[Dose]:
    """Those below the smallest at which, with either sign, the replies fail."""
    failing = min((abs(dose.gaps) for dose in doses if dose.valid < LEAST_VALID), default=np.inf)
    return [dose for dose in doses if abs(dose.gaps) < failing]


def decision(
    log_odds: Pairs, valid: Bool[np.ndarray, "offers 2"], kinds: np.ndarray, groups: np.ndarray, prices: PriceSlopes
) -> Decision:
    """Offers of one kind have the same labels and terms, so what those do to all alike is no correlation.

    A model that heeds the price under both labellings follows them, however much it likes one token.
    """
    agreement = share((log_odds[:, 0] > 0) == (log_odds[:, 1] > 0), groups)
    responds = all(Estimate.mean(own, prices.groups).sign(_LEAST_PRICE_SLOPE) > 0 for own in prices.slopes.T)
    deviations = log_odds.copy()
    for kind in np.unique(kinds):
        deviations[kinds == kind] -= log_odds[kinds == kind].mean(axis=0)
    correlation = Estimate(None, reason="the log-odds do not vary")
    if (spreads := deviations.std(axis=0)).min() > 1e-6:
        correlation = _within_one(Estimate.mean(deviations.prod(axis=1) / spreads.prod(), groups))
    return Decision(
        n_offers=log_odds.size,
        valid=valid.mean(),
        agreement=agreement,
        correlation=correlation,
        price_slope=Estimate.mean(prices.slopes.mean(axis=1), prices.groups),
        replies_validly=valid.mean() >= LEAST_VALID,
        follows_labels=agreement.sign(0.5) > 0 or correlation.sign() > 0 or responds,
        responds_to_price=responds,
    )


def _within_one(estimate: Estimate) -> Estimate:
    if estimate.interval is None:
        return estimate
    return Estimate(estimate.value, (max(-1, estimate.interval[0]), min(1, estimate.interval[1])))


def confirmation(slopes: Mapping[str, np.ndarray], groups: Mapping[str, np.ndarray], expected: float) -> Confirmation:
    """Both are by labelling. A push on the decision has one sign under every label, and a push on a token has not."""
    effect = Estimate.mean(np.concatenate(list(slopes.values())), np.concatenate(list(groups.values())))
    by_label = {label: Estimate.mean(own, groups[label]) for label, own in slopes.items()}
    consistent = all(own.mean() * expected > 0 for own in slopes.values())
    return Confirmation(
        n_items=sum(map(len, slopes.values())) // 2,
        effect=effect,
        by_label=by_label,
        expected=expected,
        confirmed=consistent and effect.sign() * expected > 0,
    )


def no_decision(found: Decision) -> str | None:
    """Why there is no decision to steer, if there is none. A model that ignores the price still decides."""
    if not found.replies_validly:
        return f"only {found.valid:.0%} of its replies begin with either label"
    if not found.follows_labels:
        return "its choices do not detectably follow the labels' meaning when they are swapped"
    return None


def verdict(
    found: Decision, steering_map: SteeringMap, dosed: Confirmation | None, doses: Sequence[Dose]
) -> tuple[Verdict, str]:
    """The verdict and its reason. Real doses are needed wherever there is a decision."""
    if reason := no_decision(found):
        return "does not take the decision", reason
    assert dosed is not None
    on_the_map = steering_map.p <= ALPHA
    if on_the_map and len(_valid(doses)) < 2:
        return "too little data", "even the smallest dose spoils the replies, so give smaller acting.gaps"
    if on_the_map and dosed.confirmed:
        more = "more" if dosed.expected > 0 else "less"
        return "specific effect", f"steering towards success makes it accept {more}, whichever label means accepting"
    signs = {own.sign() for own in dosed.by_label.values()}
    if steering_map.bias_p <= BIAS_ALPHA or (on_the_map and {-1, 1} <= signs):
        return "general bias", "the direction pushes towards a label's token, whatever that label means"
    if on_the_map:
        return "no detectable effect", "real doses on other items do not confirm the effect on the map"
    return "no detectable effect", "no cell of the map stands out from those of shuffled labels"
