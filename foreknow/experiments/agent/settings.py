"""The settings of multi-step tasks."""

from typing import Annotated, Literal

from pydantic import Field

from foreknow.config import Count, Natural, Settings, SettingsGroup, TrainingConfig


class AgentConfig(SettingsGroup):
    """The agent's tasks, and its limits."""

    tasks: Count = Field(500, description="How many repositories to generate.")
    levels: Annotated[tuple[Literal["easy", "medium", "hard"], ...], Field(min_length=1)] = Field(
        ("easy", "medium", "hard"), description="The kinds of task, which take turns."
    )
    budget: Count = Field(70, description="The most tool calls for one task.")
    action_tokens: Count = Field(512, description="The most tokens in one tool call.")
    output_characters: Annotated[int, Field(ge=40)] = Field(
        2000, description="A tool's output is cut to this length, in the middle."
    )
    checked_submit: bool = Field(
        False, description="Whether `submit` runs the repository's visible check, and is refused while that fails."
    )
    lessons: Natural = Field(
        0, description="How many demonstrated repairs, of functions that no task holds, the model is first trained on."
    )
    training: TrainingConfig = Field(TrainingConfig(), description="How the lessons are trained.")


class AgentSettings(Settings):
    """The settings of the experiment `agent`."""

    agent: AgentConfig = Field(AgentConfig(), description="The agent's tasks and limits.")
