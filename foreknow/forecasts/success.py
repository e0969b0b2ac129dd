"""The success direction, for experiments that set something beside it."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from foreknow import probes
from foreknow.config import Settings
from foreknow.errors import ForeknowError, Undefined
from foreknow.forecasts.attempting import Attempted, attempt
from foreknow.forecasts.fitting import success_direction
from foreknow.probes import Sweep
from foreknow.probes.graded import Graded
from foreknow.probes.held_out import HeldOut, hold_out
from foreknow.records import Direction
from foreknow.records.activations import Layer
from foreknow.runner import Study


@dataclass(frozen=True)
class Success:
    """The attempts at a task, and the direction that a probe found in those that are not held out."""

    attempted: Attempted
    held: HeldOut
    direction: Direction
    sweep: Sweep
    x: Float[np.ndarray, "attempts width"]
    """Every graded attempt's residual at the direction's layer."""


def find_success(study: Study[Settings]) -> Success:
    """Attempt the study's items, and find their success direction."""
    attempted = attempt(study)
    try:
        held = hold_out(attempted.graded, study.settings, None)
        direction, sweep = success_direction(study, attempted.graded, held.training)
    except Undefined as error:
        raise ForeknowError(f"No success direction can be found ({error}). Use more items, or another task.") from None
    study.keep(direction)
    return Success(attempted, held, direction, sweep, attempted.residuals[:, sweep.best_layer])


def best_layer(study: Study[Settings]) -> int:
    """Return the layer that the analysis of a collected run calls the best."""
    return int(study.run.results()["sweep"]["best_layer"])


def probe_direction(study: Study[Settings], graded: Graded, training: np.ndarray, layer: int) -> Direction:
    """Refit a collected run's probe at one layer, on the `training` attempts alone, and return its direction."""
    chosen = study.run.results()["sweep"]
    x = np.asarray(study.run.residuals()[graded.rows[training], Layer(layer)])
    probe = probes.LinearProbe(chosen["C"], chosen["scaling"]).fit(x, graded.y[training])
    return Direction.from_probe(probe, x, layer, fingerprint=study.run.manifest["model"]["fingerprint"])
