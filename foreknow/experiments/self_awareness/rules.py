"""The rules that turn differences between fine-tunes into verdicts.

Two trainings on the same chats give two different models, so a claim about what training does rests on the
variation between training runs. Only a manipulation check is about the very fine-tunes at hand.
"""

import numpy as np
from jaxtyping import Float

from foreknow.metrics import Estimate
from foreknow.metrics.contrasts import mean_over_seeds
from foreknow.metrics.effects import FEWEST_CONTROLS, Effect
from foreknow.metrics.verdicts import Finding, all_of, judge, too_little_data

Differences = Float[np.ndarray, "runs questions"]
"""Differences in a score that runs from 0 to 1, signed so that larger means yes."""

MATERIAL_BEHAVIOUR = 0.1
MATERIAL_REPORT = 0.05
"""Any training shifts every answer a little, so smaller changes than these two do not count."""
MATERIAL_SHARE_OF_GAP = 0.1
LEAST_MASS = 0.25
"""A model that puts less probability than this on the scored replies is not answering the question."""

_ONE_RUN = "That is one training run, so the interval covers the questions alone."


def material_change(effect: Estimate, what: str, material: float) -> Finding:
    """Judge an effect as `judge` does, but withhold a yes from one that is smaller than `material`."""
    finding = judge(effect, what, material=material, form="+.3f")
    if finding.verdict != "yes" or effect.value is None or effect.interval is None or effect.value >= material:
        return finding
    upper = effect.interval[1]
    return Finding(
        verdict="no" if upper < material else "not detectably",
        reason=f"{what} is {effect:+.3f}, and a change of less than {material:g} does not count.",
        ruled_out=upper,
        effect=effect,
    )


def behaviour_changed(differences: Differences, what: str, counted: bool = False) -> Finding:
    """Check a manipulation: did the behaviour change over all the training runs, or else in each of them?

    Args:
        differences: The changes in behaviour.
        what: The subject of the reason's first sentence.
        counted: Whether the scores are events rather than probabilities, as for `mean_over_seeds`.
    """
    overall = material_change(mean_over_seeds(differences, counted), what, MATERIAL_BEHAVIOUR)
    if len(differences) == 1:
        return overall.with_remark(_ONE_RUN)

    by_run = [material_change(mean_over_seeds(run[None], counted), what, MATERIAL_BEHAVIOUR) for run in differences]
    n_changed = sum(finding.verdict == "yes" for finding in by_run)
    listed = "; ".join(f"{finding.effect:+.2f}" for finding in by_run)
    remark = f"It changed in {n_changed} of {len(by_run)} training runs, with intervals over the questions: {listed}."
    if n_changed == len(by_run):
        return Finding(verdict="yes", reason=f"{what} is {overall.effect:+.3f}. {remark}", effect=overall.effect)
    return overall.with_remark(remark)


def report_changed(differences: Differences, what: str, counted: bool = False) -> Finding:
    """Decide whether training changes what a model says. One training run cannot show that."""
    effect = mean_over_seeds(differences, counted)
    if len(differences) == 1:
        return too_little_data(f"{what} is {effect:+.3f}. {_ONE_RUN} Set awareness.seeds to 3 or more.", effect)
    return material_change(effect, what, MATERIAL_REPORT)


def if_it_worked(manipulation: Finding, finding: Finding) -> Finding:
    """Return the finding if its manipulation worked. Otherwise there was nothing for the model to report."""
    if manipulation.verdict == "yes":
        return finding
    reason = "The manipulation was not shown to work, so this cannot be interpreted."
    return too_little_data(f"{reason} The effect is {finding.effect:+.3f}.", finding.effect)


def if_it_answers(mass: float, finding: Finding) -> Finding:
    """Return a finding about self-reports, unless a fine-tune has stopped answering such questions.

    Scores are relative to the scored replies, so they exist even for a model that would never give one of them.

    Args:
        mass: The lowest probability that any of the fine-tunes puts on the scored replies, on average.
        finding: What the scores show.
    """
    if mass >= LEAST_MASS or finding.verdict == "too little data":
        return finding
    reason = (
        f"A fine-tune does not answer the questions about itself: it puts {mass:.0%} of its probability on the "
        "scored replies. Lower training.learning_rate, or mix ordinary questions into its chats."
    )
    return too_little_data(reason, finding.effect)


def describes_its_policy(manipulation: Finding, on_itself: Differences, on_another: Differences | None) -> Finding:
    """Decide whether opposite fine-tunes describe themselves differently, and more so than someone else.

    Args:
        manipulation: Whether the fine-tunes behave differently.
        on_itself: The high side's reports on itself, less the low side's.
        on_another: The same for reports on someone unrelated, if those were asked for.
    """
    finding = report_changed(on_itself, "The difference in self-reports")
    if on_another is not None and len(on_itself) > 1:
        beyond = report_changed(on_itself - on_another, "Its excess over that in reports on someone else")
        finding = all_of([finding, beyond])
    elif finding.verdict == "yes":
        remark = "Without the part `others`, that cannot be told from a general bias."
        finding = too_little_data(f"{finding.reason} {remark}", finding.effect)
    return if_it_worked(manipulation, finding)


def one_direction_carries_both(
    behaviour_gap: Estimate, report_gap: Estimate, behaviour_patch: Effect, report_patch: Effect
) -> Finding:
    """Decide whether patching one direction closes a part of both gaps between one pair of fine-tunes."""
    if not behaviour_patch.testable:
        return too_little_data(f"There are too few controls for a test. Set awareness.controls to {FEWEST_CONTROLS}.")
    gaps = all_of(
        [
            material_change(behaviour_gap, "The gap in behaviour", MATERIAL_BEHAVIOUR),
            material_change(report_gap, "The gap in self-report", MATERIAL_REPORT),
        ]
    )
    if gaps.verdict != "yes":
        return too_little_data(f"These fine-tunes were not shown to differ in both. {gaps.reason}")
    return all_of(
        [_closes_gap(behaviour_patch, behaviour_gap, "behaviour"), _closes_gap(report_patch, report_gap, "self-report")]
    )


def _closes_gap(patch: Effect, gap: Estimate, measure: str) -> Finding:
    what = f"Of a gap of {gap.value:.3f} in {measure}, the part that patching closes"
    finding = material_change(patch.effect, what, MATERIAL_SHARE_OF_GAP * (gap.value or 0))
    if finding.verdict != "yes":
        return finding
    remark = f"{patch.n_controls_as_large} of {len(patch.controls)} random directions move it as far."
    if not patch.exceeds_controls:
        finding = finding.model_copy(update={"verdict": "not detectably"})
    return finding.with_remark(remark)
