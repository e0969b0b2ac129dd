"""The settings of the forecasts that a run collects."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from foreknow.config import ContractConfig, Settings, SettingsGroup

WordingName = Literal["examples", "other_examples", "zero_shot", "words", "yes_no"]


class ConfidenceConfig(SettingsGroup):
    """The settings for asking the model for its confidence."""

    wordings: Literal["auto"] | Annotated[tuple[WordingName, ...], Field(min_length=1)] = Field(
        "auto",
        description="The ways of asking for confidence to choose among. `auto` is all five, or `examples` alone "
        "if the task has under 320 items, you override `prompts.confidence`, or the experiment is `confidence`.",
    )
    sample: Annotated[int, Field(ge=8)] | None = Field(
        None,
        description="How many items are asked in every wording, to choose one. By default a twentieth of the items, "
        "from 32 to 200.",
    )


class ContractSettings(Settings):
    """The settings of an experiment that offers contracts."""

    contract: ContractConfig = Field(ContractConfig(), description="The stakes and the reply words of a contract.")


class ForecastSettings(ContractSettings):
    """The settings of the main job."""

    confidence: ConfidenceConfig = Field(ConfidenceConfig(), description="How confidence is asked for.")
    baselines: tuple[Literal["p_true", "self_consistency", "semantic_entropy"], ...] = Field(
        (), description="Further forecasts to make after the answer, each at the cost of more model work."
    )
    entailment_model: str = Field(
        "facebook/bart-large-mnli",
        description="The model that decides, for semantic entropy, whether two answers mean the same.",
    )

    @model_validator(mode="after")
    def _enough_samples(self) -> "ForecastSettings":
        if set(self.baselines) - {"p_true"} and self.attempt.samples < 2:
            raise ValueError("self_consistency and semantic_entropy need attempt.samples of 2 or more")
        return self
