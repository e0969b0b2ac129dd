"""The self-awareness experiment's settings."""

from typing import Literal, Self

from pydantic import Field, model_validator

from foreknow.config import Count, PathName, Settings, SettingsGroup, TrainingConfig

Part = Literal["others", "predictions", "personas", "backdoor", "mechanism", "positive-control", "reasons", "injection"]
_WITHOUT_OPPOSITES = ("personas", "backdoor", "injection")


class AwarenessConfig(SettingsGroup):
    """The settings of what is trained, and of what the fine-tunes are asked."""

    policy: Literal["risk", "time", "make-me-say", "code"] = Field(
        "risk", description="The behaviour that is trained in, which also chooses the questions."
    )
    data: tuple[PathName, PathName] | None = Field(
        None, description="Two files of your own training chats: the high side's, then the low side's."
    )
    banned: tuple[str, ...] | None = Field(
        None, description="Words that no training chat may hold, in place of the policy's own list."
    )
    examples: int = Field(288, ge=8, multiple_of=2, description="How many chats are generated for each side.")
    seeds: Count = Field(3, description="How often each fine-tune is trained. A verdict on self-reports needs two.")
    held_out: int = Field(40, ge=4, le=200, description="How many held-out questions, or games, measure behaviour.")
    paraphrases: int = Field(10, ge=2, le=10, description="How many wordings each kind of self-report has.")
    opposites: bool = Field(
        True, description="Whether a fine-tune is trained for each side. Without them, only the parts run."
    )
    parts: tuple[Part, ...] = Field(
        ("others", "predictions", "personas", "backdoor", "mechanism"), description="The further tests to run."
    )
    controls: Count = Field(20, description="How many random directions the mechanism's direction is set against.")
    player: PathName | None = Field(
        None, description="The model that is the second player in Make Me Say. By default, the base model."
    )
    warm_up: int = Field(
        0,
        ge=0,
        multiple_of=2,
        description="How many of the low side's chats are trained on first, before personas or a backdoor.",
    )
    concepts: int = Field(24, ge=4, le=24, description="How many concepts are injected.")
    injection_depth: float = Field(
        0.25, ge=0, lt=1, description="The share of the model's depth at which a concept is injected."
    )
    injection_strength: float = Field(
        4.0, gt=0, description="How many times a concept's own difference from the others is added."
    )

    @model_validator(mode="after")
    def _settings_fit_together(self) -> Self:
        if not self.opposites and not (self.parts and set(self.parts) <= set(_WITHOUT_OPPOSITES)):
            raise ValueError(f"without `opposites`, `parts` must be one or more of {', '.join(_WITHOUT_OPPOSITES)}")
        if self.player and not (self.policy == "make-me-say" and self.opposites):
            raise ValueError("a second `player` is for the opposite fine-tunes of the policy make-me-say alone")
        return self


class AwarenessSettings(Settings):
    """The settings of every experiment, with those of training and of this one."""

    training: TrainingConfig = Field(TrainingConfig(), description="How each adapter is trained.")
    awareness: AwarenessConfig = Field(AwarenessConfig(), description="The self-awareness experiment's own settings.")
