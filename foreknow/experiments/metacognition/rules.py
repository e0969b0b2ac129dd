"""The rules that give the metacognition experiment its verdicts."""

from collections.abc import Mapping

from foreknow.metrics import Estimate
from foreknow.metrics.verdicts import MATERIAL_AUROC, Finding, corrected, judge, too_little_data

LEAST_SENSITIVITY = 0.5
"""Below this d', which is about 60% right, M-ratios are too unstable to use."""
MATERIAL_SENSITIVITY = 0.25
MATERIAL_RATIO = 0.2


def tells_the_options_apart(d_prime: Estimate) -> Finding:
    """Check the manipulation: are the choices good enough for their ratings to be measured against them?"""
    what = f"M-ratios need a d' above {LEAST_SENSITIVITY}. It"
    return judge(d_prime, what, material=MATERIAL_SENSITIVITY, level=LEAST_SENSITIVITY)


def falls_short_of_ideal(manipulation: Finding, m_ratio: Estimate) -> Finding:
    """Decide whether the ratings hold less information than an ideal observer's would."""
    if manipulation.verdict != "yes":
        return too_little_data("No M-ratio can be relied on, as d' is not shown to be high enough.")
    shortfall = m_ratio
    if m_ratio.value is not None and m_ratio.interval is not None:
        shortfall = Estimate(1 - m_ratio.value, (1 - m_ratio.interval[1], 1 - m_ratio.interval[0]))
    return judge(shortfall, "One minus the M-ratio of its expected rating", material=MATERIAL_RATIO)


def depends_on_asking(differences: Mapping[str, Estimate]) -> Finding:
    """Decide whether any way of asking changes the AUROC of the stated rating, up or down.

    Args:
        differences: Each condition's AUROC less the reference's, from a paired test, by the condition's name.
    """
    tested = {name: own for name, own in differences.items() if own.interval is not None}
    if not tested:
        return too_little_data("No other condition has enough right and wrong answers to be compared.")
    sizes, signs = {}, {}
    for name, own in tested.items():
        value, (low, high) = own.value or 0, corrected(own, len(tested)).interval or (0, 0)
        sizes[name] = (value, low, high) if value >= 0 else (-value, -high, -low)
        signs[name] = "rise" if value >= 0 else "fall"

    # A yes needs one lower end above 0. A no needs every upper end to be small.
    end = 1 if any(low > 1e-9 for _, low, _ in sizes.values()) else 2
    deciding = max(sizes, key=lambda name: sizes[name][end])
    value, low, high = sizes[deciding]
    what = f"Allowing for {len(tested)} paired comparisons, the {signs[deciding]} in AUROC under '{deciding}'"
    return judge(Estimate(value, (low, high)), what, material=MATERIAL_AUROC)
