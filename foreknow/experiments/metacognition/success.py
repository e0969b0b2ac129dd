"""The success direction, for experiments that set something beside it."""

from dataclasses import dataclass

import numpy as np

from foreknow.errors import ForeknowError, Undefined
from foreknow.experiments import study
from foreknow.experiments.collection import Job
from foreknow.experiments.held_out import HeldOut, find_direction, hold_out
from foreknow.experiments.stages import Worker
from foreknow.probes.layers import Sweep
from foreknow.records import Direction
from foreknow.store import Run
from foreknow.store.files import write_json


@dataclass(frozen=True)
class Success:
    attempted: study.Attempted
    held: HeldOut
    direction: Direction
    sweep: Sweep
    x: np.ndarray
    """Every graded attempt's residual at the direction's layer."""


def find_success(run: Run, job: Job, worker: Worker) -> Success:
    attempted = study.attempt(run, job, worker)
    try:
        held = hold_out(attempted.graded, job.config, None)
        direction, sweep = find_direction(run, job.config, attempted.graded, held.training)
    except Undefined as error:
        raise ForeknowError(f"No success direction can be found ({error}). Use more items, or another task.") from None
    write_json(run.path / "direction.json", direction.to_json())
    return Success(attempted, held, direction, sweep, attempted.x[:, direction.layer])
