"""The unsteered offers: whether the model takes the decision, and what that decision is sensitive to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Int

from foreknow.activations.requests import Read, Request, stacked
from foreknow.metrics import Estimate
from foreknow.metrics.contracts import share
from foreknow.progress import one_bar
from foreknow.steering.result import LEAST_VALID, Decision, SteeringVerdict
from foreknow.steering.sample import Labelling, Rows, Sample, distinct_positions

_SPANS = ("question", "from_question", "last")
_CLEAR_AGREEMENT, _CLEAR_CORRELATION = 0.75, 0.5
"""A model is said to ignore the labels only when both of these are ruled out."""


@dataclass(frozen=True)
class Replies:
    """The model's unsteered replies to the offers of a labelling, and of its swap if it has one."""

    log_odds: Float[np.ndarray, "labellings offers"]
    valid: Bool[np.ndarray, "labellings offers"]
    groups: Int[np.ndarray, " offers"]


@dataclass(frozen=True)
class Sensitivity:
    """The gradient of the decision's log-odds with respect to a vector that is added at some tokens and layer."""

    spans: tuple[str, ...]
    layers: tuple[int, ...]
    gradients: Sequence[Float[np.ndarray, "labellings offers spans layers width"]]
    """One array for each of the sample's pairs."""
    groups: Sequence[Int[np.ndarray, " offers"]]
    norms: Float[np.ndarray, "spans layers"]
    """The mean length of the residual stream at those tokens."""

    @property
    def by_labelling(self) -> Float[np.ndarray, "labellings spans layers width"]:
        """The mean gradient under each labelling, pair after pair."""
        return np.concatenate([gradients.mean(axis=1) for gradients in self.gradients])


def observe(sample: Sample, rows: Rows, layers: tuple[int, ...]) -> tuple[list[Replies], Sensitivity]:
    """Put the offers to the model unsteered, and take the gradient of each decision.

    Args:
        sample: The test's items.
        rows: The items to offer. Each gets one backward pass under each labelling of its pair.
        layers: The layers at which gradients are wanted.

    Returns:
        The replies for each pair of labellings, and the gradients.
    """
    dealt = sample.dealt(rows)
    spans = distinct_positions(_SPANS, [query for pair, own in dealt for query in sample.offers(pair[0], own)])
    request = Request(layers, tuple(Read(position=span) for span in spans))
    replies, gradients, norms = [], [], []
    with one_bar("checking the decision", sum(len(pair) * len(own) for pair, own in dealt), "offer") as bar:
        for pair, own in dealt:
            offered = []
            for labelling in pair:
                offered.append(_offer(sample, labelling, own, request))
                bar.update(len(own))
            log_odds, valid, own_gradients, own_norms = map(np.stack, zip(*offered, strict=True))
            replies.append(Replies(log_odds, valid, sample.groups[own]))
            gradients.append(own_gradients)
            norms.append(own_norms.mean(axis=(0, 1)))
    groups = [own.groups for own in replies]
    return replies, Sensitivity(spans, layers, gradients, groups, np.mean(norms, axis=0))


def _offer(sample: Sample, labelling: Labelling, rows: Rows, request: Request) -> tuple[np.ndarray, ...]:
    """Return each offer's log-odds, whether its reply is valid, its gradients and its residual stream's lengths."""
    reading = labelling.readout.reading(sample.model, sample.offers(labelling, rows))
    first_word, _ = labelling.readout.tokens(sample.model)
    request = replace(request, first_options=len(first_word))
    replies = sample.model_for("map", rows).respond(reading.scoring(), request)
    measured = reading.read_scored(replies)
    by_name = stacked(replies)
    gradients = np.stack([by_name[read.of("gradient")] for read in request.reads], axis=1)
    norms = np.stack([by_name[read.of("norm")][..., 0] for read in request.reads], axis=1)
    return measured.values, np.asarray(measured.valid), gradients, norms


def check_decision(replies: Sequence[Replies], known_to_follow: bool = False) -> Decision:
    """Find whether the replies use the two words, and whether they follow those words' meanings when swapped.

    Args:
        replies: What `observe` gave.
        known_to_follow: Whether there is other evidence that the model heeds the words' meanings.
    """
    valid = share(
        np.concatenate([own.valid.ravel() for own in replies]),
        np.concatenate([np.tile(own.groups, len(own.valid)) for own in replies]),
    )
    decision = Decision(
        n_offers=sum(own.valid.size for own in replies),
        valid=valid,
        replies_validly=_yes_no_or_unknown((valid.value or 0) >= LEAST_VALID, valid.sign(LEAST_VALID) < 0),
    )
    swapped = [own for own in replies if len(own.log_odds) == 2]
    if not swapped:
        return decision

    groups = np.concatenate([own.groups for own in swapped])
    first, second = np.hstack([own.log_odds for own in swapped])
    agreement = share((first > 0) == (second > 0), groups)
    correlation = _correlation(swapped, groups)
    follows = known_to_follow or agreement.sign(0.5) > 0 or correlation.sign() > 0
    uncorrelated = correlation.value is None or correlation.sign(_CLEAR_CORRELATION) < 0
    ignores = uncorrelated and agreement.sign(_CLEAR_AGREEMENT) < 0
    found = {"agreement": agreement, "correlation": correlation, "follows_labels": _yes_no_or_unknown(follows, ignores)}
    return decision.model_copy(update=found)


def _yes_no_or_unknown(yes: bool, no: bool) -> bool | None:
    if yes:
        return True
    return False if no else None


def _correlation(swapped: Sequence[Replies], groups: np.ndarray) -> Estimate:
    """Correlate labellings with their swaps. What a wording does to all its offers alike is removed first."""
    deviations = np.hstack([own.log_odds - own.log_odds.mean(axis=1, keepdims=True) for own in swapped])
    spreads = deviations.std(axis=1)
    if spreads.min() <= 1e-6:
        return Estimate(None, reason="the log-odds do not vary")
    estimate = Estimate.mean(deviations.prod(axis=0) / spreads.prod(), groups)
    if estimate.interval is None:
        return estimate
    low, high = estimate.interval
    return Estimate(estimate.value, (max(-1, low), min(1, high)))


def failed_check(decision: Decision) -> tuple[SteeringVerdict, str] | None:
    """Return a verdict and its reason if the decision check failed, or None if it passed.

    With too few offers the verdict is `too little data`, and never one against the model.
    """
    valid = f"{decision.valid.value:.0%} of its replies begin with either of the two words"
    if decision.replies_validly is False:
        return "does not take the decision", f"only {valid}"
    if decision.follows_labels is False:
        return "does not take the decision", "its choices do not follow the two words' meanings when those are swapped"
    if decision.replies_validly is None:
        return "too little data", f"{valid}, and more offers are needed to tell whether {LEAST_VALID:.0%} would"
    if decision.agreement is not None and decision.follows_labels is None:
        return "too little data", "more offers are needed to tell whether its choices follow the two words' meanings"
    return None
