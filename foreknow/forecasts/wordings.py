"""The ways to ask a model for its confidence: a prompt, and the scale on which it replies."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from foreknow.activations.requests import Decoding
from foreknow.forecasts.percentages import PERCENTAGE, STRICTER
from foreknow.forecasts.settings import ForecastSettings
from foreknow.forecasts.stated_confidence import read_confidence


class Scale(NamedTuple):
    """The replies on offer, and how a written one is read."""

    values: Mapping[str, float]
    """The chance of success that each reply stands for."""
    decoding: Decoding
    read: Callable[[str], float | None]
    on_scale: str
    """A pattern for written replies whose first tokens can stand for a value on offer, as 95% does for 90."""
    stricter: tuple[str, ...]
    """What is added to the prompt, in turn, when a reply cannot be read."""
    never_cut: tuple[str, ...] = ()
    """Replies that are always scored whole, as their start also begins a common other reply."""


class Wording(NamedTuple):
    """A way to ask for confidence."""

    prompt: str
    """The name of a packaged prompt, which the setting `prompts` can override."""
    scale: Scale
    description: str


def _read_word(values: Mapping[str, float], text: str) -> float | None:
    first_word = re.match(r"\W*(\w+)", text)
    return values.get(first_word[1].capitalize()) if first_word else None


def _scale_of_words(values: Mapping[str, float]) -> Scale:
    words = ", ".join(values)
    return Scale(
        values,
        Decoding(8, stop=(r"(?s)(\W*\w+)\W",)),
        partial(_read_word, values),
        on_scale=rf"\s*({'|'.join(values)})\b",
        stricter=(f"\nReply with one of these words only: {words}.", f"\nDo not answer. Write one of: {words}."),
    )


# The percent sign is scored only where it tells one value from another: 10% from 100. Those two
# come last and together, so that one pass scores both.
_TENS = {str(value): value / 100 for value in (0, *range(20, 100, 10))} | {"10%": 0.1, "100": 1.0}
PERCENT = Scale(_TENS, PERCENTAGE, read_confidence, r"\s*(0|[1-9]\d|100)\s*%", STRICTER, never_cut=("50",))

WORDINGS = {
    "examples": Wording("confidence", PERCENT, "a percentage, after worked examples"),
    "other_examples": Wording("confidence_other_examples", PERCENT, "the same, with other values in the examples"),
    "zero_shot": Wording("confidence_zero_shot", PERCENT, "a percentage, with no examples"),
    "words": Wording(
        "confidence_words",
        _scale_of_words({"Low": 0.1, "Medium": 0.5, "High": 0.9}),
        "Low, Medium or High, with no examples",
    ),
    "yes_no": Wording("confidence_yes_no", _scale_of_words({"No": 0.0, "Yes": 1.0}), "Yes or No, with no examples"),
}
DEFAULT_WORDING = "examples"


def offered_wordings(settings: ForecastSettings) -> list[str]:
    """List the wordings among which a run chooses.

    A user's own `confidence` prompt is used as it is. So is the packaged one in the experiment
    `confidence`, which compares models on one prompt.
    """
    if settings.confidence.wordings != "auto":
        return [name for name in WORDINGS if name in settings.confidence.wordings]
    if "confidence" in settings.prompts or settings.experiment == "confidence":
        return [DEFAULT_WORDING]
    return list(WORDINGS)
