"""What the metacognition experiment finds."""

from pydantic import ConfigDict

from foreknow.metrics import Estimate, Result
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


class MetacognitionResult(Result):
    headline: Headline
    conditions: list[ScoredForecast]
    wording: str
    """That of the reference condition."""
    base_reason: str | None
    """Why no base model is compared."""
    n_left_out: int
