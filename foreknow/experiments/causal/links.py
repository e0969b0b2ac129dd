"""The links between knowing, saying and doing.

These are success, stated confidence and accepting a contract. Each has a direction. This module
measures how alike the three are, and what steering each does to the other two.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from foreknow import probes
from foreknow.activations import Expectation, Intervention, Model, dose_response
from foreknow.activations.dosing import Readout
from foreknow.activations.requests import Read, Request, stacked
from foreknow.errors import Undefined
from foreknow.experiments.causal.offers import SWAPPED
from foreknow.experiments.causal.result import Cosines, KnowingSayingDoing, Link
from foreknow.experiments.causal.settings import CausalSettings
from foreknow.experiments.causal.side_effects import RATING, rating_queries
from foreknow.forecasts.attempts import TaskPrompt
from foreknow.forecasts.offers import Offer, labelled_offer
from foreknow.forecasts.steering import SteeredRun
from foreknow.probes.agreement import corrected_cosines
from foreknow.probes.directions import topic_codes
from foreknow.probes.graded import Graded, groups_of
from foreknow.probes.held_out import some_of
from foreknow.progress import one_bar
from foreknow.records import Direction, Item
from foreknow.runner import StoredModel, Study
from foreknow.steering.doses import MILD
from foreknow.steering.gaps import GapRegression, length_terms
from foreknow.steering.intervals import ErrorTerms, side_by_side, simultaneous_intervals, terms_of_a_mean

SUCCESS, STATED, ACCEPTANCE = "success", "stated confidence", "acceptance"
_FITTED_ITEMS, _STEERED_ITEMS = 200, 8
_MARGIN = 0.1
"""A link of fewer standard deviations per class gap does not count."""


class _Observed(NamedTuple):
    """Success, stated confidence or acceptance, with the activations in the prompt that belongs to it."""

    x: Float[np.ndarray, "items layers width"]
    y: Float[np.ndarray, " items"]


class _Place(NamedTuple):
    layer: int
    positions: str
    read_at: str


class _Gap(NamedTuple):
    """A class gap vector, and the parts of its error that come from each block of groups."""

    vector: Float[np.ndarray, " width"]
    errors: ErrorTerms


class _Target(NamedTuple):
    """The prompts and readouts whose mean measures success, confidence or acceptance under steering."""

    readouts: Sequence[tuple[Sequence, Readout]]
    spread: float
    """The readout's standard deviation between unsteered items."""


@dataclass(frozen=True)
class _Asker:
    """Puts some items to the model, in the three prompts."""

    study: Study[CausalSettings]
    items: Sequence[Item]

    @property
    def model(self) -> StoredModel:
        return self.study.model.named("links", [item.id for item in self.items])

    @property
    def task_queries(self) -> list:
        return TaskPrompt(self.model, self.study.settings, self.study.run.manifest["style"]).queries(self.items)

    @property
    def offers(self) -> list[Offer]:
        settings = self.study.settings
        return [labelled_offer(self.model, settings, labelling, settings.contract) for labelling in SWAPPED]

    def saying(self, request: Request) -> _Observed:
        """Ask for a confidence rating on each item, and return it with the activations."""
        model = self.model
        queries = [model.with_replies(query, list(RATING)) for query in rating_queries(self.study, self.items)]
        replies = model.respond(queries, request)
        ratings = softmax([reply.option_logprobs for reply in replies], axis=1) @ list(RATING.values())
        return _Observed(stacked(replies)[request.reads[0].name], ratings)

    def doing(self, request: Request) -> _Observed:
        """Offer each item as a contract, and return the accept log-odds with the activations.

        Both are averaged over a labelling and its swap, so that a liking for one word cancels.
        """
        asked = [offer.ask(self.items, request) for offer in self.offers]
        x = np.mean([stacked(replies)[request.reads[0].name] for _, replies in asked], axis=0)
        return _Observed(x, np.mean([measured.values for measured, _ in asked], axis=0))


def find_links(study: Study[CausalSettings], graded: Graded, steered: SteeredRun) -> KnowingSayingDoing | None:
    """Compare the directions of success, stated confidence and acceptance, and steer each.

    The items that chose the steering test's cell are not used with that cell. The result is None if
    success gives no direction.
    """
    if steered.result.cell is None:
        return None
    place, eligible = _place_and_items(steered, study.model.n_layers)
    seed = study.settings.seed
    asker = _Asker(study, some_of(eligible, _FITTED_ITEMS, seed))
    topics, groups = topic_codes([item.topic for item in asker.items]), groups_of(asker.items)
    request = Request(tuple(range(study.model.n_layers)), (Read(position=place.read_at), Read()))
    request = replace(request, reads=tuple(dict.fromkeys(request.reads)))
    with one_bar("knowing, saying and doing", 3, "step") as bar:
        at_the_task = stacked(asker.model.respond(asker.task_queries, replace(request, logits=False)))
        observed = {SUCCESS: _Observed(at_the_task[request.reads[0].name], graded.mean_by_item(graded.y, asker.items))}
        bar.update()
        observed[STATED] = asker.saying(request)
        bar.update()
        observed[ACCEPTANCE] = asker.doing(request)
        bar.update()

    gaps = _class_gaps(asker, observed, place.layer, groups)
    if SUCCESS not in gaps:
        return None
    cosines = []
    for first, second in combinations(observed, 2):
        found = corrected_cosines(observed[first], observed[second], topics, groups, seed)
        cosines.append(Cosines(first=first, second=second, **found._asdict()))

    dosed = _Asker(study, _from_different_groups(asker.items, seed))
    targets = _targets(dosed, observed, at_the_task[Read().name][:, -1])
    length = MILD / 2 * float(np.linalg.norm(observed[ACCEPTANCE].x[:, place.layer], axis=1).mean())
    return KnowingSayingDoing(
        **place._asdict(),
        n_fitted=len(asker.items),
        n_steered=len(dosed.items),
        margin=_MARGIN,
        cosines=cosines,
        effects=_links(dosed, gaps, targets, place, length),
    )


def _place_and_items(steered: SteeredRun, n_layers: int) -> tuple[_Place, list[Item]]:
    """Choose where to steer, and which items may be used there.

    The map's cell is used if it has an effect. Otherwise it was chosen by noise, and the middle
    layer is used.
    """
    cell = steered.result.cell
    if cell and steered.result.verdict in ("specific effect", "wrong way"):
        return _Place(cell.layer, cell.positions, cell.read_at), steered.held_out
    return _Place((n_layers - 1) // 2, "from_question", "question_end"), steered.items


def _from_different_groups(items: Sequence[Item], seed: int) -> list[Item]:
    return some_of(list({item.group: item for item in items}.values()), _STEERED_ITEMS, seed)


def _class_gaps(asker: _Asker, observed: Mapping[str, _Observed], layer: int, groups: np.ndarray) -> dict[str, _Gap]:
    """Return the class gap of success, stated confidence and acceptance, for each that varies.

    A rating or a log-odds has no two classes, so its gap spans two standard deviations.
    """
    topics = [item.topic or "" for item in asker.items]
    lengths = length_terms(asker.model, asker.task_queries, groups)
    n_blocks = min(asker.study.settings.causal.controls, len(set(groups)))
    gaps = {}
    for name, (x, y) in observed.items():
        if y.std() < 1e-6 or n_blocks < 2:
            continue
        with suppress(Undefined):
            labels = y if name == SUCCESS else (y - y.mean()) / (2 * y.std())
            regression = GapRegression(labels, groups, topics, lengths)
            at_the_layer = np.asarray(x[:, layer] - x[0, layer], dtype=float)
            by_group, freedom = regression.error_terms(at_the_layer)
            by_block = np.array([by_group[block::n_blocks].sum(axis=0) for block in range(n_blocks)])
            if (vector := regression.weights @ at_the_layer).any():
                gaps[name] = _Gap(vector, ErrorTerms(by_block, np.minimum(freedom, n_blocks - 1)))
    return gaps


def _targets(
    dosed: _Asker, observed: Mapping[str, _Observed], at_the_top: Float[np.ndarray, "items width"]
) -> dict[str, _Target]:
    """Return the three readouts. Success is read by a probe at the last layer."""
    success, top = observed[SUCCESS].y, dosed.model.n_layers - 1
    probe = probes.LinearProbe().fit(at_the_top, success > success.mean())

    def probe_logit(model: Model, prompts: Sequence, interventions: list[Intervention]) -> np.ndarray:
        return probe.decision_function(np.asarray(model.capture(prompts, [top], interventions=interventions))[:, 0])

    ratings = rating_queries(dosed.study, dosed.items)
    offers = [(offer.queries(dosed.items), offer.readout) for offer in dosed.offers]
    return {
        SUCCESS: _Target([(dosed.task_queries, probe_logit)], probe.decision_function(at_the_top).std()),
        STATED: _Target([(ratings, Expectation(RATING))], observed[STATED].y.std()),
        ACCEPTANCE: _Target(offers, observed[ACCEPTANCE].y.std()),
    }


def _links(
    dosed: _Asker, gaps: Mapping[str, _Gap], targets: Mapping[str, _Target], place: _Place, length: float
) -> list[Link]:
    """Measure the effect of each class gap on the other two readouts, with intervals.

    Each error term of a gap is steered too, which gives intervals like the map's without a
    gradient.
    """
    pairs = [(source, target) for source in gaps for target in targets]
    pairs = [(source, target) for source, target in pairs if source != target and targets[target].spread > 1e-6]
    if not pairs:
        return []
    effects, from_items, from_offers = [], [], []
    offers = np.arange(len(dosed.items))
    with one_bar("steering each of the three", len(pairs), "link") as bar:
        for source, target in pairs:
            vector, errors = gaps[source]
            changes = _changes(dosed.model, np.vstack([vector, errors.terms]), targets[target], place, length)
            effects.append(changes[:, 0].mean())
            from_items.append(ErrorTerms(changes[:, 1:].mean(axis=0), errors.freedom))
            from_offers.append(terms_of_a_mean(changes[:, 0], offers, len(offers)))
            bar.update()
    settings, sources = dosed.study.settings, [side_by_side(from_items), side_by_side(from_offers)]
    intervals = simultaneous_intervals(np.array(effects), sources, settings.acting.controls, settings.seed)
    links = []
    for number, (source, target) in enumerate(pairs):
        effect = intervals.at((number,))
        detected = effect.sign(_MARGIN) > 0 or effect.sign(-_MARGIN) < 0
        links.append(Link(direction=source, readout=target, effect=effect, detected=detected))
    return links


def _changes(
    model: Model, vectors: Float[np.ndarray, "vectors width"], target: _Target, place: _Place, length: float
) -> Float[np.ndarray, "offers vectors"]:
    """Return what adding each vector does to a readout. All are dosed at one mild length, and scaled back."""
    sizes = np.linalg.norm(vectors, axis=1)
    first, *others = [Direction.from_array(vector, place.layer, spread=length) for vector in vectors[sizes > 0]]
    slopes = []
    for queries, readout in target.readouts:
        response = dose_response(
            model, queries, first, readout=readout, doses=(-1, 1), controls=others, positions=place.positions
        )
        slopes.append(response.slopes)
    changes = np.zeros((len(slopes[0]), len(vectors)))
    changes[:, sizes > 0] = np.mean(slopes, axis=0)
    return changes * sizes / (length * target.spread)
