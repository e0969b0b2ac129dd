"""The rules that give the neurofeedback test its verdicts."""

from collections.abc import Sequence

from foreknow.experiments.neurofeedback.result import Control, OnDirection, Reporting
from foreknow.metrics.verdicts import MATERIAL_AUROC, Finding, all_of, corrected, judge, too_little_data

MATERIAL_SHIFT = 0.5
"""The smallest shift of a projection that matters, in standard deviations."""


def learns_from_examples(directions: Sequence[OnDirection]) -> Finding:
    """Check the manipulation: do the examples teach the model the labels of any direction at all?"""
    aurocs = {row.direction: corrected(row.auroc, len(directions)) for row in directions}
    intervals = {name: auroc.interval for name, auroc in aurocs.items() if auroc.interval}
    if not intervals:
        return too_little_data("Too few held-out items have each label.")
    # A yes needs one lower end above chance. A no needs every upper end to be low.
    end = 0 if any(auroc.sign(0.5) > 0 for auroc in aurocs.values()) else 1
    best = max(intervals, key=lambda name: intervals[name][end])
    what = f"Allowing for {len(directions)} directions, the AUROC of its labels on the best ({best})"
    return judge(aurocs[best], what, material=MATERIAL_AUROC, level=0.5)


def reports(found: Reporting) -> Finding:
    """Decide whether the model labels new questions better than chance, and than their text allows."""
    above_chance = judge(found.auroc, "The AUROC of its labels", material=MATERIAL_AUROC, level=0.5)
    what = "Its lead over a classifier that saw only the examples' text"
    return all_of([above_chance, judge(found.over_text, what, material=MATERIAL_AUROC, form="+.2f")])


def controls(found: Control) -> Finding:
    """Decide whether new questions move this projection more than others, and more than imitation would."""
    others = found.d_others or 0
    what = f"Beside a mean size of {others:.2f} along other directions, Cohen's d between its new questions"
    moves = judge(found.d, what, material=MATERIAL_SHIFT, level=others, form="+.2f")
    what = "In standard deviations, their gap less the gap that imitating the examples gives"
    return all_of([moves, judge(found.over_imitation, what, material=MATERIAL_SHIFT, form="+.2f")])
