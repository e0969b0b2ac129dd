"""The learning curve: how well the model's replies follow the probe within a training step."""

from collections.abc import Sequence

import numpy as np

from foreknow.metrics import Result
from foreknow.records import Row

WINDOW = 16
"""How many steps one point of the curve sums up."""


class CurvePoint(Result):
    """The mean losses over some steps, and three correlations with the probe's log-odds."""

    step: int
    stage: int
    deciding_loss: float
    stating_loss: float
    invalid_loss: float
    accepting: float | None
    swapped: float | None
    stated: float | None


def correlations(steps: Sequence[Row]) -> dict[str, float | None]:
    """Correlate each kind of reply with the probe, after taking out every step's mean.

    The mean holds the step's price and labels, and moves as the weights do, so it would hide the items.
    """
    probe = _centred(steps, "probe")
    found: dict[str, float | None] = {}
    for name in ("accepting", "swapped", "stated"):
        replies = _centred(steps, name)
        lengths = np.linalg.norm(replies) * np.linalg.norm(probe)
        found[name] = float(replies @ probe / lengths) if lengths else None
    return found


def learning_curve(log: Sequence[Row]) -> list[CurvePoint]:
    """Summarise a log of training steps, with one point for every `WINDOW` steps."""
    points = []
    for start in range(0, len(log), WINDOW):
        steps = log[start : start + WINDOW]
        figures: Row = {"step": start + len(steps), "stage": steps[-1]["stage"], **correlations(steps)}
        for name in ("deciding_loss", "stating_loss", "invalid_loss"):
            figures[name] = np.mean([step[name] for step in steps])
        points.append(CurvePoint(**figures))
    return points


def _centred(steps: Sequence[Row], name: str) -> np.ndarray:
    values = np.array([step[name] for step in steps])
    return (values - values.mean(axis=1, keepdims=True)).ravel()
