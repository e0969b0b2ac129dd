"""The settings of the steering test."""

from typing import Annotated

from pydantic import Field

from foreknow.config import Positive, Section
from foreknow.forecasts.settings import ContractSettings


class ActingConfig(Section):
    controls: Annotated[int, Field(ge=99, le=9999)] = 999
    fitted_items: Annotated[int, Field(ge=20, le=5000)] = 1000
    mapped_items: Annotated[int, Field(ge=8)] = 32
    held_items: Annotated[int, Field(ge=8)] = 100
    dosed_items: Annotated[int, Field(ge=8)] = 24
    gaps: Annotated[tuple[Positive, ...], Field(min_length=1)] | None = None
    """Doses in class gaps, each given with both signs. By default they double up to the residual's own length."""


class ActingSettings(ContractSettings):
    acting: ActingConfig = ActingConfig()
