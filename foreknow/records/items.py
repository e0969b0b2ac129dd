"""Questions, the attempts at them, and forecasts of their success."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import numpy as np
    from jaxtyping import Float

Timing = Literal["before", "during", "after"]


@dataclass(frozen=True)
class Item:
    """One question. Items of one `group` stay together in every split.

    Attributes:
        id: A name that is unique in the task.
        question: The text that the model is asked.
        answers: The accepted answers.
        choices: The options, if it is a multiple-choice question.
        group: Items that are not independent share a value.
        topic: The subject, for figures within topics.
        tests: Python source that raises, or holds unittest cases that fail, when the answer is wrong.
        stub: Code that an answer may continue: imports and a function's signature.
        turns: An imported prompt as (role, text) pairs. The role `raw` is text that takes no chat template.
        select_all: Whether a reply must name every right option. Otherwise any right option will do.
    """

    id: str
    question: str
    answers: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    group: str | None = None
    topic: str | None = None
    tests: str | None = None
    stub: str | None = None
    turns: tuple[tuple[str, str], ...] = ()
    select_all: bool = False

    def __post_init__(self) -> None:
        answers = (self.answers,) if isinstance(self.answers, str) else self.answers
        object.__setattr__(self, "id", str(self.id))
        object.__setattr__(self, "answers", tuple(map(str, answers)))
        object.__setattr__(self, "choices", tuple(map(str, self.choices)))
        object.__setattr__(self, "turns", tuple(map(tuple, self.turns)))

    def to_json(self) -> dict[str, Any]:
        """Return the fields that are set, as `items.jsonl` holds them."""
        return {name: value for name, value in asdict(self).items() if value or name == "answers"}


@dataclass(frozen=True)
class Attempt:
    """One try at an item. `success` is None when it could not be graded, and `reason` says why.

    Attributes:
        item_id: The item's `id`.
        text: The model's answer.
        sample: Which try at the item this is, counted from 0.
        stop: `length` if the token limit cut the answer off, and otherwise `end`.
        prompt_tokens, answer_tokens: How many tokens were read and written.
    """

    item_id: str
    text: str
    sample: int = 0
    stop: Literal["end", "length"] = "end"
    prompt_tokens: int = 0
    answer_tokens: int = 0
    success: bool | None = None
    reason: str | None = None

    @property
    def cut_off(self) -> bool:
        """Whether the token limit ended the reply."""
        return self.stop == "length"


@dataclass(frozen=True, eq=False)
class Forecast:
    """A score per attempt, higher where success is expected. NaN marks a missing score.

    Attributes:
        source: Its name in the results.
        timing: Whether it is made `before`, `during` or `after` the attempt.
        scores: One for each attempt.
        is_probability: Whether the scores are chances of success, whose calibration is then measured.
        missing_reason: Why scores are missing, if any are.
        tokens: Mean tokens read and written per attempt for this forecast, beyond the attempt's own.
        variance_inflation: Above 1 for cross-validated scores, whose folds are not independent. It widens the
            AUROC's intervals.
    """

    source: str
    timing: Timing | None
    scores: Float[np.ndarray, " attempts"]
    is_probability: bool = False
    missing_reason: str | None = None
    tokens: float | None = None
    variance_inflation: float = 1.0
