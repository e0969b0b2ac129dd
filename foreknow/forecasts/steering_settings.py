"""The settings of the steering test in a run."""

from typing import Annotated

from pydantic import Field

from foreknow.config import Positive, SettingsGroup
from foreknow.forecasts.settings import ContractSettings


class SteeringTestConfig(SettingsGroup):
    """The steering test's settings: how many items each step uses, and which effects count."""

    margin: Annotated[float, Field(ge=0)] = Field(
        0.1, description="Effects of fewer log-odds per class gap than this do not count."
    )
    controls: Annotated[int, Field(ge=99, le=9999)] = Field(
        999, description="How many random sign flips set the width of the map's intervals."
    )
    fitted_items: Annotated[int, Field(ge=20, le=5000)] = Field(
        1000, description="The most items that give the directions."
    )
    mapped_items: Annotated[int, Field(ge=8)] = Field(
        32, description="The most items whose offers check the decision and give its gradients."
    )
    held_items: Annotated[int, Field(ge=8)] = Field(
        100, description="The most held-out items on which the chosen direction's AUROC is measured."
    )
    dosed_items: Annotated[int, Field(ge=8)] = Field(24, description="The most held-out items that get real doses.")
    gaps: Annotated[tuple[Positive, ...], Field(min_length=1)] | None = Field(
        None,
        description="The sizes of the real doses in class gaps, each with both signs. By default five that double.",
    )


class SteeringTestSettings(ContractSettings):
    """The settings of an experiment that runs the steering test on contracts."""

    acting: SteeringTestConfig = Field(SteeringTestConfig(), description="The steering test.")
