"""Two models on one task, each as a run of its own, and the frontier between them."""

from dataclasses import replace

from foreknow.experiments import collection, comparison, study
from foreknow.experiments.collection import Job
from foreknow.experiments.frontier.analysis import analyse
from foreknow.experiments.jobs import absolute
from foreknow.store import Run


def conduct(run: Run, job: Job) -> None:
    study.check_task(job)
    config, large = job.config, absolute(job.config.frontier.large)
    described = {"config": config.to_json(), "seed": config.seed, "model": {"name": config.model}}
    study.write_manifest(run, job, described | {"versions": collection.versions()})
    own = config.model_copy(update={"experiment": "confidence"})
    jobs = {
        "small": replace(job, config=own),
        "large": replace(job, config=own.model_copy(update={"model": large, "revision": None}), model=None),
    }
    for name, part in jobs.items():
        folder = Run(run.path / name)
        with folder._writing(create=True):
            collection.collect(folder, part)
            comparison.compare(folder, part.config)
    results, tables = analyse([run.path / name for name in jobs], {}, seed=config.seed)
    comparison.save(run, results | {"model": f"{config.model} and {large}", "task": job.identity["task"]}, tables)
