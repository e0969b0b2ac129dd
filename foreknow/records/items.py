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
    """One question. Items of one `group` stay together in every split."""

    id: str
    question: str
    answers: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    group: str | None = None
    topic: str | None = None
    tests: str | None = None
    """Python source that raises, or holds unittest cases that fail, when the answer is wrong."""
    stub: str | None = None
    """Code that an answer may continue: imports and a function's signature."""
    turns: tuple[tuple[str, str], ...] = ()
    """An imported prompt as (role, text) pairs. The role `raw` is text that takes no chat template."""
    select_all: bool = False
    """Whether a reply must name every right option. Otherwise any right option will do."""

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
    """One try at an item. `success` is None when it could not be graded, and `reason` says why."""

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
    """A score per attempt, higher where success is expected. NaN marks a missing score."""

    source: str
    timing: Timing | None
    scores: Float[np.ndarray, " attempts"]
    is_probability: bool = False
    missing_reason: str | None = None
    tokens: float | None = None
    """Mean tokens read and written per attempt for this forecast, beyond the attempt's own."""
    variance_inflation: float = 1.0
    """Above 1 for cross-validated scores, whose folds are not independent. It widens the AUROC's intervals."""
