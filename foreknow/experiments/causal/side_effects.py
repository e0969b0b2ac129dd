"""What else steering changes: unrelated answers, stated confidence, the price asked, and competence."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foreknow.activations import Divergence, Expectation, Intervention, Model
from foreknow.activations.readouts import Reading
from foreknow.activations.requests import Query
from foreknow.config import PRESETS
from foreknow.experiments.causal.offers import Directions, Effects
from foreknow.experiments.causal.result import Damage, DirectionEffect, Price
from foreknow.files import content_key, read_json
from foreknow.forecasts.attempts import TaskPrompt
from foreknow.forecasts.grading import grade
from foreknow.forecasts.two_words import TwoWords, contract_offer
from foreknow.metrics import Estimate
from foreknow.metrics.causal import indifference
from foreknow.metrics.intervals import clopper_pearson
from foreknow.probes.held_out import HeldOut
from foreknow.records import Attempt, Item, Row
from foreknow.runner import Output, Stage, keys
from foreknow.tasks.graders import CALLABLE
from foreknow.tasks.reading.choices import with_options

TERMS = ((1, 9), (1, 3), (1, 1), (3, 1), (9, 1))
"""Rewards and penalties, which break even at chances of 90%, 75%, 50%, 25% and 10%."""


def _neutral(kind: str) -> list[str]:
    return read_json(PRESETS / "prompts" / "neutral.json")[kind]


def unrelated_slopes(directions: Directions) -> Effects:
    """Of the log-odds of the accepting word, on questions that have nothing to do with ability."""
    study, terms = directions.study, directions.study.settings.contract
    asked = TwoWords(study.model, study.settings.prompt("unrelated"), (terms.accept, terms.decline), **terms.words)
    return directions.added([asked.query(question=text) for text in _neutral("questions")], asked.readout).slopes


class _Rating(Expectation):
    """Where a space comes before the digit, that space is the last token, and is what gets steered."""

    def reading(self, model: Model, queries: Sequence[Query]) -> Reading:
        return replace(super().reading(model, queries), appended=0)


def confidence(directions: Directions, held: HeldOut) -> list[DirectionEffect]:
    """On the expected rating, from 0 to 1."""
    chat, prompt = directions.study.model.chat, directions.study.settings.prompt("rating")
    queries = [chat.query(prompt.turns(question=text), text) for text in map(with_options, held.items)]
    rating = _Rating({str(digit): digit / 9 for digit in range(10)})
    response = directions.added(queries, rating, held.groups)
    return [DirectionEffect(direction=name, **dict(response.effect(name))) for name in response.names]


def prices(directions: Directions, held: HeldOut) -> list[Price]:
    settings, logits = directions.study.settings, []
    for reward, penalty in TERMS:
        terms = settings.contract.model_copy(update={"reward": reward, "penalty": penalty})
        offer = contract_offer(directions.study.model, settings, terms)
        logits.append(directions.probe_alone.added(offer.queries(held.items), offer.readout).values[:, 0])
    ratios, rows = np.array([reward / penalty for reward, penalty in TERMS]), []
    for column, dose in enumerate(settings.causal.doses):
        by_price = np.stack([values[:, column] for values in logits], axis=1)
        found = indifference(by_price, ratios, held.groups, settings.seed)
        rows.append(Price(dose=dose, ratios=ratios.tolist(), accept_logit=by_price.mean(axis=0).tolist(), **found))
    return rows


def damage(directions: Directions, items: Sequence[Item]) -> list[Damage]:
    """Divergence on neutral text at every dose, and task accuracy unsteered and at the extremes."""
    response = directions.added(directions.study.model.queries(_neutral("texts")), Divergence())
    own, random = np.maximum(response.curve("probe"), 0), np.maximum(response.control_curves, 0).mean(axis=0)
    rows = []
    for column, dose in enumerate(response.doses):
        measured = dose in (0, min(response.doses), max(response.doses))
        accuracy = _accuracy(directions, dose, items) if measured else {}
        rows.append(Damage(dose=dose, divergence=own[column], divergence_random=random[column], **accuracy))
    return rows


def _accuracy(directions: Directions, dose: float, items: Sequence[Item]) -> Row:
    """The field `accuracy` or `reason` of a `Damage`."""
    study = directions.study
    if study.settings.grader == CALLABLE or "imported" in study.run.manifest:
        return {"reason": "the run's outcomes did not come from a named grader"}
    rows = study.store(_steered_attempts(directions, dose, items)).rows
    attempts = [Attempt(row["item_id"], row["text"], stop=row["stop"]) for row in rows]
    graded = grade(list(zip(items, attempts, strict=True)), study.settings, study.run.manifest["style"], study)
    marks = [attempt.success for attempt in graded if attempt.success is not None]
    if not marks:
        return {"reason": "no steered attempt could be graded"}
    low, high = clopper_pearson(sum(marks), len(marks))
    return {"accuracy": Estimate(sum(marks) / len(marks), (low, high))}


def _steered_attempts(directions: Directions, dose: float, items: Sequence[Item]) -> Stage:
    study, probe = directions.study, directions.probe
    prompt = TaskPrompt(study.model, study.settings, study.run.manifest["style"])
    request = replace(prompt.request, layers=(), moments=())
    push = Intervention(probe, dose, positions=study.settings.causal.position)

    def work(model: Model, rows: list[int], queries: list[Query]) -> Output:
        replies = model.respond(queries, replace(request, edits=tuple(push.edits(len(rows)))))
        return list(map(prompt.record, [items[row] for row in rows], queries, replies)), {}

    pushed = [probe.layer, push.positions, dose * probe.spread, content_key(probe.vector.tolist())]
    return Stage(
        "reattempt",
        study.model,
        [{"item_id": item.id} for item in items],
        lambda row: replace(prompt.query(items[row]), seed=row),
        work,
        settings=[keys.of_request(request), *pushed],
        new_tokens=request.decoding.max_new_tokens if request.decoding else 0,
    )
