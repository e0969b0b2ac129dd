"""Testing a direction's effect against those of control directions."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from foreknow.metrics.intervals import t_interval
from foreknow.metrics.results import Estimate, Result

ALPHA = 0.05
FEWEST_CONTROLS = 19
"""With fewer, no rank among them gives a p-value as small as ALPHA."""


class Effect(Result):
    """A direction's mean effect, ranked in size among those of control directions."""

    effect: Estimate
    controls: list[float]
    n_controls_as_large: int
    p: float
    exceeds_controls: bool
    """Whether p is 0.05 or less and the interval excludes 0."""

    @property
    def testable(self) -> bool:
        """Whether there are enough controls for any effect to exceed them."""
        return len(self.controls) >= FEWEST_CONTROLS

    def __str__(self) -> str:
        return (
            f"{self.effect:+.3f} per unit of dose; {self.n_controls_as_large} of {len(self.controls)} controls "
            f"do as much (p = {self.p:.3f})"
        )


def slopes(values: Float[np.ndarray, "*cases doses"], doses: Sequence[float]) -> Float[np.ndarray, "*cases"]:
    """Return the least-squares slope of the values on the doses, along the last axis."""
    centred = np.asarray(doses) - np.mean(doses)
    return (values - values[..., :1]) @ centred / (centred @ centred)


def rank_test(size: float, controls: Sequence[float] | np.ndarray) -> float:
    """Return the permutation p-value of an effect's size among the controls' effects."""
    return (1 + int((np.abs(controls) >= abs(size)).sum())) / (1 + len(controls))


def against_controls(
    effects: Float[np.ndarray, " items"], controls: Float[np.ndarray, "items controls"], groups: np.ndarray
) -> Effect:
    """Return the mean effect with its interval, and its rank in size among the controls' mean effects.

    Args:
        effects: The direction's effect on each item.
        controls: The effect of each control direction on each item.
        groups: Items that are not independent share a value.
    """
    effect, others = float(effects.mean()), controls.mean(axis=0)
    low, high = t_interval(effects, groups)
    p = rank_test(effect, others)
    return Effect(
        effect=Estimate(effect, (low, high)),
        controls=others.tolist(),
        n_controls_as_large=int((np.abs(others) >= abs(effect)).sum()),
        p=p,
        exceeds_controls=p <= ALPHA and not low <= 0 <= high,
    )
