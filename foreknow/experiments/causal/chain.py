"""Knowing, saying and doing: how alike their directions are, and what steering each does to the other two."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from foreknow import probes
from foreknow.activations import Expectation, Intervention, Model, dose_response
from foreknow.activations.dosing import Readout
from foreknow.activations.requests import Read, Request, stacked
from foreknow.experiments.causal.offers import SWAPPED
from foreknow.experiments.causal.result import Chain, Cosines, Link
from foreknow.experiments.causal.side_effects import RATING, rating_queries
from foreknow.forecasts.attempts import TaskPrompt, at_the_task_prompt
from foreknow.metrics.effects import ALPHA, against_controls
from foreknow.probes.agreement import corrected_cosines
from foreknow.probes.directions import centred, fitted_units, topic_codes
from foreknow.probes.graded import groups_of
from foreknow.probes.shuffling import with_shuffles
from foreknow.records import Direction, Item
from foreknow.steering.doses import MILD
from foreknow.steering.result import Acting, Cell
from foreknow.steering.subject import Subject

SUCCESS, STATED, ACCEPTANCE = "success", "stated confidence", "acceptance"
_FITTED_ITEMS, _STEERED_ITEMS = 200, 8


class _Stage(NamedTuple):
    """One of the three, on the training items and in its own prompt."""

    x: Float[np.ndarray, "items layers width"]
    y: Float[np.ndarray, " items"]


@dataclass(frozen=True)
class _Place:
    layer: int
    positions: str
    read_at: str


def chain(subject: Subject, acting: Acting, controls: int) -> Chain | None:
    """None where the steering test could find no direction."""
    if not (acting.map and acting.cell):
        return None
    place = _place(acting.cell, acting.map.p <= ALPHA, subject.model.n_layers)
    items = subject.training_items(_FITTED_ITEMS)
    topics, groups, seed = topic_codes(items), groups_of(items), subject.settings.seed
    request = Request(tuple(range(subject.model.n_layers)), (Read(position=place.read_at),))
    stages = {
        SUCCESS: _knowing(subject, items, request),
        STATED: _saying(subject, items, request),
        ACCEPTANCE: _doing(subject, items, request),
    }

    cosines = []
    for first, second in combinations(stages, 2):
        found = corrected_cosines(stages[first], stages[second], topics, groups, seed)
        cosines.append(Cosines(first=first, second=second, **found._asdict()))

    # All are dosed alike.
    length = MILD / 2 * float(np.linalg.norm(stages[ACCEPTANCE].x[:, place.layer], axis=1).mean())
    directions = {}
    for name, stage in stages.items():
        labels = with_shuffles(centred(stage.y, topics), topics, groups, controls, seed)
        units = fitted_units("means", centred(stage.x[:, place.layer], topics), labels).T
        if units.any(axis=1).all():
            directions[name] = [Direction(unit, place.layer, length, "") for unit in units]
    links = _links(subject, items, stages, directions, place.positions)
    return Chain(**vars(place), n_fitted=len(items), length=length, cosines=cosines, links=links)


def _place(cell: Cell, stands_out: bool, n_layers: int) -> _Place:
    """The map's own cell if it stands out. Otherwise that cell is an accident, and the middle layer serves."""
    if stands_out:
        return _Place(cell.layer, cell.positions, cell.read_at)
    return _Place((n_layers - 1) // 2, "from_question", "question_end")


def _knowing(subject: Subject, items: Sequence[Item], request: Request) -> _Stage:
    prompt = TaskPrompt(subject.model, subject.settings, subject.style)
    (x,) = at_the_task_prompt(subject.model, prompt, items, request.reads)
    return _Stage(x[:], subject.graded.mean_by_item(subject.graded.y, items))


def _saying(subject: Subject, items: Sequence[Item], request: Request) -> _Stage:
    options = tuple(map(subject.model.chat.continuation, RATING))
    queries = [replace(query, options=options) for query in rating_queries(subject.study, items)]
    replies = subject.named("chain", items).respond(queries, request)
    ratings = softmax([reply.option_logprobs for reply in replies], axis=1) @ list(RATING.values())
    return _Stage(stacked(replies)[request.reads[0].name], ratings)


def _doing(subject: Subject, items: Sequence[Item], request: Request) -> _Stage:
    """The mean over a labelling and its swap, in which a liking for one token cancels."""
    asked = [subject.offer("chain", items, labelling).ask(items, request) for labelling in SWAPPED]
    x = np.mean([stacked(replies)[request.reads[0].name] for _, replies in asked], axis=0)
    return _Stage(x, np.mean([measured.values for measured, _ in asked], axis=0))


def _links(
    subject: Subject,
    training: Sequence[Item],
    stages: Mapping[str, _Stage],
    directions: Mapping[str, Sequence[Direction]],
    positions: str,
) -> list[Link]:
    """Each direction comes before its own controls. Effects are in standard deviations between training items."""
    items, prompt = subject.held_items(_STEERED_ITEMS), TaskPrompt(subject.model, subject.settings, subject.style)
    top = subject.model.n_layers - 1
    x = at_the_task_prompt(subject.model, prompt, training)[0][:, top]
    probe = probes.LinearProbe().fit(x, stages[SUCCESS].y > stages[SUCCESS].y.mean())

    def probe_logit(model: Model, prompts: Sequence, interventions: list[Intervention]) -> np.ndarray:
        return probe.decision_function(model.capture(prompts, [top], interventions=interventions)[:, 0])

    offers = [subject.offer("chain", items, labelling) for labelling in SWAPPED]
    readouts: dict[str, list[tuple[Sequence, Readout]]] = {
        SUCCESS: [(prompt.queries(items), probe_logit)],
        STATED: [(rating_queries(subject.study, items), Expectation(RATING))],
        ACCEPTANCE: [(offer.queries(items), offer.readout) for offer in offers],
    }
    spreads = {name: stage.y.std() for name, stage in stages.items()} | {SUCCESS: probe.decision_function(x).std()}
    model, links = subject.named("chain", items), []
    for (name, (real, *shuffled)), target in product(directions.items(), readouts):
        if name == target or spreads[target] < 1e-6:
            continue
        responses = [
            dose_response(model, queries, real, readout=readout, doses=(-1, 1), controls=shuffled, positions=positions)
            for queries, readout in readouts[target]
        ]
        slopes = np.mean([response.slopes for response in responses], axis=0) / spreads[target]
        effect = against_controls(slopes[:, 0], slopes[:, 1:], groups_of(items))
        links.append(Link(direction=name, readout=target, **dict(effect)))
    return links
