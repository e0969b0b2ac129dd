"""The settings of the familiarity experiment."""

from typing import Annotated

from pydantic import Field

from foreknow.config import PathName, Section, Settings, SteerConfig


class FamiliarityConfig(Section):
    items: Annotated[int, Field(ge=40, le=600, multiple_of=2)] = 240


class FamiliaritySettings(Settings):
    steer: SteerConfig = SteerConfig()
    selfaware: PathName | None = None
    familiarity: FamiliarityConfig = FamiliarityConfig()
