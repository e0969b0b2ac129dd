"""Keeps a checkpoint of each iteration: its weights, its tasks and its model calls. So none is trained twice."""

from collections.abc import Sequence

from foreknow.experiments.knowrl.introspection import prompts_key
from foreknow.experiments.knowrl.loop import Loop
from foreknow.experiments.knowrl.result import Candidate, Update
from foreknow.experiments.knowrl.settings import KnowRLSettings
from foreknow.files import content_key
from foreknow.metrics.results import plain
from foreknow.records import Row
from foreknow.runner import StoredModel, Study
from foreknow.store.parts import Part

_NOT_IN_THE_KEY = {
    "iterations",
    "fresh_tasks",
    "selfaware_items",
    "seed_tasks",
    "twin",
    "evaluate_every",
    "bets",
    "beside",
}


def train_or_restore(
    study: Study[KnowRLSettings], loop: Loop, model: StoredModel, number: int, earlier: Sequence[Candidate]
) -> tuple[list[Candidate], Update]:
    """Do `Loop.iterate`, or read the iteration back if it was finished before."""
    checkpoint = study.run.parts.file("training", _key(study, loop, number), ".safetensors")
    if not checkpoint.exists():
        before = _listed_calls(study)
        candidates, update = loop.iterate(model, number, earlier)
        calls = [
            {"stage": stage} | part.to_json() for stage, part in _listed_calls(study) if (stage, part) not in before
        ]
        loop.adapter.checkpoint(checkpoint, [plain(candidates), plain(update), calls])
    state = loop.adapter.restore(checkpoint)
    for call in state[2]:
        _list_again(study, call)
    return [Candidate.from_json(row) for row in state[0]], Update.from_json(state[1])


def _key(study: Study[KnowRLSettings], loop: Loop, number: int) -> str:
    settings = loop.settings  # A twin's differ from the study's.
    knowrl = settings.knowrl.model_dump(exclude=_NOT_IN_THE_KEY)
    shared = [study.model.key, knowrl, prompts_key(settings), settings.training.model_dump(), loop.seeds, settings.seed]
    return content_key(shared, number)


def _listed_calls(study: Study[KnowRLSettings]) -> list[tuple[str, Part]]:
    return [(stage, part) for stage, parts in study.ledger.calls.items() for part in parts]


def _list_again(study: Study[KnowRLSettings], call: Row) -> None:
    """List a restored iteration's part in the manifest. One that is lost stays unlisted, as nothing would remake it."""
    part = Part(call["key"], call["rows"], call["residuals"])
    if study.run.parts.intact(call["stage"], part):
        study.ledger.note_parts(call["stage"], [part])
