"""The settings of the experiment that allocates extra work."""

from typing import Literal

from pydantic import Field, model_validator

from foreknow.config import Count, Positive, Settings, SettingsGroup

Monitor = Literal["probe", "stated", "verifier", "length"]
Extra = Literal["samples", "reasoning", "thinking"]


class AllocateConfig(SettingsGroup):
    """What the extra work is, and who decides which items get it."""

    extra: Extra = Field(
        "reasoning",
        description="The extra work: more `samples` with a vote, an answer in the `reasoning` style, or one with "
        "the model's own `thinking` switched on.",
    )
    samples: int = Field(6, ge=2, description="How many samples join the first answer in the vote.")
    temperature: Positive = Field(0.7, description="The temperature of those samples.")
    max_new_tokens: Count | None = Field(None, description="Where an extra answer is cut off. By default its style's.")
    monitors: tuple[Monitor, ...] = Field(
        ("probe", "stated", "verifier", "length"),
        min_length=1,
        description="What decides which items get extra work. The verdict is about the first.",
    )
    share: float = Field(0.5, gt=0, lt=1, description="The share of items given extra work when the verdict is made.")


class AllocateSettings(Settings):
    """The settings of `foreknow run allocate`."""

    allocate: AllocateConfig = Field(AllocateConfig(), description="The extra work and the monitors.")

    @model_validator(mode="after")
    def _one_first_answer(self) -> "AllocateSettings":
        if self.attempt.samples > 1:
            raise ValueError("each item has one first answer here. Set allocate.samples in place of attempt.samples")
        if self.attempt.thinking and self.allocate.extra == "thinking":
            raise ValueError(
                "the first answer must come without thinking, as that is the extra. Remove attempt.thinking"
            )
        return self
