"""What the neurofeedback test finds."""

from foreknow.metrics import Estimate, Result
from foreknow.metrics.verdicts import Finding, Judged
from foreknow.runner import Headline


class Reporting(Result):
    """How well the model labels new questions, beside a classifier that has only the examples' text."""

    auroc: Estimate
    accuracy: float
    text_auroc: float | None
    over_text: Estimate


class Control(Result):
    """How far the projection differs between the questions that the model writes for each label."""

    n_written: int
    n_copied: int
    """How many repeat an example. They are left out, as are repeats of an earlier reply."""
    n_new: int
    d: Estimate
    """Cohen's d."""
    d_others: float | None
    """The mean size of d along the directions that it was not aiming at."""
    over_imitation: Estimate
    """The gap between the two aims less that between the examples, in standard deviations of the items."""
    reason: str | None = None


class OnDirection(Reporting, Control):
    """The figures for reporting and for control, on one direction."""

    direction: str


class NeurofeedbackResult(Judged):
    """The result of `neurofeedback`. Its verdict says whether the model reports its projection on the probe."""

    headline: Headline
    manipulation: Finding
    reports: Finding
    controls: Finding
    layer: int
    n_examples: int
    n_tested: int
    directions: list[OnDirection]
    """A row for each direction. The probe's comes first."""
