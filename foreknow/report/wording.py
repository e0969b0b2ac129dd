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


def label(source: str) -> str:
    return LABELS.get(source, source)


def number(value: float | None, form: str = ".2f") -> str:
    return format(Estimate(value), form)


def as_row(figures: Figures | None) -> Mapping[str, Any]:
    return figures.to_json() if isinstance(figures, Result) else figures or {}


def shown(figures: Figures | None, key: str, form: str = ".2f") -> str:
    """A figure with its interval, where it has one."""
    return format(Estimate.of(as_row(figures), key), form)


def p_value(p: float | None) -> str:
    return "n/a" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def listing(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
