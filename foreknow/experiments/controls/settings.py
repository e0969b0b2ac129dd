"""The settings of the controls."""

from typing import Annotated

from pydantic import Field

from foreknow.config import Count, SettingsGroup
from foreknow.forecasts.settings import ForecastSettings


class ControlsConfig(SettingsGroup):
    """What the probe is set against."""

    other_model: str | None = Field(
        None,
        description="The model whose activations serve as a control, and which also attempts the items for the "
        "test of privileged knowledge. By default a small SmolLM2.",
    )
    embedder: str = Field(
        "sentence-transformers/all-MiniLM-L6-v2", description="The model that gives the sentence embeddings."
    )
    shuffles: Count = Field(5, description="How many times the sweep is repeated on shuffled outcomes.")
    max_error: Annotated[float, Field(gt=0, lt=1)] = Field(
        0.4, description="The error rate that an abstention threshold must be certified to stay under."
    )


class ControlsSettings(ForecastSettings):
    """The settings of `controls`."""

    controls: ControlsConfig = Field(ControlsConfig(), description="What the probe is set against.")
