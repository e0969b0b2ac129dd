"""Does a job in a folder, from taking the folder's lock to saving the result."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from foreknow.errors import ForeknowError
from foreknow.metrics.results import Result
from foreknow.runner import registry, shards
from foreknow.runner.choosing import stored_settings
from foreknow.runner.jobs import Job
from foreknow.runner.ledger import ShareDone
from foreknow.runner.models import check_identity
from foreknow.runner.saving import save
from foreknow.runner.study import Study
from foreknow.store import Run
from foreknow.store.writer import writing


@contextmanager
def opened(job: Job, run: Run) -> Iterator[Study[Any]]:
    """Lock the run's folder and yield a `Study` in it.

    A shard works in a folder of its own under `run`, and leaves the block early when its share is done.
    """
    merged = run if job.shard else None
    folder = shards.shard_folder(run, job) if job.shard else run
    with writing(folder, create=True) as writer, suppress(ShareDone):
        check_identity(folder, job.identity)
        study: Study[Any] = Study(job, writer, merged=merged)
        with _recording(study):
            yield study


@contextmanager
def _recording(study: Study[Any]) -> Iterator[None]:
    """Bring the manifest up to date however the block ends, so that `status` and `merge` know of all its work."""
    try:
        yield
    except BaseException as error:
        try:
            study.update_manifest()
        except ForeknowError:
            if isinstance(error, ShareDone):
                raise
        raise
    study.update_manifest()


def complete(study: Study[Any]) -> Any:
    """Run the experiment's `measure`, save its result, do its automatic follow-ups, and return the result."""
    experiment = study.job.experiment
    source = registry.source_file(type(experiment))
    study.writer.outputs.watch(experiment.name, any_file=source is not None)
    with _recording(study), registry.mistakes_in(source):
        result = experiment.measure(study)
    # One of foreknow's own may give a shorter result that says why it has no figures.
    if not isinstance(result, Result if source is None else experiment.Result):
        title = type(experiment).__name__
        raise ForeknowError(f"{title}.measure gave {result!r:.60}. End it with `return self.Result(...)`.")
    study.ensure_begun()
    if study.job.shard:
        raise ShareDone
    save(study, result)
    unsafe = study.settings.sandbox.unsafe_off
    for name in experiment.follow_ups(study.settings):
        following = registry.built_in()[name]
        settings = stored_settings(following, study.settings.to_json(), {"sandbox.unsafe_off": unsafe})
        job = replace(study.job, experiment=following(), settings=settings, model=study.loaded_model)
        complete(Study(job, study.writer, begun=True))
    return result
