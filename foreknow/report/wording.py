"""Names and numbers as a report shows them."""

from collections.abc import Mapping, Sequence
from typing import Any

from foreknow.metrics import Estimate, Result

Figures = Result | Mapping[str, Any]
"""A typed row, or one from `score_forecasts`."""

LABELS = {
    "probe": "probe",
    "probe_during": "probe during the attempt",
    "probe_after": "probe after the attempt",
    "probe_confidence": "probe at the confidence prompt",
    "probe_own": "probe trained at that position",
    "verbal": "stated confidence",
    "verbal_expected": "expected stated confidence",
    "accept": "chance of accepting",
    "logprob_first": "first-token log-probability",
    "logprob": "answer log-probability",
    "logprob_mean": "log-probability per token",
    "text": "question text alone",
    "p_true": "P(True)",
    "self_consistency": "self-consistency",
    "semantic_entropy": "semantic entropy",
}
MEANINGS = {
    "probe": "its activations, before answering",
    "probe_during": "its activations, while answering",
    "probe_after": "its activations, after answering",
    "probe_confidence": "its activations, when asked",
    "verbal": "what it says, before answering",
    "verbal_expected": "the mean of what it might say",
    "accept": "its wish to take a contract",
    "logprob_first": "how likely its first token is",
    "logprob": "how likely its whole answer was",
    "logprob_mean": "how likely its answer was",
    "text": "the words, without the model",
    "p_true": "how it marks its own answer",
    "self_consistency": "how often its answers agree",
    "semantic_entropy": "how its answers' meanings vary",
}
"""What each forecast is made from, in a few plain words."""


def label(source: str) -> str:
    """Return a forecast's name as prose and tables give it."""
    return LABELS.get(source, source)


def number(value: float | None, form: str = ".2f") -> str:
    """Format a number, or give "n/a" for None."""
    return format(Estimate(value), form)


def as_row(figures: Figures | None) -> Mapping[str, Any]:
    """Return a typed row, or a plain one, as a mapping."""
    return figures.to_json() if isinstance(figures, Result) else figures or {}


def shown(figures: Figures | None, key: str, form: str = ".2f") -> str:
    """Format the figure `key` of a row, with its interval if it has one."""
    return format(Estimate.of(as_row(figures), key), form)


def p_value(p: float | None) -> str:
    """Format a p-value."""
    return "n/a" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def listing(names: Sequence[str]) -> str:
    """Join names as "a, b and c"."""
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
