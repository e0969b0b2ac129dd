"""`foreknow check`: whether a model can be trusted on this machine, found out in about a minute."""

from typing import Any

from foreknow.checking import machine, replies
from foreknow.checking.findings import ModelCheck
from foreknow.checking.trial import Trial
from foreknow.config import validated
from foreknow.errors import ForeknowError
from foreknow.forecasts.settings import ForecastSettings
from foreknow.runner.models import adopt_model, open_model
from foreknow.tasks import read_items

__all__ = ["ModelCheck", "check"]


def check(model: Any, **settings: Any) -> ModelCheck:
    """Try a model on a few items, with the main job's prompts. Print the result to read what was found.

    Args:
        model: A name, a folder, a `Model`, or a loaded model with `tokenizer`.
        settings: As for `run`. `task`, `limit` and `attempt` say which run the costs are estimated for.
    """
    overrides = {"model": model if not hasattr(model, "__fspath__") else str(model)} | settings
    given = adopt_model(overrides)
    checked = validated(ForecastSettings, overrides)
    if checked.endpoint.url:
        raise ForeknowError("An endpoint hides its template and its weights, so only a local model can be checked.")
    reading = checked.model_dump(include={"question", "answer", "encoding", "limit", "seed"})
    items = read_items(checked.task, **reading)
    trial = Trial(open_model(checked, given), checked, items)
    findings = [
        replies.prompts(trial),
        replies.answers(trial),
        replies.thoughts(trial),
        replies.yes_and_no(trial),
        replies.confidence_scale(trial),
        machine.fast_paths(trial),
        machine.gradients(trial),
        machine.rounding(trial),
        machine.memory(trial),
        machine.disk(trial),
        machine.duration(trial),
    ]
    return ModelCheck(trial.model.name, findings)
