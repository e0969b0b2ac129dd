"""What the neurofeedback test finds."""

from foreknow.metrics import Estimate, Result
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
    d: Estimate
    """Cohen's d."""
    d_others: float | None
    """The mean size of d along the directions that it was not aiming at."""
    reason: str | None = None


class OnDirection(Reporting, Control):
    direction: str


class NeurofeedbackResult(Result):
    headline: Headline
    layer: int
    n_examples: int
    n_tested: int
    directions: list[OnDirection]
    """The probe's comes first."""
