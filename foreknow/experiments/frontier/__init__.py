"""Two models on one task, each as a run of its own, and the capability frontier between them.

`foreknow frontier TABLE` imports this package, so what only runs or figures need is imported where it is used.
"""

import gc
from dataclasses import replace

from foreknow.experiments.frontier.analysis import analyse
from foreknow.experiments.frontier.result import FrontierResult
from foreknow.experiments.frontier.section import frontier_section
from foreknow.experiments.frontier.settings import FrontierSettings
from foreknow.records import Row
from foreknow.report import Section
from foreknow.runner import AtTheTopLevel, Study, registry, running
from foreknow.runner.choosing import stored_settings
from foreknow.runner.jobs import Job, absolute
from foreknow.store import Run


class Frontier(AtTheTopLevel):
    """Runs a small and a large model on one task, and finds the frontier and the routers between them."""

    name = "frontier"
    Settings = FrontierSettings
    Result = FrontierResult
    shardable = False

    def measure(self, study: Study[FrontierSettings]) -> FrontierResult:
        """Run each model in a folder of its own, one after the other, and analyse the two runs."""
        from foreknow.forecasts.attempting import check_task

        check_task(study)
        study.begin()
        small = _main_job(study.job)
        other_model = {"model": absolute(study.settings.frontier.large), "revision": None}
        large = replace(small, settings=small.settings.model_copy(update=other_model), model=None)
        runs = [Run(study.run.path / "small"), Run(study.run.path / "large")]
        for job, run in zip((small, large), runs, strict=True):
            study.resolved |= _complete(job, run)
            gc.collect()  # A study and its model refer to each other, and two models may not fit side by side.
        for key in ("device", "dtype"):
            study.resolved[key] = ", ".join(dict.fromkeys(run.manifest[key] for run in runs))

        result = analyse(runs, {}, seed=study.settings.seed)
        for name, rows in result.tables().items():
            study.table(name, rows)
        return result.model_copy(update={"model": f"{small.settings.model} and {large.settings.model}"})

    def section(self, result: FrontierResult) -> Section:
        """Build the report's section."""
        return frontier_section(result)


def _main_job(job: Job) -> Job:
    """Return the job under the preset confidence, which is the main job without steering."""
    main = registry.built_in()["main"]
    overrides = {"experiment": "confidence", "sandbox.unsafe_off": job.settings.sandbox.unsafe_off}
    return replace(job, experiment=main(), settings=stored_settings(main, job.settings.to_json(), overrides))


def _complete(job: Job, run: Run) -> Row:
    """Carry out one model's run, and return the values that its `auto` settings took."""
    with running.opened(job, run) as inner:
        running.complete(inner)
    return inner.resolved
