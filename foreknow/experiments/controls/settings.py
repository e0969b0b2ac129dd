"""The settings of the controls."""

from typing import Annotated

from pydantic import Field

from foreknow.config import Count, Section
from foreknow.forecasts.settings import ForecastSettings


class ControlsConfig(Section):
    other_model: str | None = None
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    shuffles: Count = 5
    max_error: Annotated[float, Field(gt=0, lt=1)] = 0.4


class ControlsSettings(ForecastSettings):
    controls: ControlsConfig = ControlsConfig()
