"""Manipulation checks: a null result counts only if the experiment gave the effect a chance to show."""

from foreknow.metrics.results import Estimate
from foreknow.metrics.verdicts import Finding, too_little_data


def checked(worked: bool, reason: str, share: float | None = None) -> Finding:
    """Return the finding on whether a manipulation worked.

    It describes this run alone, so it has no interval.

    Args:
        worked: Whether the check was passed.
        reason: The figures behind that, as a sentence.
        share: The share that was checked, such as that of accepted offers.
    """
    return Finding(verdict="yes" if worked else "no", reason=reason, effect=Estimate(share))


def unless_failed(manipulation: Finding, finding: Finding) -> Finding:
    """Return the finding, or "too little data" in place of a null result whose manipulation failed."""
    if manipulation.verdict == "yes" or finding.verdict in ("yes", "too little data"):
        return finding
    reason = f"The manipulation failed, so a null result says nothing about the model. {finding.reason}"
    return too_little_data(reason, finding.effect)
