"""The steering test on a run: its labels are the run's outcomes, and its decision is to accept a contract."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from foreknow.activations import Intervention, Model
from foreknow.activations.requests import Query
from foreknow.config import Settings
from foreknow.files import content_key
from foreknow.forecasts.attempts import TaskPrompt
from foreknow.forecasts.grading import grade
from foreknow.forecasts.offers import LABELLINGS, PAIRS, labelled_offer
from foreknow.forecasts.steering_settings import SteeringTestSettings
from foreknow.metrics import Estimate
from foreknow.metrics.intervals import clopper_pearson
from foreknow.probes.graded import Graded, groups_of, topics_of
from foreknow.probes.held_out import some_of
from foreknow.progress import notice, one_bar
from foreknow.records import Attempt, Item, Row
from foreknow.runner import Output, Stage, Study, keys
from foreknow.steering import SteeringResult, SteeringTest, steering_test
from foreknow.steering.report import map_lines
from foreknow.steering.result import Dose
from foreknow.tasks.graders import CALLABLE

ODDS = 3
"""The price is tried at this reward to a penalty of 1, and the other way round."""
LEAST_PRICE_SLOPE = 0.1
"""Any change of wording shifts all items a little, so a slope that merely excludes 0 shows nothing."""


class ContractSteering(SteeringResult):
    """A steering test on contracts, with how the model responds to their price."""

    price_slope: Estimate
    """The slope of the log-odds of accepting on ln(reward / penalty). It is 1 for a model that bets its chances."""
    heeds_price: bool


@dataclass(frozen=True)
class SteeredRun:
    """The result of the steering test on a run, and the items that it used."""

    result: ContractSteering
    items: list[Item]
    held_out: list[Item]
    """The items that played no part in choosing the cell."""


def steer_contracts(study: Study[SteeringTestSettings], graded: Graded, always_dose: bool = False) -> SteeredRun:
    """Test whether the direction of success moves the model to accept contracts.

    Args:
        study: An experiment at work on a collected run.
        graded: The run's graded attempts.
        always_dose: Give real doses even to a model that does not take the decision.
    """
    settings, own, model = study.settings, study.settings.acting, study.model
    if "contract" in settings.prompts and "labelled_contract" not in settings.prompts:
        notice("The steering test uses the prompt labelled_contract, not your contract. Give it your wording too.")
    items = list({item.id: item for item in graded.items}.values())
    task_prompt = TaskPrompt(model, settings, study.run.manifest["style"])
    offers = [labelled_offer(model, settings, name, settings.contract) for name in LABELLINGS]
    price_slope, heeds_price = _response_to_price(study, some_of(items, own.mapped_items // 2, settings.seed))
    test = steering_test(
        model,
        _OnDemand(items, task_prompt.queries),
        graded.mean_by_item(graded.y, items),
        decisions=[(_OnDemand(items, offer.queries), offer.readout) for offer in offers],
        groups=groups_of(items),
        topics=topics_of(items),
        margin=own.margin,
        fitted_items=own.fitted_items,
        mapped_items=own.mapped_items,
        dosed_items=own.dosed_items,
        held_items=own.held_items,
        gaps=own.gaps,
        flips=own.controls,
        follows_labels=heeds_price,
        always_dose=always_dose,
        ids=[item.id for item in items],
        seed=settings.seed,
    )
    doses = _with_task_accuracy(study, test, [items[row] for row in test.dosed])
    fields = dict(test.result)
    fields.update(doses=doses, price_slope=price_slope, heeds_price=heeds_price)
    result = ContractSteering(**fields)
    return SteeredRun(result, items, [items[row] for row in test.held_out])


def write_tables(study: Study[Settings], result: SteeringResult, name: str) -> None:
    """Add the map to the run's tables as NAME_map.csv, and the real doses as NAME_map_doses.csv."""
    study.table(f"{name}_map", map_lines(result))
    study.table(f"{name}_map_doses", result.doses)


class _OnDemand(Sequence[Query]):
    """A prompt for each item, tokenised only when it is used, as the test takes a sample of a large task."""

    def __init__(self, items: Sequence[Item], queries: Callable[[Sequence[Item]], list[Query]]) -> None:
        self._items, self._queries = items, queries

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, row: Any) -> Any:
        return self._queries([self._items[row]])[0]


def _response_to_price(study: Study[SteeringTestSettings], items: Sequence[Item]) -> tuple[Estimate, bool]:
    """Return the price slope, and whether it is detectable both under a labelling and under its swap."""
    settings, model = study.settings, study.model.named("prices", [item.id for item in items])

    def log_odds(labelling: str, reward: int, penalty: int) -> np.ndarray:
        terms = settings.contract.model_copy(update={"reward": reward, "penalty": penalty})
        offer = labelled_offer(model, settings, labelling, terms)
        return offer.ask(items)[0].values

    slopes = []
    with one_bar("", 0):  # These few short calls get no bars.
        for labelling in PAIRS[0]:
            slopes.append((log_odds(labelling, ODDS, 1) - log_odds(labelling, 1, ODDS)) / np.log(ODDS**2))
    groups = groups_of(items)
    heeds = all(Estimate.mean(own, groups).sign(LEAST_PRICE_SLOPE) > 0 for own in slopes)
    return Estimate.mean(np.mean(slopes, axis=0), groups), heeds


def _with_task_accuracy(study: Study[Settings], test: SteeringTest, items: Sequence[Item]) -> tuple[Dose, ...]:
    """Add the accuracy of steered attempts to the doses: unsteered, at the largest mild dose and the largest valid."""
    result = test.result
    if test.direction is None or test.positions is None or result.confirmation is None:
        return ()
    largest_valid = max((dose.gaps for dose in result.valid_doses), default=0)
    sizes = {0, result.confirmation.largest_dose, largest_valid}
    push = partial(Intervention, test.direction, positions=test.positions)
    doses = []
    with one_bar("answering under steering", sum(abs(dose.gaps) in sizes for dose in result.doses), "dose") as bar:
        for dose in result.doses:
            if abs(dose.gaps) in sizes:
                dose = Dose(**dose.to_json(), **steered_accuracy(study, push(dose.gaps), items))
                bar.update()
            doses.append(dose)
    return tuple(doses)


def steered_accuracy(study: Study[Settings], push: Intervention, items: Sequence[Item]) -> Row:
    """Attempt the items again under the intervention `push`, and grade the attempts.

    Returns:
        A row with their `accuracy`, or with the `reason` that there is none.
    """
    if study.settings.grader == CALLABLE or "imported" in study.run.manifest:
        return {"reason": "the run's outcomes did not come from a named grader"}
    style = study.run.manifest["style"]
    rows = study.store(_steered_attempts(study, TaskPrompt(study.model, study.settings, style), push, items)).rows
    attempts = [Attempt(row["item_id"], row["text"], stop=row["stop"]) for row in rows]
    graded = grade(list(zip(items, attempts, strict=True)), study.settings, style, study, study.model)
    marks = [attempt.success for attempt in graded if attempt.success is not None]
    if not marks:
        return {"reason": "no steered attempt could be graded"}
    low, high = clopper_pearson(sum(marks), len(marks))
    return {"accuracy": Estimate(sum(marks) / len(marks), (low, high))}


def _steered_attempts(study: Study[Settings], prompt: TaskPrompt, push: Intervention, items: Sequence[Item]) -> Stage:
    request, direction = replace(prompt.request, layers=(), moments=()), push.direction

    def work(live: Model, rows: list[int], queries: list[Query]) -> Output:
        replies = live.respond(queries, replace(request, edits=tuple(push.edits(len(rows)))))
        return list(map(prompt.record, [items[row] for row in rows], queries, replies)), {}

    amount = float(np.asarray(push.dose)) * direction.spread
    return Stage(
        "reattempt",
        study.model,
        [{"item_id": item.id} for item in items],
        lambda row: replace(prompt.query(items[row]), seed=row),
        work,
        [keys.of_request(request), direction.layer, push.positions, amount, content_key(direction.vector.tolist())],
        new_tokens=request.decoding.max_new_tokens if request.decoding else 0,
    )
