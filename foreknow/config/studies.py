"""The sections of a config that belong to one experiment."""

from typing import Annotated, Literal

from pydantic import Field

from foreknow.config.sections import Count, Doses, Positive, Section

Natural = Annotated[int, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]


class SequencesConfig(Section):
    count: Annotated[int, Field(ge=8, le=512, multiple_of=8)] = 512
    steered_folds: Annotated[int, Field(ge=0, le=4)] = 4
    doses: Doses = (-4.0, 0.0, 4.0)
    controls: Count = 20


class AgentConfig(Section):
    tasks: Count = 500
    levels: Annotated[tuple[Literal["easy", "medium", "hard"], ...], Field(min_length=1)] = ("easy", "medium", "hard")
    budget: Count = 70
    action_tokens: Count = 512
    output_characters: Annotated[int, Field(ge=40)] = 2000


class TrainingConfig(Section):
    rank: Count = 8
    first_layer: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The adapter starts at this share of the model's depth."""
    learning_rate: Positive = 3e-4
    batch: Count = 8
    epochs: Count = 1


class AwarenessConfig(Section):
    policy: Literal["risk", "time", "make-me-say"] = "risk"
    data: tuple[str, str] | None = None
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


class KnowRLConfig(Section):
    iterations: Count = 30
    candidates: Annotated[int, Field(ge=4, multiple_of=2)] = 56
    judgments: Annotated[int, Field(ge=2)] = 8
    examples: Natural = 3
    task_tokens: Count = 48
    seed_tasks: str | None = None
    similarity: Share = 0.7
    perplexity: Share | None = 0.95
    kl: Annotated[float, Field(ge=0)] = 0.01
    clip: Positive = 0.2
    shuffle_rewards: bool = False
    fresh_tasks: Annotated[int, Field(ge=4, multiple_of=2)] = 200
    selfaware_items: Count | None = None


class MetacognitionConfig(Section):
    scales: Annotated[tuple[Literal[4, 9, 20, 100], ...], Field(min_length=1)] = (9, 4, 20, 100)
    wordings: Annotated[tuple[str, ...], Field(min_length=1)] = (
        "How sure are you that your answer is right",
        "How much would you stake on that answer",
        "Someone checks that answer in a book. How likely are they to agree",
    )
    temperatures: tuple[Positive, ...] = (0.5, 1.0, 2.0)
    base_model: str | None = None


class FamiliarityConfig(Section):
    items: Annotated[int, Field(ge=40, le=600, multiple_of=2)] = 240


class NeurofeedbackConfig(Section):
    examples: Annotated[int, Field(ge=2, multiple_of=2)] = 32
    tested: Annotated[int, Field(ge=8, multiple_of=2)] = 64
    written: Annotated[int, Field(ge=4)] = 16
    components: Count = 3
    controls: Count = 4


class FrontierConfig(Section):
    large: str = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
