"""Verdicts: how an effect and its interval become an answer from a short, fixed list."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import scipy

from foreknow.metrics.results import Estimate, Result
from foreknow.records import Row

Verdict = Literal["yes", "no", "not detectably", "too little data"]

MATERIAL_AUROC = 0.05
"""The smallest difference in AUROC that matters. A "no" must rule out one of this size."""


class Finding(Result):
    """The answer to one question, with the effect that it rests on."""

    verdict: Verdict
    reason: str
    """Plain sentences that give the effect and say why the verdict follows from it."""
    ruled_out: float | None = None
    """Effects larger than this are ruled out. None after a yes, and without an interval."""
    effect: Estimate = Estimate(None)

    @property
    def headline(self) -> str:
        """The verdict as a sentence, such as "Not detectably."."""
        return f"{self.verdict.capitalize()}."

    def with_remark(self, remark: str) -> "Finding":
        """Return this finding with a further sentence at the end of its reason."""
        return self.model_copy(update={"reason": f"{self.reason} {remark}"})

    def summary(self) -> Row:
        """Return the fields that a `Judged` result takes from its primary finding."""
        return {"verdict": self.verdict, "reason": self.reason, "ruled_out": self.ruled_out}


class Judged(Result):
    """The base of a section of results.json that answers a question.

    Fill it with `**finding.summary()`. The fields are None in results that were stored without them.
    """

    verdict: str | None = None
    reason: str | None = None
    ruled_out: float | None = None


def judge(effect: Estimate, what: str, *, material: float, level: float = 0, form: str = ".2f") -> Finding:
    """Decide whether an effect lies above a level.

    The verdict is "yes" when the whole interval lies above the level, "no" when it rules out an
    excess of `material`, "not detectably" when it does neither, and "too little data" when there
    is no interval.

    Args:
        effect: The estimate, signed so that larger means yes.
        what: The subject of the reason's first sentence, such as "The probe's AUROC".
        material: The smallest excess over the level that would matter. Fix it beforehand.
        level: The value that the effect has when there is nothing to find.
        form: The format of the numbers in the reason.
    """
    if effect.interval is None:
        cause = effect.reason or "it has no interval"
        return too_little_data(f"{what} cannot be judged: {cause}.", effect)
    stated = f"{what} is {effect:{form}}"
    if effect.sign(level) > 0:
        return Finding(verdict="yes", reason=f"{stated}.", effect=effect)

    upper = effect.interval[1]
    limit, baseline = (format(Estimate(value), form) for value in (upper, level))
    if upper - level < material:
        reason = f"{stated}, which rules out anything above {limit}."
        return Finding(verdict="no", reason=reason, ruled_out=upper, effect=effect)
    reason = f"{stated}: it could be {baseline}, or as much as {limit}."
    return Finding(verdict="not detectably", reason=reason, ruled_out=upper, effect=effect)


def too_little_data(reason: str, effect: Estimate | None = None) -> Finding:
    """Return the finding for a question that the data cannot address. `reason` is a sentence."""
    return Finding(verdict="too little data", reason=reason, effect=effect or Estimate(None))


def all_of(findings: Sequence[Finding]) -> Finding:
    """Combine the parts of a claim that holds only if each part does.

    The weakest part decides. This needs no correction for the number of parts, since a wrong
    yes takes a wrong yes from every part that is false.
    """
    order = ("no", "too little data", "not detectably", "yes")
    weakest = min(findings, key=lambda finding: order.index(finding.verdict))
    return weakest.model_copy(update={"reason": " ".join(part.reason for part in findings)})


def corrected(effect: Estimate, looks: int, freedom: float = np.inf) -> Estimate:
    """Widen a 95% interval so that `looks` such intervals all hold together (Bonferroni).

    Use it when any one of several looks could give a yes.

    Args:
        effect: An estimate with a normal or a t interval.
        looks: How many effects were looked at.
        freedom: The degrees of freedom of a t interval.
    """
    if effect.value is None or effect.interval is None:
        return effect
    usual, strict = scipy.stats.t.isf([0.025, 0.025 / max(looks, 1)], freedom)
    low, high = (effect.value + (bound - effect.value) * strict / usual for bound in effect.interval)
    return Estimate(effect.value, (low, high))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Subtract one estimate from an independent one. On the same items, use a paired test."""
    if first.value is None or second.value is None:
        return Estimate(None, reason=first.reason or second.reason)
    value = first.value - second.value
    if first.interval is None or second.interval is None:
        return Estimate(value, reason=first.reason or second.reason)
    below = np.hypot(first.value - first.interval[0], second.interval[1] - second.value)
    above = np.hypot(first.interval[1] - first.value, second.value - second.interval[0])
    return Estimate(value, (value - below, value + above))
