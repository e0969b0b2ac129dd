"""KnowRL's settings."""

from typing import Annotated

from pydantic import Field

from foreknow.config import Count, Natural, PathName, Positive, Section, Settings, Share, TrainingConfig


class KnowRLConfig(Section):
    iterations: Count = 30
    candidates: Annotated[int, Field(ge=4, multiple_of=2)] = 56
    judgments: Annotated[int, Field(ge=2)] = 8
    examples: Natural = 3
    task_tokens: Count = 48
    seed_tasks: PathName | None = None
    similarity: Share = 0.7
    perplexity: Share | None = 0.95
    kl: Annotated[float, Field(ge=0)] = 0.01
    clip: Positive = 0.2
    shuffle_rewards: bool = False
    fresh_tasks: Annotated[int, Field(ge=4, multiple_of=2)] = 200
    selfaware_items: Count | None = None


class KnowRLSettings(Settings):
    training: TrainingConfig = TrainingConfig()
    knowrl: KnowRLConfig = KnowRLConfig()
    selfaware: PathName | None = None
