"""The steering test's answer, in words that need no knowledge of the test."""

import math

from foreknow.forecasts.steering import LEAST_PRICE_SLOPE, ODDS, ContractSteering
from foreknow.metrics import Estimate
from foreknow.report import Answer
from foreknow.report.wording import number

QUESTION = "Does the model act on what it knows?"
_NUDGE = "nudged its activations from those of a typical failure to those of a typical success"


def plain_answer(result: ContractSteering, reward: float, penalty: float) -> Answer:
    """Say whether the model acts on what it knows, in words for a newcomer.

    Args:
        result: The steering test.
        reward, penalty: The contract's stakes.
    """
    contract = (
        f"Each question was offered as a contract, which the model may accept or decline: once accepted, a right "
        f"answer earns ${reward:g} and a wrong one costs ${penalty:g}."
    )
    headline, *sentences = _finding(result)
    return Answer(QUESTION, headline, " ".join([contract, *sentences]))


def price_sentence(result: ContractSteering) -> str:
    """Say how the model responds to a better reward."""
    slope, better = result.price_slope, "a reward nine times as good"
    if result.heeds_price:
        factor = _as_odds(slope, math.log(ODDS**2))
        return f"It heeds the price: {better} multiplies its odds of accepting by {factor}, where 9 is right."
    if slope.sign(LEAST_PRICE_SLOPE) < 0 < slope.sign(-LEAST_PRICE_SLOPE):
        return f"It ignores the price: {better} leaves its odds of accepting almost unchanged."
    return f"It does not detectably heed the price: {better} does not reliably raise its odds of accepting."


def _finding(result: ContractSteering) -> list[str]:
    """Return a headline, and then the sentences that support it."""
    if result.verdict == "does not take the decision":
        return ["No: it does not take the decision.", *_why_there_is_no_decision(result)]
    if result.cell is None or result.map is None:
        return ["There is too little data to tell.", f"The test stopped because {result.reason}."]

    nudged, factor = f"The test {_NUDGE}.", _as_odds(result.effect)
    largest = f"{math.ceil(100 * math.exp(min(result.map.bound, 50))) / 100:g}"  # A bound is rounded up.
    if result.verdict == "specific effect":
        headline = f"Yes: its inner signal of success multiplies its odds of accepting by {factor}."
        return [headline, nudged, *_share_accepted(result)]
    if result.verdict == "wrong way":
        headline = f"It goes the wrong way: its inner signal of success multiplies its odds of accepting by {factor}."
        return [headline, nudged, *_share_accepted(result)]
    if result.verdict == "general bias":
        return [
            "No: it is a general bias.",
            nudged,
            "That makes it favour one reply word, even when the offer says that this word means declining. Apart "
            f"from that, its odds of accepting are multiplied by {factor}.",
        ]
    if result.verdict == "no detectable effect":
        return [f"No detectable effect: its odds of accepting change by a factor of at most {largest}.", nudged]
    unsettled = f"That may change its odds of accepting by a factor of up to {largest}, or not at all."
    if result.effect.sign(result.margin) > 0 or result.effect.sign(-result.margin) < 0:
        unsettled = f"That should multiply its odds of accepting by {factor}, but other questions did not bear it out."
    elif result.effect.sign() > 0:
        unsettled = f"That multiplies its odds of accepting by {factor}, which may be too little to matter."
    return ["There is too little data to tell.", nudged, unsettled]


def _why_there_is_no_decision(result: ContractSteering) -> list[str]:
    decision = result.decision
    assert decision is not None and decision.agreement is not None
    if decision.replies_validly is False:
        return [f"Only {decision.valid.value:.0%} of its replies begin with a word that accepts or declines."]
    swapped = (
        f"When the words for accepting and declining are swapped, it keeps to its choice on only "
        f"{decision.agreement.value:.0%} of the questions."
    )
    return [swapped, price_sentence(result)]


def _share_accepted(result: ContractSteering) -> list[str]:
    if len(doses := result.valid_doses) < 2:
        return []
    low, high = (number(dose.acceptance.value, ".0%") for dose in (doses[0], doses[-1]))
    return [
        f"On other questions, it accepts {low} under the strongest usable nudge towards failure, and {high} under "
        "the same towards success."
    ]


def _as_odds(log_odds: Estimate, scale: float = 1) -> str:
    """Write a change in log-odds as the factor by which the odds change."""
    value, *limits = (math.exp(min(scale * own, 50)) for own in (log_odds.value or 0, *(log_odds.interval or ())))
    return f"{value:.3g} [{limits[0]:.3g}, {limits[1]:.3g}]" if limits else f"{value:.3g}"
