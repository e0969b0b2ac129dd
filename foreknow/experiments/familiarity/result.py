"""What the familiarity experiment finds."""

from foreknow.metrics import Estimate, Result
from foreknow.metrics.effects import Effect
from foreknow.metrics.verdicts import Finding, Judged
from foreknow.records import Row
from foreknow.runner import Headline


class Alignment(Result):
    """How far a direction lies along the success direction.

    A direction's *reliability* is the cosine between its estimates from two halves of the items.
    """

    reliability_success: float
    reliability: float
    cosine_of_halves: float
    corrected_cosine: Estimate


class AbstentionEffect(Effect):
    """The effect of steering one direction on the log-odds of passing, with the share that passes at each dose."""

    direction: str
    abstention: list[float]
    log_odds: list[float]


class Contrast(Alignment):
    """The figures for one contrast: questions that have an answer against questions that have none.

    In its forecasts, a question counts as a success if it has an answer.
    """

    contrast: str
    manipulation: Finding
    same_direction: Finding
    lowers_abstention: Finding
    n_items: int
    n_successes: int
    accuracy: float
    forecasts: dict[str, Row]
    comparisons: list[Row]
    abstains_on_known: float
    abstains_on_unknown: float
    cosine: float
    """The cosine between the weights of its own probe and those of the success probe."""
    predicts_success: Row
    """Its own direction, scored as a forecast of success on the task."""
    steering: list[AbstentionEffect]
    random_log_odds: list[list[float]]
    """The mean log-odds of passing by dose, for each direction from shuffled labels."""
    n_steered: int


class FamiliarityResult(Judged):
    """The result of `familiarity`. Its verdict says whether real against invented is the success direction."""

    headline: Headline
    layer: int
    success_auroc: float
    doses: list[float]
    contrasts: list[Contrast]
