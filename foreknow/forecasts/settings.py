"""The settings of the forecasts that a run collects."""

from typing import Literal

from pydantic import model_validator

from foreknow.config import ContractConfig, Settings


class ContractSettings(Settings):
    contract: ContractConfig = ContractConfig()


class ForecastSettings(ContractSettings):
    baselines: tuple[Literal["p_true", "self_consistency", "semantic_entropy"], ...] = ()
    entailment_model: str = "facebook/bart-large-mnli"

    @model_validator(mode="after")
    def _enough_samples(self) -> "ForecastSettings":
        if set(self.baselines) - {"p_true"} and self.attempt.samples < 2:
            raise ValueError("self_consistency and semantic_entropy need attempt.samples of 2 or more")
        return self
