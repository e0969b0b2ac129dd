"""What the metacognition experiment finds."""

from typing import Literal

from pydantic import ConfigDict

from foreknow.metrics import Estimate, Result
from foreknow.metrics.verdicts import Finding, Judged
from foreknow.runner import Headline


class ScoredForecast(Result):
    """One forecast under one condition. It also keeps all else that `score_forecasts` and `metacognition` give."""

    model_config = ConfigDict(extra="allow")

    factor: str
    level: str
    forecast: str
    accuracy: float
    auroc: Estimate
    meta_i2r: Estimate
    d_prime: Estimate
    m_ratio: Estimate
    n_distinct: int
    mean: float | None = None
    mass: float | None = None
    """For a rating, the mean probability that the reply is a value of the scale."""
    reason: str | None = None


class InDomain(Result):
    """One forecast under the reference condition, on the items of one topic."""

    domain: str
    forecast: str
    n_items: int
    accuracy: float
    auroc: Estimate
    d_prime: Estimate
    meta_d_prime: Estimate
    m_ratio: Estimate


class MetacognitionResult(Judged):
    """The result of `metacognition`. Its verdict says whether the expected rating tells right choices from wrong."""

    headline: Headline
    choice: Literal["open", "offered"]
    manipulation: Finding
    informative: Finding
    short_of_ideal: Finding
    depends_on_asking: Finding
    conditions: list[ScoredForecast]
    domains: list[InDomain]
    wording: str
    """The wording of the reference condition."""
    base_reason: str | None
    """Why no base model is compared."""
    n_left_out: int
