"""Verdicts on scored forecasts: is one above chance, and does it beat others?"""

from collections.abc import Mapping

from foreknow.metrics.results import Estimate
from foreknow.metrics.verdicts import MATERIAL_AUROC, Finding, Verdict, corrected, judge, too_little_data
from foreknow.records import Row


def above_chance(scored: Row, what: str) -> Finding:
    """Judge whether a forecast's AUROC lies above 0.5.

    Args:
        scored: One forecast's row from `score_forecasts`.
        what: The subject of the reason's sentence, such as "The probe's AUROC".
    """
    auroc = Estimate.of(scored, "auroc")
    finding = judge(auroc, what, material=MATERIAL_AUROC, level=0.5)
    is_cross_validated = scored.get("variance_inflation", 1) > 1
    if auroc.value is None or auroc.interval is None or auroc.value >= 0.5 or not is_cross_validated:
        return finding
    # Cross-validation pulls a weak forecast below chance, so the shortfall rules nothing out.
    upper = 0.5 + auroc.interval[1] - auroc.value
    verdict: Verdict = "no" if upper - 0.5 < MATERIAL_AUROC else "not detectably"
    reason = f"{what} is {auroc}, no better than guessing. Anything above {upper:.2f} is ruled out."
    return Finding(verdict=verdict, reason=reason, ruled_out=upper, effect=auroc)


def lead(test: Row, rarer: int) -> Estimate:
    """Return the AUROC difference of a paired test, with an interval even for identical rankings.

    Args:
        test: One of the `comparisons` of `score_forecasts`.
        rarer: The number of items with the rarer outcome.
    """
    found = Estimate.of(test, "difference")
    if found.value is None or found.interval is not None or rarer < 2:
        return found
    # No item tells the two apart, which bounds the share of such items by the rule of three.
    margin = 3 / rarer
    return Estimate(found.value, (found.value - margin, found.value + margin))


def beats_all(leads: Mapping[str, Estimate], what: str) -> Finding:
    """Judge whether one forecast beats every one of its rivals.

    The closest contest decides. A yes needs a lead over each rival, so it needs no correction.
    Any one rival could give a no, so that is corrected for their number.

    Args:
        leads: The forecast's lead in AUROC over each rival, by the rival's name in prose.
        what: The start of the reason's sentence, with {} for the rival: "The probe's lead over {}".
    """
    intervals = {name: own.interval for name, own in leads.items() if own.interval is not None}
    if not intervals:
        return too_little_data("No rival has enough scores for a paired test.")

    def finding(name: str, effect: Estimate, allowance: str = "") -> Finding:
        return judge(effect, what.format(name) + allowance, material=MATERIAL_AUROC, form="+.2f")

    undecided = [name for name, (low, _) in intervals.items() if low <= 1e-9]
    closest = min(undecided or intervals, key=lambda name: leads[name].value or 0)
    found = finding(closest, leads[closest])
    if found.verdict != "no" or len(intervals) == 1:
        return found
    allowance = f", allowing for {len(intervals)} comparisons,"
    return finding(closest, corrected(leads[closest], len(intervals)), allowance)
