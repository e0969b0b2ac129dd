"""The commands that work on an existing run: analysing it again, and adding a section to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from foreknow.api import reports
from foreknow.errors import ForeknowError
from foreknow.experiments.main.reanalysis import Reanalysis, is_graded
from foreknow.records import Forecast
from foreknow.runner import Experiment, Study, registry
from foreknow.runner.jobs import Job, stored_job
from foreknow.runner.running import complete
from foreknow.store import Run
from foreknow.store.run import RUN_AGAIN
from foreknow.store.writer import RunWriter, writing


def reanalyse(run: Run, overrides: Mapping[str, Any], forecasts: Sequence[Callable[[Run], Forecast]]) -> Run:
    """Fit a collected run's probes again, compare its forecasts, and rewrite its report.

    Args:
        run: A run whose attempts are stored.
        overrides: Settings to change. Any that is not under `probe` has the attempts graded again.
        forecasts: The user's own forecasts, each a function of the run.
    """
    regrade = any(key.partition(".")[0] != "probe" for key in overrides)
    with writing(run) as writer:
        job = replace(stored_job(run, Reanalysis(regrade), overrides), forecasts=forecasts)
        complete(Study(job, writer, begun=True))
        reports.write_report(run)
    return run


def follow_up(run: Run, experiment: Experiment, overrides: Mapping[str, Any]) -> Run:
    """Add the section of one of foreknow's own follow-ups to a run."""
    with writing(run) as writer:
        results = _finished_results(writer)
        if results["sweep"] is None and experiment.needs_probe:
            raise ForeknowError(f"{run.path} has no probe, as there are {results['reason']}. Run it on more items.")
        complete(Study(stored_job(run, experiment, overrides), writer, begun=True))
        reports.write_report(run)
    return run


def users_follow_up(run: Run, job: Job) -> Run:
    """Add the section of a user's follow-up to a run."""
    name = job.experiment.name
    with writing(run) as writer:
        results = _finished_results(writer)
        if name in results and name not in registry.follow_ups_in(results, run.experiment):
            raise ForeknowError(f'The results of {run.path} have a key {name!r}. Set another, as name = "mine".')
        result = complete(Study(job, writer, begun=True))
        reports.write_report(run, job.experiment, result)
    return run


def _finished_results(writer: RunWriter) -> dict[str, Any]:
    """Return the run's results. A collected run is first analysed, if that is due."""
    run = writer.run
    has_results = run.is_finished and run.readable_results() is not None
    if run.is_collected and not (has_results and is_graded(run)):
        complete(Study(stored_job(run, Reanalysis(), {}), writer, begun=True))
    elif not has_results:
        raise ForeknowError(f"{run.path} is not finished, so nothing can follow it yet. {RUN_AGAIN}.")
    return run.results()
