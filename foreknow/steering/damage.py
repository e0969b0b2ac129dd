"""What steering costs in competence: accuracy on the task, and the next token of neutral text."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foreknow.activations import Divergence, Intervention, Model, dose_response
from foreknow.activations.requests import Query
from foreknow.config import PRESETS, Settings, Style
from foreknow.files import content_key, read_json
from foreknow.forecasts.attempts import TaskPrompt
from foreknow.forecasts.grading import grade
from foreknow.metrics import Estimate
from foreknow.metrics.intervals import clopper_pearson
from foreknow.records import Attempt, Direction, Item, Row
from foreknow.runner import Output, Stage, StoredModel, Study, keys
from foreknow.tasks.graders import CALLABLE


def neutral(kind: str) -> list[str]:
    """`texts` or `questions` that have nothing to do with ability."""
    return read_json(PRESETS / "prompts" / "neutral.json")[kind]


def divergence(model: StoredModel, direction: Direction, positions: str, doses: Sequence[float]) -> np.ndarray:
    """The mean at each dose, in nats."""
    response = dose_response(
        model.named("neutral"),
        neutral("texts"),
        direction,
        readout=Divergence(),
        doses=doses,
        controls=0,
        positions=positions,
    )
    return np.maximum(response.curve(), 0)


def accuracy(
    study: Study[Settings], model: StoredModel, style: Style, push: Intervention, items: Sequence[Item]
) -> Row:
    """The `accuracy` of steered attempts, or the `reason` that there is none."""
    if study.settings.grader == CALLABLE or "imported" in study.run.manifest:
        return {"reason": "the run's outcomes did not come from a named grader"}
    rows = study.store(_steered_attempts(model, TaskPrompt(model, study.settings, style), push, items)).rows
    attempts = [Attempt(row["item_id"], row["text"], stop=row["stop"]) for row in rows]
    graded = grade(list(zip(items, attempts, strict=True)), study.settings, style, study, model)
    marks = [attempt.success for attempt in graded if attempt.success is not None]
    if not marks:
        return {"reason": "no steered attempt could be graded"}
    low, high = clopper_pearson(sum(marks), len(marks))
    return {"accuracy": Estimate(sum(marks) / len(marks), (low, high))}


def _steered_attempts(model: StoredModel, prompt: TaskPrompt, push: Intervention, items: Sequence[Item]) -> Stage:
    request, direction = replace(prompt.request, layers=(), moments=()), push.direction

    def work(live: Model, rows: list[int], queries: list[Query]) -> Output:
        replies = live.respond(queries, replace(request, edits=tuple(push.edits(len(rows)))))
        return list(map(prompt.record, [items[row] for row in rows], queries, replies)), {}

    amount = float(np.asarray(push.dose)) * direction.spread
    return Stage(
        "reattempt",
        model,
        [{"item_id": item.id} for item in items],
        lambda row: replace(prompt.query(items[row]), seed=row),
        work,
        [keys.of_request(request), direction.layer, push.positions, amount, content_key(direction.vector.tolist())],
        new_tokens=request.decoding.max_new_tokens if request.decoding else 0,
    )
