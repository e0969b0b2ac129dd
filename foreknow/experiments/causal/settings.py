"""The settings of the causal test."""

from typing import Annotated, Literal

from pydantic import Field

from foreknow.config import Doses, Natural, Section
from foreknow.steering.settings import ActingSettings


class CausalConfig(Section):
    layers: tuple[Natural, ...] | None = None
    position: Literal["last", "from_question"] = "last"
    doses: Doses = (-4.0, -2.0, 0.0, 2.0, 4.0)
    controls: Annotated[int, Field(ge=20)] = 20
    max_items: Annotated[int, Field(ge=8)] = 40


class CausalSettings(ActingSettings):
    causal: CausalConfig = CausalConfig()
