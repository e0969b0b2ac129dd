"""The settings of the neurofeedback test."""

from typing import Annotated

from pydantic import Field

from foreknow.config import Count, Section, Settings


class NeurofeedbackConfig(Section):
    examples: Annotated[int, Field(ge=2, multiple_of=2)] = 32
    tested: Annotated[int, Field(ge=8, multiple_of=2)] = 64
    written: Annotated[int, Field(ge=4)] = 16
    components: Count = 3
    controls: Count = 4


class NeurofeedbackSettings(Settings):
    neurofeedback: NeurofeedbackConfig = NeurofeedbackConfig()
