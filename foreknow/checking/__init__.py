"""`foreknow check`: finds out, in about a minute, whether a model can be trusted on this machine."""

from tempfile import TemporaryDirectory
from typing import Any

from foreknow.checking import costs, machine, replies
from foreknow.checking.findings import ModelCheck
from foreknow.checking.trial import Trial
from foreknow.errors import ForeknowError
from foreknow.forecasts.settings import ForecastSettings
from foreknow.runner.jobs import make_job
from foreknow.runner.models import open_model, with_server
from foreknow.store import Run

__all__ = ["ModelCheck", "check"]


def check(model: Any, **settings: Any) -> ModelCheck:
    """Try a model on a few items, with the main job's prompts. Print the result to read what was found.

    Args:
        model: A name, a folder, a `Model`, or a loaded model with `tokenizer`.
        settings: As for `run`. `task`, `limit` and `attempt` say which run the costs are estimated for.
    """
    with TemporaryDirectory() as nowhere:
        job = make_job(Run(nowhere), None, {"model": model} | settings)
    if not isinstance(job.settings, ForecastSettings):
        raise ForeknowError("A check tries the main job's prompts. Leave out the setting `experiment`.")
    opened = with_server(job.settings, open_model(job.settings, job.model))
    trial = Trial(opened, job.settings, job.items)
    findings = [
        replies.prompts(trial),
        replies.answers(trial),
        replies.thoughts(trial),
        replies.yes_and_no(trial),
        replies.confidence_scale(trial),
        machine.fast_paths(trial),
        machine.gradients(trial),
        machine.rounding(trial),
        costs.memory(trial),
        costs.disk(trial),
        costs.duration(trial),
    ]
    return ModelCheck(trial.model.name, findings)
