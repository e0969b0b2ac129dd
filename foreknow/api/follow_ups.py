"""The commands that work on a collected run of the main job."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from foreknow.api import reports
from foreknow.errors import ForeknowError
from foreknow.experiments.main.reanalysis import Reanalysis, is_graded
from foreknow.records import Forecast
from foreknow.runner import Experiment, Study
from foreknow.runner.jobs import stored_job
from foreknow.runner.running import complete
from foreknow.store import Run
from foreknow.store.run import RESULTS_OF
from foreknow.store.writer import writing


def reanalyse(run: Run, overrides: Mapping[str, Any], forecasts: Sequence[Callable[[Run], Forecast]]) -> Run:
    regrade = any(key.partition(".")[0] != "probe" for key in overrides)
    with writing(run) as writer:
        job = replace(stored_job(run, Reanalysis(regrade), overrides), forecasts=forecasts)
        complete(Study(job, writer, begun=True))
        reports.write_report(run)
    return run


def follow_up(run: Run, experiment: Experiment, overrides: Mapping[str, Any]) -> Run:
    """Add a section to the run, which is first analysed if that is due."""
    with writing(run) as writer:
        if run.readable_results() is None or RESULTS_OF in run.manifest or not is_graded(run):
            complete(Study(stored_job(run, Reanalysis(), {}), writer, begun=True))
        results = run.results()
        if results["sweep"] is None and experiment.needs_probe:
            raise ForeknowError(f"{run.path} has no probe, as there are {results['reason']}. Run it on more items.")
        complete(Study(stored_job(run, experiment, overrides), writer, begun=True))
        reports.write_report(run)
    return run
