"""The settings of the frontier."""

from pydantic import Field

from foreknow.config import PathName, SettingsGroup
from foreknow.forecasts.settings import ForecastSettings


class FrontierConfig(SettingsGroup):
    """The settings under `frontier`."""

    large: PathName = Field(
        "HuggingFaceTB/SmolLM2-1.7B-Instruct", description="The model that items may be sent on to."
    )


class FrontierSettings(ForecastSettings):
    """The main job's settings, which both models share, and the second model."""

    frontier: FrontierConfig = FrontierConfig()
