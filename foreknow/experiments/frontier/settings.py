"""The settings of the frontier."""

from foreknow.config import PathName, Section
from foreknow.forecasts.settings import ForecastSettings


class FrontierConfig(Section):
    large: PathName = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


class FrontierSettings(ForecastSettings):
    frontier: FrontierConfig = FrontierConfig()
