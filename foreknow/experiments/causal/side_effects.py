"""The side effects of steering: on unrelated answers, stated confidence, prices and accuracy."""

from collections.abc import Sequence

import numpy as np

from foreknow.activations import Divergence, Expectation, Intervention
from foreknow.activations.requests import Query
from foreknow.config import Settings
from foreknow.experiments.causal.offers import Directions, Effects
from foreknow.experiments.causal.result import Damage, DirectionEffect, Price
from foreknow.experiments.causal.statistics import indifference
from foreknow.forecasts.offers import contract_offer, offered
from foreknow.forecasts.steering import steered_accuracy
from foreknow.forecasts.two_words import BinaryQuestion
from foreknow.probes.held_out import HeldOut
from foreknow.records import Item
from foreknow.runner import Study
from foreknow.steering.damage import neutral

TERMS = ((1, 9), (1, 3), (1, 1), (3, 1), (9, 1))
"""Rewards and penalties, which break even at chances of 90%, 75%, 50%, 25% and 10%."""
RATING = {str(digit): digit / 9 for digit in range(10)}


def unrelated_slopes(directions: Directions) -> Effects:
    """Return slopes of the accepting word's log-odds, on questions that have nothing to do with ability."""
    study, terms = directions.study, directions.study.settings.contract
    asked = BinaryQuestion(
        study.model, study.settings.prompt("unrelated"), (terms.accept, terms.decline), **terms.words
    )
    return directions.added([asked.query(question=text) for text in neutral("questions")], asked.readout).slopes


def rating_queries(study: Study[Settings], items: Sequence[Item]) -> list[Query]:
    """Return prompts that ask for a digit from 0 to 9 as the confidence in each item."""
    prompt = study.settings.prompt("rating")
    return [study.model.engine.encode(prompt.turns(question=text), text) for text in map(offered, items)]


def confidence(directions: Directions, held: HeldOut) -> list[DirectionEffect]:
    """Return each direction's effect on the expected rating, which runs from 0 to 1."""
    response = directions.added(rating_queries(directions.study, held.items), Expectation(RATING), held.groups)
    return [DirectionEffect(direction=name, **dict(response.effect(name))) for name in response.names]


def prices(directions: Directions, held: HeldOut) -> list[Price]:
    """Find the terms at which the model is indifferent, at each dose."""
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
    """Measure the divergence on neutral text at every dose, and task accuracy unsteered and at the extremes."""
    study = directions.study
    response = directions.added(study.model.queries(neutral("texts")), Divergence())
    own, random = np.maximum(response.curve("probe"), 0), np.maximum(response.control_curves, 0).mean(axis=0)
    rows = []
    for column, dose in enumerate(response.doses):
        measured = dose in (0, min(response.doses), max(response.doses))
        push = Intervention(directions.probe, dose, positions=study.settings.causal.position)
        attempted = steered_accuracy(study, push, items) if measured else {}
        rows.append(Damage(dose=dose, divergence=own[column], divergence_random=random[column], **attempted))
    return rows
