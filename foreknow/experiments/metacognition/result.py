"""The settings of the metacognition experiment, and what it finds."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from foreknow.config import PathName, Positive, Section, Settings
from foreknow.metrics import Estimate, Result
from foreknow.runner import Headline


class MetacognitionConfig(Section):
    scales: Annotated[tuple[Literal[4, 9, 20, 100], ...], Field(min_length=1)] = (9, 4, 20, 100)
    wordings: Annotated[tuple[str, ...], Field(min_length=1)] = (
        "How sure are you that your answer is right",
        "How much would you stake on that answer",
        "Someone checks that answer in a book. How likely are they to agree",
    )
    temperatures: tuple[Positive, ...] = (0.5, 1.0, 2.0)
    base_model: PathName | None = None


class MetacognitionSettings(Settings):
    metacognition: MetacognitionConfig = MetacognitionConfig()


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
