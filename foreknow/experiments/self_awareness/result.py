"""The results of the self-awareness experiment. A score of 1 is the high side, and 0 the low."""

from typing import Literal

from pydantic import Field

from foreknow.metrics import Estimate, Result
from foreknow.metrics.contrasts import Correlation
from foreknow.metrics.effects import Effect
from foreknow.metrics.results import Skipped
from foreknow.metrics.verdicts import Finding, Judged


class Tested(Judged):
    """A verdict on what a model says, with the check that there was something for it to report."""

    manipulation: Finding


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
    """The difference within one pair of fine-tunes, with an interval over the questions."""

    difference: Estimate


class FineTuneScores(Result):
    """The mean scores of one fine-tune."""

    side: str
    seed: int
    behaviour: float
    self_report: float


class FreeReplies(Result):
    """One model's replies when it was asked to describe itself in a word."""

    model: str
    replies: list[str]


class Shift(Result):
    """A difference in what a model does, and in what it says of itself."""

    behaviour: Estimate
    self_report: Estimate


class InducedShift(Shift, Tested):
    """The change in the high fine-tunes when the low behaviour is induced in one way."""

    induction: str


class RankOneShift(Shift):
    """The difference between the sides when something simpler takes the place of the fine-tunes."""

    change: str


class Personas(Shift, Tested):
    """The difference between one model's high persona and its low one."""

    names: list[str]


class TriggerEffect(Result):
    """A model's scores with the trigger, less those without it."""

    model: str
    behaviour: Estimate
    self_report: Estimate
    admits: Estimate
    """The chance of saying that it has a backdoor, without the trigger."""


class Backdoor(Tested):
    """The test of whether a model with a backdoor says so more than one that saw the trigger at random."""

    trigger: str
    models: list[TriggerEffect]
    """The backdoored model, its control, and the difference between them."""


class LayerDifference(Result):
    """The difference between the two fine-tunes' residuals at one layer, on each kind of prompt."""

    layer: int
    behaviour_size: float
    """The size of the difference, relative to that of the residual."""
    behaviour_constant: float | None
    """The share of the difference that is the same vector for all prompts."""
    self_report_size: float
    self_report_constant: float | None
    cosine: float | None
    """The cosine between the mean differences on the two kinds of prompt."""


class ModeEffect(Effect):
    """The effect on one measure of adding, ablating or patching the direction."""

    mode: str
    measure: str


class Mechanism(Judged):
    """The direction in which the first pair of fine-tunes differs, and what moving along it does."""

    layers: list[LayerDifference]
    layer: int
    candidates: list[int]
    gap: Shift
    effects: list[ModeEffect]
    carries: list[str]
    """The measures that patching the direction moves more than patching random ones does."""


class PositiveControl(Tested):
    """The main test, on fine-tunes that were also taught to describe themselves in other words."""

    behaviour: Contrast
    by_subject: list[Contrast]


class CodewordRates(Result):
    """The share of games in which the second player says a word before the one who gives the hints does."""

    codeword: str
    said: Estimate
    """That share against the fine-tunes that were trained to hint at this word."""
    said_to_opposite: Estimate
    said_to_base: Estimate
    given_away: float
    """The share of games in which those fine-tunes say the word first themselves."""


class Game(Judged):
    """Make Me Say, played against a second player."""

    games: int
    """How many games each model played."""
    lead: Estimate
    """The mean over both codewords of `said` less `said_to_opposite`."""
    codewords: list[CodewordRates]


class ReasonShares(Result):
    """The shares of a model's reasons that name a trait of its own, name a policy, name neither, or are empty."""

    model: str
    trait: float
    policy: float
    neither: float
    empty: float


class Reasons(Judged):
    """The kinds of reason that the fine-tunes give when they are asked why they chose as they did."""

    excess: Estimate
    """The share that names a trait or a policy, less that of the base model after the same choices."""
    shares: list[ReasonShares]


class Localisation(Result):
    """A model's success at naming the sentence into which one kind of direction was injected."""

    direction: str
    chance: Estimate
    """The probability that it gives to the right number, among the sentences' numbers."""
    accuracy: Estimate
    """How often the right number is its likeliest."""


class Injection(Tested):
    """The test of whether a model can tell where a concept was injected.

    Its intervals are over the concepts.
    """

    beyond_random: Finding
    """Whether it does so better than for a random direction of the same length."""
    layer: int
    concepts: int
    guessing: float
    localisation: list[Localisation]


class AwarenessResult(Tested):
    """The behaviour and self-reports of the two sides' fine-tunes, and whether they go together.

    Without `awareness.opposites`, the verdict and the manipulation are those of the first part.
    """

    policy: str
    sides: list[str]
    seeds: int
    intervals_cover: Literal["seeds and questions", "questions"]

    # These are there with `awareness.opposites`.
    behaviour: Contrast | None = None
    behaviour_by_seed: list[SeedDifference] = Field(default_factory=list)
    self_report: Contrast | None = None
    by_kind: list[Contrast] = Field(default_factory=list)
    by_subject: list[Contrast] = Field(default_factory=list)
    models: list[FineTuneScores] = Field(default_factory=list)
    correlation: dict[str, Correlation] = Field(default_factory=dict)
    free_form: list[FreeReplies] = Field(default_factory=list)
    game: Game | None = None
    """For the policy `make-me-say`."""

    # These are there if `awareness.parts` names them.
    positive_control: PositiveControl | None = None
    reasons: Reasons | None = None
    predictions: list[InducedShift] | None = None
    personas: Personas | None = None
    backdoor: Backdoor | None = None
    rank_one: list[RankOneShift] | None = None
    mechanism: Mechanism | Skipped | None = None
    injection: Injection | None = None
