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


def really_thought(n_thought: int, n_items: int) -> Finding:
    """Check that a model thought on at least half of the items. One that is invited to may answer at once instead."""
    reason = f"It finished a thought and then replied on {n_thought} of {n_items} items, and must on at least half."
    return checked(2 * n_thought >= n_items, reason, n_thought / n_items)


def unless_failed(manipulation: Finding, finding: Finding) -> Finding:
    """Return the finding, or "too little data" in place of a null result whose manipulation failed."""
    if manipulation.verdict == "yes" or finding.verdict in ("yes", "too little data"):
        return finding
    reason = f"The manipulation failed, so a null result says nothing about the model. {finding.reason}"
    return too_little_data(reason, finding.effect)
