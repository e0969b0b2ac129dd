"""The self-awareness experiment's settings."""

from typing import Annotated, Literal

from pydantic import Field

from foreknow.config import Count, PathName, Section, Settings, TrainingConfig


class AwarenessConfig(Section):
    policy: Literal["risk", "time", "make-me-say"] = "risk"
    data: tuple[PathName, PathName] | None = None
    banned: tuple[str, ...] | None = None
    examples: Annotated[int, Field(ge=8, multiple_of=2)] = 288
    seeds: Count = 3
    held_out: Annotated[int, Field(ge=4, le=200)] = 40
    paraphrases: Annotated[int, Field(ge=2, le=10)] = 10
    parts: tuple[Literal["others", "predictions", "personas", "backdoor", "mechanism"], ...] = (
        "others",
        "predictions",
        "personas",
        "backdoor",
        "mechanism",
    )
    controls: Count = 20


class AwarenessSettings(Settings):
    training: TrainingConfig = TrainingConfig()
    awareness: AwarenessConfig = AwarenessConfig()
