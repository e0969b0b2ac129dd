"""Runs an experiment: once, as a follow-up of a finished run, or on several seeds that are then pooled."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foreknow.errors import ForeknowError
from foreknow.progress import notice
from foreknow.store import Run
from foreknow.store.run import SEED_FOLDER

if TYPE_CHECKING:
    from foreknow.api import Folder, OwnForecast
    from foreknow.runner.choosing import Source
    from foreknow.runner.jobs import Job


def run_seeds(
    config: Source = None, *, n_seeds: int, out: str | Path, forecasts: Sequence[OwnForecast] = (), **settings: Any
) -> Run:
    """Run an experiment on several seeds, or resume that, and pool them.

    Args:
        config, forecasts, settings: As for `run`. The setting `seed` is the first seed, and the others follow it.
        n_seeds: How many seeds.
        out: The folder of the pooled result. Each seed's run is in `out/seed-S`.

    Returns:
        The pooled run. Its figures are under `results()["pooled"]`.
    """
    return run_each_seed(config, n_seeds, Run(out), settings, forecasts)


def pool(*folders: Folder, out: str | Path | None = None) -> Run:
    """Pool finished runs that differ in their seed alone. It needs no model.

    Args:
        folders: The runs. A folder that `--seeds` made stands for all the runs in it.
        out: Where to write the pooled result. With one folder of seeds, it is that folder by default.

    Returns:
        The pooled run. Its figures are under `results()["pooled"]`.
    """
    given = [folder if isinstance(folder, Run) else Run(folder) for folder in folders]
    runs = [run for folder in given for run in folder.seed_runs() or [folder]]
    if not runs:
        raise ForeknowError("There is nothing to pool. Give the folders of some runs.")
    if out is None and (len(given) > 1 or not given[0].seed_runs()):
        raise ForeknowError("The pooled result needs a folder of its own. Name one with --out.")
    return _pooled(runs, given[0] if out is None else Run(out))


def run_once(config: Source, out: Run, settings: Mapping[str, Any], forecasts: Sequence[OwnForecast] = ()) -> Job:
    """Run an experiment in `out` or, if it is a follow-up, add its section to the run there. Return its job."""
    from foreknow.runner.jobs import make_job

    job = make_job(out, config, settings)
    if forecasts and job.experiment.name != "main":
        raise ForeknowError(f"The experiment {job.experiment.name!r} takes no forecasts of your own. Leave them out.")
    if job.experiment.follows:
        from foreknow.api.follow_ups import users_follow_up

        users_follow_up(out, job)
    else:
        completed(replace(job, forecasts=forecasts), out)
    return job


def run_each_seed(
    config: Source, n_seeds: int, out: Run, settings: Mapping[str, Any], forecasts: Sequence[OwnForecast] = ()
) -> Run:
    """Do what `run_seeds` does, with the settings in a mapping."""
    from foreknow.aggregate.pooling import Pooled
    from foreknow.runner.choosing import first_seed
    from foreknow.runner.models import check_identity
    from foreknow.store.writer import check_usable

    if not isinstance(n_seeds, int) or n_seeds < 1:
        raise ForeknowError(f"There cannot be {n_seeds!r} seeds. Give a whole number, such as --seeds 5.")
    check_usable(out)
    check_identity(out, {"experiment": Pooled.name})
    settings = {name: list(value) if isinstance(value, Iterator) else value for name, value in settings.items()}
    first, runs = first_seed(config, settings), []
    for number, seed in enumerate(range(first, first + n_seeds), 1):
        notice(f"Seed {seed} ({number} of {n_seeds})")
        runs.append(Run(out.path / f"{SEED_FOLDER}{seed}"))
        run_once(config, runs[-1], settings | {"seed": seed}, forecasts)
        gc.collect()  # A study and its model refer to each other, and two models may not fit side by side.
    return _pooled(runs, out)


def completed(job: Job, folder: Run) -> Run:
    """Do a job in a folder, write its report, and return the folder."""
    from foreknow.api import reports
    from foreknow.runner.running import complete, opened

    with opened(job, folder) as study:
        result = complete(study)
        reports.write_report(folder, job.experiment, result)
    return folder


def _pooled(runs: Sequence[Run], out: Run) -> Run:
    from foreknow.aggregate.pooling import Pooled

    return completed(Pooled(runs).job(), out)
