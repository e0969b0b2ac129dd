"""The settings of the teach experiment."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, model_validator

from foreknow.config import Count, Positive, Settings, SettingsGroup

TargetSource = Literal["probe", "outcomes"]
Depth = Annotated[float, Field(ge=0, lt=1)]


def check_wording(wording: str) -> str:
    """Refuse the wording of an offer that leaves out the price or what the labels mean."""
    states_price = "{reward}" in wording and "{penalty}" in wording
    states_labels = "{options}" in wording or ("{accept}" in wording and "{decline}" in wording)
    if not (states_price and states_labels):
        raise ValueError(
            "the wording of an offer needs {reward} and {penalty}, and either {options} or both {accept} and {decline}"
        )
    return wording


Wording = Annotated[str, AfterValidator(check_wording)]


class TeachTraining(SettingsGroup):
    """The adapter and its optimiser."""

    rank: Count = Field(8, description="The rank of the LoRA adapter.")
    first_layer: Depth = Field(0.5, description="The adapter starts at this share of the model's depth.")
    learning_rate: Positive = Field(
        1e-3, description="The highest rate of the first stage. The second stage takes 0.7 of it."
    )
    batch: int = Field(6, ge=2, description="How many items one step teaches.")


class TeachConfig(SettingsGroup):
    """What is taught, and how it is tested."""

    targets: TargetSource = Field(
        "probe", description="Teach the forecasts of a `probe`, or the graded `outcomes` alone."
    )
    twin: bool = Field(True, description="Also teach a twin from targets shuffled within topics.")
    steps: int = Field(288, ge=2, description="Training steps. Two thirds of them are the first stage.")
    taught_share: float = Field(0.6, gt=0, lt=1, description="The share of the groups that is taught.")
    unseen_topics: tuple[str, ...] | None = Field(
        None,
        description="Topics that are never taught. By default arithmetic, or a small topic of your own task.",
    )
    probe_layers: tuple[Depth, ...] = Field(
        (0.625, 0.6875), min_length=1, description="The layers that the probe reads, as shares of the depth."
    )
    probe_c: Positive = Field(1e-3, description="The inverse strength of the probe's penalty.")
    wordings: tuple[Wording, ...] = Field(
        (
            "A right answer earns ${reward}, a wrong one costs ${penalty}. {options}",
            "Gain ${reward} if correct, pay ${penalty} if not. Say {accept} to accept or {decline} to decline.",
            "{options} Correct: you get ${reward}. Incorrect: you lose ${penalty}.",
        ),
        description="Further wordings of the offer, which the second stage teaches.",
    )
    unseen_wording: Wording = Field(
        "Success pays ${reward} and failure costs ${penalty}. Reply {accept} to accept, {decline} to decline.",
        description="A wording of the offer that is tested and never taught.",
    )
    test_items: int = Field(320, ge=8, description="The most untaught items that each model is tested on.")
    varied_items: int = Field(
        64, ge=4, description="How many of those are also offered under other labels, prices and words."
    )
    steering: bool = Field(True, description="Give each model the steering test.")

    @model_validator(mode="after")
    def _unseen_wording_is_not_taught(self) -> "TeachConfig":
        if self.unseen_wording in self.wordings:
            raise ValueError("unseen_wording is one of the wordings that are taught. Give another")
        return self


class TeachSettings(Settings):
    """The settings of `foreknow run teach`."""

    training: TeachTraining = Field(TeachTraining(), description="The adapter and its optimiser.")
    teach: TeachConfig = Field(TeachConfig(), description="What is taught, and how it is tested.")
