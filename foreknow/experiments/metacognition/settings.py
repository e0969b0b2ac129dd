"""The settings of the metacognition experiment."""

from typing import Annotated, Literal

from pydantic import Field

from foreknow.config import PathName, Positive, Section, Settings


class MetacognitionConfig(Section):
    scales: Annotated[tuple[Literal[4, 9, 20, 100], ...], Field(min_length=1)] = (9, 4, 20, 100)
    wordings: Annotated[tuple[str, ...], Field(min_length=1)] = (
        "How sure are you that your answer is right",
        "How much would you stake on that answer",
        "Someone checks that answer in a book. How likely are they to agree",
    )
    temperatures: tuple[Positive, ...] = (0.5, 1.0, 2.0)
    base_model: PathName | None = None


class MetacognitionSettings(Settings):
    metacognition: MetacognitionConfig = MetacognitionConfig()
