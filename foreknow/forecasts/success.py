"""The success direction, for experiments that set something beside it."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from foreknow.config import Settings
from foreknow.errors import ForeknowError, Undefined
from foreknow.forecasts.attempting import Attempted, attempt
from foreknow.forecasts.fitting import success_direction
from foreknow.probes import Sweep
from foreknow.probes.held_out import HeldOut, hold_out
from foreknow.records import Direction
from foreknow.runner import Study


@dataclass(frozen=True)
class Success:
    attempted: Attempted
    held: HeldOut
    direction: Direction
    sweep: Sweep
    x: Float[np.ndarray, "attempts width"]
    """Every graded attempt's residual at the direction's layer."""


def find_success(study: Study[Settings]) -> Success:
    attempted = attempt(study)
    try:
        held = hold_out(attempted.graded, study.settings, None)
        direction, sweep = success_direction(study, attempted.graded, held.training)
    except Undefined as error:
        raise ForeknowError(f"No success direction can be found ({error}). Use more items, or another task.") from None
    study.keep(direction)
    return Success(attempted, held, direction, sweep, attempted.residuals[:, direction.layer])
