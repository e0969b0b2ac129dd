"""The settings of the neurofeedback test."""

from pydantic import Field

from foreknow.config import Count, Settings, SettingsGroup


class NeurofeedbackConfig(SettingsGroup):
    """The sizes of the two tasks, and the directions that they are done on."""

    examples: int = Field(32, ge=2, multiple_of=2, description="How many labelled examples the model is shown.")
    tested: int = Field(64, ge=8, multiple_of=2, description="How many held-out items it then labels.")
    written: int = Field(16, ge=4, description="How many questions it writes for each label.")
    components: Count = Field(3, description="How many principal components are tested beside the probe.")
    controls: Count = Field(4, description="How many random directions are tested.")


class NeurofeedbackSettings(Settings):
    """The settings of `foreknow run neurofeedback`."""

    neurofeedback: NeurofeedbackConfig = Field(NeurofeedbackConfig(), description="The sizes of the test.")
