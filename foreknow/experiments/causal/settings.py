"""The settings of the causal test."""

from typing import Annotated, Literal

from pydantic import Field

from foreknow.config import Doses, Natural, SettingsGroup
from foreknow.forecasts.steering_settings import SteeringTestSettings


class CausalConfig(SettingsGroup):
    """The settings of where and how far `foreknow causal` steers along the probe's direction."""

    layers: tuple[Natural, ...] | None = Field(
        None, description="The layers to steer. By default the best one, and a third and half of the way up."
    )
    position: Literal["last", "from_question"] = Field(
        "last", description="Steer the offer's last token, or every token from the question on."
    )
    doses: Doses = Field((-4.0, -2.0, 0.0, 2.0, 4.0), description="The doses, in standard deviations.")
    controls: Annotated[int, Field(ge=20)] = Field(
        20, description="How many random directions are steered beside the probe's."
    )
    max_items: Annotated[int, Field(ge=8)] = Field(40, description="The most held-out items to offer.")


class CausalSettings(SteeringTestSettings):
    """The settings of `foreknow causal`."""

    causal: CausalConfig = Field(CausalConfig(), description="Interventions along the probe's direction.")
