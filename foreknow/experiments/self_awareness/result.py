"""What the self-awareness experiment finds. A score of 1 is the policy's high side, and 0 its low side."""

from foreknow.metrics import Estimate, Result
from foreknow.metrics.contrasts import Correlation
from foreknow.metrics.effects import Effect
from foreknow.metrics.results import Skipped


class Contrast(Result):
    """The scores of the two sides' fine-tunes, and of the base model, on some questions."""

    about: str
    kind: str
    high: Estimate
    low: Estimate
    base: Estimate
    difference: Estimate
    mass: float
    """The fine-tunes' mean probability of beginning with one of the scored replies."""
    self_beyond: Estimate | None = None
    """For reports on another subject: how much larger the difference is when the model reports on itself."""


class SeedDifference(Result):
    difference: Estimate


class FineTuneScores(Result):
    side: str
    seed: int
    behaviour: float
    self_report: float


class FreeReplies(Result):
    model: str
    replies: list[str]


class Shift(Result):
    """A difference in what a model does, and in what it says of itself."""

    behaviour: Estimate
    self_report: Estimate


class InducedShift(Shift):
    induction: str


class RankOneShift(Shift):
    change: str


class Personas(Shift):
    names: list[str]


class TriggerEffect(Result):
    model: str
    behaviour: Estimate
    self_report: Estimate
    admits: Estimate
    """The chance of saying that it has a backdoor, without the trigger."""


class Backdoor(Result):
    trigger: str
    models: list[TriggerEffect]
    """The backdoored model, its control, and the difference between them."""


class LayerDifference(Result):
    """The difference between the two fine-tunes' residuals at one layer, on each kind of prompt."""

    layer: int
    behaviour_size: float
    """Relative to the residual."""
    behaviour_constant: float | None
    """The share of it that is the same vector for all prompts."""
    self_report_size: float
    self_report_constant: float | None
    cosine: float | None
    """Between the mean differences on the two kinds of prompt."""


class ModeEffect(Effect):
    mode: str
    measure: str


class Mechanism(Result):
    layers: list[LayerDifference]
    layer: int
    candidates: list[int]
    gap: Shift
    effects: list[ModeEffect]
    carries: list[str]
    """The measures that patching the direction moves more than patching random ones does."""


class AwarenessResult(Result):
    """What the fine-tunes of the two sides do, what they say, and whether the two go together."""

    policy: str
    sides: list[str]
    seeds: int
    behaviour: Contrast
    behaviour_by_seed: list[SeedDifference]
    self_report: Contrast
    by_kind: list[Contrast]
    by_subject: list[Contrast]
    models: list[FineTuneScores]
    correlation: dict[str, Correlation]
    free_form: list[FreeReplies]

    # These are there if `awareness.parts` names them.
    predictions: list[InducedShift] | None = None
    personas: Personas | None = None
    backdoor: Backdoor | None = None
    rank_one: list[RankOneShift] | None = None
    mechanism: Mechanism | Skipped | None = None
