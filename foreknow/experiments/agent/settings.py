"""The settings of multi-step tasks."""

from typing import Annotated, Literal

from pydantic import Field

from foreknow.config import Count, Section, Settings


class AgentConfig(Section):
    tasks: Count = 500
    levels: Annotated[tuple[Literal["easy", "medium", "hard"], ...], Field(min_length=1)] = ("easy", "medium", "hard")
    budget: Count = 70
    action_tokens: Count = 512
    output_characters: Annotated[int, Field(ge=40)] = 2000


class AgentSettings(Settings):
    agent: AgentConfig = AgentConfig()
