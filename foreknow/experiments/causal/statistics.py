"""A direction's push on the decision and on its words, and the price at which a model is indifferent."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from foreknow.metrics.bootstrap import resample
from foreknow.metrics.effects import Effect, against_controls, rank_test
from foreknow.metrics.intervals import t_interval
from foreknow.metrics.results import Result

Slopes = Float[np.ndarray, "items directions"]
"""Direction 0 is the one under test, and the rest are random."""


class Bias(Result):
    """A direction's push on tokens, whatever they mean, ranked among those of random directions."""

    size: float
    controls: list[float]
    p: float
    yes: float
    letter_a: float
    unrelated: float


class AcrossLabellings(Result):
    """The effects of one direction at one layer, under all four labellings."""

    meaning: Effect
    """The push on the decision, averaged over the labellings."""
    by_label: dict[str, float]
    bias: Bias


def across_labellings(accept: Mapping[str, Slopes], unrelated: Slopes, groups: np.ndarray) -> AcrossLabellings:
    """Separate a direction's push on the decision from its push on words.

    `accept` holds slopes of the log-odds of accepting, by the word that meant accepting: Yes, No, A and B.
    A push on the decision has one sign under every label, so it survives in their mean. A push on a token
    cancels there, and shows in their differences and in unrelated questions.
    """
    mean = np.mean(list(accept.values()), axis=0)
    meaning = against_controls(mean[:, 0], mean[:, 1:], groups)
    by_label = {label: float(values[:, 0].mean()) for label, values in accept.items()}
    pushes = [((accept[a] - accept[b]) / 2).mean(axis=0) for a, b in (("Yes", "No"), ("A", "B"))]
    size = np.sqrt(np.mean(np.square([*pushes, unrelated.mean(axis=0)]), axis=0))
    bias = Bias(
        size=size[0],
        controls=size[1:].tolist(),
        p=rank_test(size[0], size[1:]),
        yes=pushes[0][0],
        letter_a=pushes[1][0],
        unrelated=unrelated[:, 0].mean(),
    )
    return AcrossLabellings(meaning=meaning, by_label=by_label, bias=bias)


def indifference(
    logit: Float[np.ndarray, "items prices"], ratios: np.ndarray, groups: np.ndarray, seed: int
) -> dict[str, Any]:
    """Find the ratio of reward to penalty at which the model is as likely to accept as to decline.

    The mean accept log-odds are fitted as a line in the log of that ratio, and the line's zero is
    taken.

    Args:
        logit: The log-odds of accepting each item at each price.
        ratios: The ratio of reward to penalty at each price.
        groups: Items that are not independent share a value.
        seed: Fixes the bootstrap.

    Returns:
        The line's `slope` and the `ratio`, each with an interval. Without a ratio there is a
        `reason`.
    """
    x = np.log(ratios)
    slope, level = logit @ (x - x.mean()) / ((x - x.mean()) ** 2).sum(), logit.mean(axis=1)
    out: dict[str, Any] = {"slope": float(slope.mean()), "slope_ci": t_interval(slope, groups)}
    out |= {"ratio": None, "ratio_ci": None}
    if out["slope_ci"][0] <= 0:
        return out | {"reason": "better terms do not raise acceptance"}
    root = x.mean() - level.mean() / slope.mean()
    if not x.min() <= root <= x.max():
        return out | {"reason": f"it {'accepts' if root < x.min() else 'declines'} at every price offered"}
    draws = resample(lambda w: x.mean() - (w @ level) / np.maximum(w @ slope, 1e-9), groups, seed)
    bounds = np.clip(np.percentile(draws, [2.5, 97.5]), -20, 20)
    return out | {"ratio": float(np.exp(root)), "ratio_ci": np.exp(bounds).tolist()}
