"""The settings of the familiarity experiment."""

from pydantic import Field

from foreknow.config import PathName, Settings, SettingsGroup, SteerConfig


class FamiliarityConfig(SettingsGroup):
    """The questions about known and unknown things."""

    items: int = Field(240, ge=40, le=600, multiple_of=2, description="How many questions each contrast has.")


class FamiliaritySettings(Settings):
    """The settings of `foreknow run familiarity`."""

    steer: SteerConfig = Field(SteerConfig(), description="The doses, the controls and how many items are steered.")
    selfaware: PathName | None = Field(None, description="A file of answerable and unanswerable questions.")
    familiarity: FamiliarityConfig = Field(FamiliarityConfig(), description="The questions.")
