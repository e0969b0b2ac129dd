"""The rules that give the familiarity experiment its verdicts."""

from foreknow.metrics import Estimate
from foreknow.metrics.effects import FEWEST_CONTROLS, Effect
from foreknow.metrics.forecast_findings import above_chance
from foreknow.metrics.verdicts import Finding, Verdict, judge, too_little_data
from foreknow.records import Row

SAME_FROM = 0.8
"""Two directions are the same one if their cosine is above this."""
MATERIAL_SLOPE = 0.05
"""The smallest effect of steering that matters, in log-odds per standard deviation."""


def finds_a_direction(probe: Row) -> Finding:
    """Check the manipulation: do the activations tell questions with an answer from those without?"""
    return above_chance(probe, "The AUROC of a probe for having an answer")


def same_direction(manipulation: Finding, cosine: Estimate) -> Finding:
    """Decide whether a contrast's direction is the success direction."""
    if manipulation.verdict != "yes":
        return too_little_data("No such direction was found, so there is none to compare.", cosine)
    what = f"The same direction would have a cosine above {SAME_FROM}. Corrected for noise, it"
    return judge(cosine, what, material=0, level=SAME_FROM, form="+.2f")


def lowers_abstention(steering: Effect) -> Finding:
    """Decide whether steering towards knowing makes the model pass less, beyond what control directions do."""
    rise = steering.effect
    if not steering.testable or rise.value is None or rise.interval is None:
        return too_little_data(f"A test needs steer.controls of {FEWEST_CONTROLS} or more.")
    fall = Estimate(-rise.value, (-rise.interval[1], -rise.interval[0]))
    what = "Per standard deviation towards knowing, the fall in the log-odds of passing"
    found = judge(fall, what, material=MATERIAL_SLOPE, form="+.3f")
    reason = (
        f"{found.reason} Of {len(steering.controls)} directions from shuffled labels, "
        f"{steering.n_controls_as_large} do as much (p = {steering.p:.3f})."
    )
    if found.verdict != "yes" or steering.exceeds_controls:
        return found.model_copy(update={"reason": reason})
    upper = -rise.interval[0]
    verdict: Verdict = "no" if upper < MATERIAL_SLOPE else "not detectably"
    return Finding(verdict=verdict, reason=reason, ruled_out=upper, effect=fall)
