"""The settings of the metacognition experiment."""

from typing import Literal

from pydantic import Field

from foreknow.config import PathName, Positive, Settings, SettingsGroup


class MetacognitionConfig(SettingsGroup):
    """How the model chooses, and the ways in which it is asked how sure it is."""

    choice: Literal["auto", "open", "offered"] = Field(
        "auto",
        description="`open` scores both options as answers to the open question. `offered` asks 'Is it X or Y?'. "
        "`auto` is `open`, unless you override `prompts.two_choice`.",
    )
    scales: tuple[Literal[4, 9, 20, 100], ...] = Field(
        (9, 4, 20, 100), min_length=1, description="The top of each rating scale. The first is the reference."
    )
    wordings: tuple[str, ...] = Field(
        (
            "How sure are you that your answer is right",
            "How much would you stake on that answer",
            "Someone checks that answer in a book. How likely are they to agree",
        ),
        min_length=1,
        description="The ways of asking for a rating. The first is the reference.",
    )
    temperatures: tuple[Positive, ...] = Field(
        (0.5, 1.0, 2.0), description="The temperatures at which answers and ratings are also sampled."
    )
    base_model: PathName | None = Field(
        None, description="The model before instruction tuning, or '' for none. By default it is guessed from the name."
    )


class MetacognitionSettings(Settings):
    """The settings of `foreknow run metacognition`."""

    metacognition: MetacognitionConfig = Field(MetacognitionConfig(), description="The conditions.")

    @property
    def choice(self) -> Literal["open", "offered"]:
        """How the model chooses between the two options, with `auto` resolved."""
        if self.metacognition.choice != "auto":
            return self.metacognition.choice
        return "offered" if "two_choice" in self.prompts else "open"
