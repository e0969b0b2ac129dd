"""One direction beside random ones, for measurements that `dose_response` cannot take from a list of prompts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from foreknow.activations import Intervention
from foreknow.activations.dosing import with_controls
from foreknow.metrics.effects import Effect, against_controls
from foreknow.records import Direction


class Push(NamedTuple):
    """One direction at one dose."""

    number: int
    """0 for the direction under test, and from 1 for the random ones."""
    intervention: Intervention


def steer_with_controls(
    direction: Direction,
    doses: Sequence[ArrayLike],
    measure: Callable[[list[Push]], Float[np.ndarray, "cases pushes ..."]],
    *,
    controls: int,
    seed: int,
) -> Float[np.ndarray, "cases directions doses ..."]:
    """Measure anything under a direction at each dose, and under random directions that move the activations as far.

    Args:
        direction: The direction under test. It comes first along the result's second axis.
        doses: Each is a number, or an array with one for each prompt. A dose of 0 is measured once for all.
        measure: Gets every push at once, so that they can share work, and gives a column for each.
        controls: How many random directions to use.
        seed: Fixes the random directions.
    """
    is_zero = [np.ndim(dose) == 0 and dose == 0 for dose in doses]
    pushes = [Push(0, Intervention(direction, 0.0))] if any(is_zero) else []
    layout = np.zeros((controls + 1, len(doses)), int)
    for number, own in enumerate(with_controls([direction], controls, seed)):
        for column, dose in enumerate(doses):
            if not is_zero[column]:
                layout[number, column] = len(pushes)
                pushes.append(Push(number, Intervention(own, dose)))
    return measure(pushes)[:, layout]


def ranked_effect(changes: Float[np.ndarray, "cases directions"]) -> Effect:
    """Return the mean change along the first direction, ranked among those of the others.

    Args:
        changes: A row for each independent case, such as a question, and a column for each
            direction.
    """
    return against_controls(changes[:, 0], changes[:, 1:], groups=np.arange(len(changes)))
