"""The steering test from start to end: the decision check, the map, real doses and the verdict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from foreknow.activations import LogOdds, Model
from foreknow.activations.interventions import are_numbers, whole_numbers
from foreknow.activations.prompts import PromptLike
from foreknow.activations.requests import POSITIONS, Query
from foreknow.errors import ForeknowError, Undefined
from foreknow.metrics import Estimate
from foreknow.progress import one_bar
from foreknow.records import Direction
from foreknow.records.display import Displayed
from foreknow.steering import report
from foreknow.steering.decision import check_decision, failed_check, observe
from foreknow.steering.doses import Dosed, describe_cell, describe_doses, give_doses, positive_control
from foreknow.steering.gaps import GapRegression, length_terms
from foreknow.steering.mapping import Place, map_effects
from foreknow.steering.result import SteeringResult, SteeringVerdict
from foreknow.steering.sample import Rows, Sample, Split, distinct_positions
from foreknow.steering.verdict import Conclusion, best_place, conclude

_READ_IN_THE_OFFER = (
    "The direction was read at the last token of the offers themselves. In the top layers that is just the "
    "model's own reply, so an effect there is no evidence. Read it in prompts that do not ask for the decision."
)
_SAME_OFFERS = (
    "A labelling and its swap have the same offers, so the model cannot know that the words traded meanings. "
    "Swap the meanings in the offers' text too."
)


@dataclass(frozen=True, eq=False)
class SteeringTest(Displayed):
    """The outcome of `steering_test`. Printing it gives the verdict in words.

    Attributes:
        result: Every figure, as a `Result` that an experiment can store.
        direction: The chosen cell's direction. A dose of 1 adds one class gap. None if no cell was chosen.
        held_out: The positions of the items that played no part in finding the direction or choosing the cell.
        dosed: The positions of the held-out items that were given real doses.
    """

    result: SteeringResult
    direction: Direction | None = None
    held_out: Sequence[int] = field(default=(), repr=False)
    dosed: Sequence[int] = field(default=(), repr=False)

    @property
    def verdict(self) -> SteeringVerdict:
        """The verdict, such as `specific effect`."""
        return self.result.verdict

    @property
    def reason(self) -> str:
        """The reason for the verdict, in words."""
        return self.result.reason

    @property
    def effect(self) -> Estimate:
        """The chosen cell's effect in log-odds per class gap, with an interval that allows for the choice."""
        return self.result.effect

    @property
    def ruled_out(self) -> float | None:
        """The size that no cell's effect exceeds, if the verdict is `no detectable effect`."""
        return self.result.ruled_out

    @property
    def positions(self) -> str | None:
        """The tokens at which `direction` was added, as an `Intervention` takes them."""
        return self.result.cell.positions if self.result.cell else None

    def __repr__(self) -> str:
        return report.in_words(self.result)


def steering_test(
    model: Model,
    prompts: Sequence[PromptLike],
    y: ArrayLike,
    decisions: Sequence[tuple[Sequence[PromptLike], LogOdds]],
    groups: ArrayLike | None = None,
    topics: ArrayLike | None = None,
    *,
    margin: float = 0.1,
    layers: Sequence[int] | None = None,
    read_at: Sequence[str] = ("question_end", "last"),
    fitted_items: int = 1000,
    mapped_items: int = 32,
    dosed_items: int = 24,
    held_items: int | None = None,
    gaps: Sequence[float] | None = None,
    flips: int = 999,
    follows_labels: bool = False,
    always_dose: bool = False,
    ids: Sequence[str] | None = None,
    seed: int = 0,
) -> SteeringTest:
    """Test whether a model's decision follows the direction that separates the labels, at any layer and tokens.

    The direction is the class gap vector: the mean activation where `y` is true less the mean where it is false,
    adjusted for topic and question length. Gradients give its effect on the decision at every layer and span of
    tokens. Real doses on held-out items then check the cell whose effect has the highest lower limit.

    Args:
        model: The model to test. A study's model stores every call.
        prompts: Where the direction is read: a string or a list of messages for each item. The question is the
            last message or the whole string, unless the prompt was made by `model.encode(prompt, question)`.
        y: Each prompt's label: true or false, or a share from 0 to 1.
        decisions: One or more labellings of the decision. Each is a prompt for every item, and a `LogOdds` whose
            first word should become likelier with a true label. Add one in which the words swap their meanings,
            or a push on the decision cannot be told from a push on a word.
        groups: Items that are not independent share a value. A group counts once, and is held out whole.
        topics: Differences between topics are kept out of the direction, which comes from topics with both labels.
        margin: Effects of fewer log-odds per class gap do not count.
        layers: The layers to try. By default all.
        read_at: The tokens of the prompts at which directions are read, as `capture` names them.
        fitted_items: The most items that give the directions.
        mapped_items: The most of those whose offers give the gradients.
        dosed_items: The most held-out items that get real doses.
        held_items: The most held-out items on which the direction's AUROC is measured. By default `dosed_items`.
        gaps: The sizes of the real doses, in class gaps. Each is given with both signs. By default five that double.
        flips: How many random sign flips set the width of the intervals.
        follows_labels: Pass True if you have other evidence that the model heeds what the words mean.
        always_dose: Choose a cell and dose it even if the model does not take the decision.
        ids: A name for each item, under which a study's model lists its calls.
        seed: Fixes which items are used for what, and the sign flips.
    """
    sample = Sample.checked(model, prompts, y, decisions, groups, topics, ids)
    held_items = dosed_items if held_items is None else held_items
    fewest = 2 * len(sample.pairs)
    _check_counts(fewest, fitted_items=fitted_items, mapped_items=mapped_items)
    _check_counts(fewest, dosed_items=dosed_items, held_items=held_items)
    _check_counts(99, flips=flips)
    _check_counts(0, seed=seed)
    margin, sizes = _checked_margin(margin), _checked_gaps(gaps)
    layers, read_at = _checked_layers(model, layers), _checked_reads(read_at)

    try:
        split = sample.split(fitted_items, max(held_items, dosed_items), seed)
        queries = sample.queries(sample.prompts, split.fitted)
        regression = GapRegression(
            sample.y[split.fitted],
            sample.groups[split.fitted],
            [sample.topics[row] for row in split.fitted],
            length_terms(model, queries, sample.groups[split.fitted]),
        )
        replies, sensitivity = observe(sample, split.fitted[:mapped_items], layers)
        read_at, caution = _outside_the_offers(sample, split.fitted, queries, read_at)
        found = map_effects(sample, split.fitted, queries, read_at, regression, sensitivity, flips, seed)
    except Undefined as error:
        return SteeringTest(SteeringResult(verdict="too little data", reason=str(error), margin=margin))

    decision, held_out = check_decision(replies, follows_labels), split.held_out.tolist()
    shared: dict[str, Any] = {"margin": margin, "decision": decision, "map": found.to_result()}
    shared["caution"] = _SAME_OFFERS if _has_a_swap_in_name_only(sample, split.fitted) else caution
    failure = failed_check(decision)
    if failure and failure[0] == "too little data" and mapped_items < len(split.fitted):
        failure = failure[0], f"{failure[1]}, so raise `mapped_items`"
    if failure and not always_dose:
        return SteeringTest(SteeringResult(verdict=failure[0], reason=failure[1], **shared), held_out=held_out)

    dosed_rows = split.held[:dosed_items]

    @cache
    def dose(place: Place) -> Dosed:
        return give_doses(sample, dosed_rows, found, place, sizes)

    if failure:
        verdict, reason, dosed = Conclusion(*failure, dose(best_place(found, margin)))
    else:
        verdict, reason, dosed = conclude(found, margin, dose)
        if verdict == "too little data":
            reason += _about_unused_items(sample, split)
    with one_bar("measuring side effects", 3, "step") as bar:
        cell = describe_cell(sample, split.held[:held_items], found, dosed, seed)
        bar.update()
        doses = describe_doses(sample, dosed, cell)
        bar.update()
        control = positive_control(sample, dosed_rows, sensitivity)
        bar.update()
    result = SteeringResult(
        verdict=verdict,
        reason=reason,
        ruled_out=found.bound if verdict == "no detectable effect" else None,
        cell=cell,
        confirmation=dosed.confirmation,
        positive_control=control,
        doses=tuple(doses),
        **shared,
    )
    direction = replace(dosed.direction, fingerprint=model.fingerprint)
    return SteeringTest(result, direction, held_out, dosed_rows.tolist())


def _outside_the_offers(
    sample: Sample, rows: Rows, queries: Sequence[Query], read_at: Sequence[str]
) -> tuple[tuple[str, ...], str | None]:
    """Return the places at which to read directions, and a caution or None.

    If the prompts are the offers themselves, their last token is dropped, as it holds the reply. If
    no other place is left, it is kept with a caution.
    """
    places = distinct_positions(read_at, queries)
    offers = [sample.queries(labelling.offers, rows[:1])[0] for pair in sample.pairs for labelling in pair]
    if all(offer.tokens != queries[0].tokens for offer in offers):
        return places, None
    earlier = tuple(place for place in places if queries[0].span(place)[1] < len(queries[0].tokens))
    return (earlier, None) if earlier else (places, _READ_IN_THE_OFFER)


def _has_a_swap_in_name_only(sample: Sample, rows: Rows) -> bool:
    """Return whether some swap turns the readout round, but leaves the offers as they are."""
    for pair in sample.pairs:
        tokens = [sample.queries(labelling.offers, rows[:1])[0].tokens for labelling in pair]
        if len(pair) == 2 and tokens[0] == tokens[1]:
            return True
    return False


def _about_unused_items(sample: Sample, split: Split) -> str:
    """Return a sentence to add to `too little data` if the test left some of the data unused."""
    available = len(sample.y) - len(split.held_out)
    if len(split.fitted) == available:
        return ""
    return f". Only {len(split.fitted)} of {available} items gave the directions, so raise `fitted_items`"


def _check_counts(fewest: int, **counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or int(count) < fewest:
            raise ForeknowError(f"`{name}` must be a whole number of {fewest} or more, not {count!r:.60}.")


def _checked_margin(margin: Any) -> float:
    if not isinstance(margin, Real) or not 0 <= float(margin) < np.inf:
        raise ForeknowError(f"The margin is in log-odds per class gap, and must be 0 or more, not {margin!r:.60}.")
    return float(margin)


def _checked_gaps(gaps: Any) -> list[float] | None:
    if gaps is None:
        return None
    if not are_numbers(gaps) or np.ndim(gaps) != 1 or not len(gaps) or min(gaps) <= 0:
        raise ForeknowError(f"`gaps` takes sizes above 0, such as [1, 2, 4], not {gaps!r:.60}. Each gets both signs.")
    return [float(size) for size in gaps]


def _checked_layers(model: Model, layers: Any) -> tuple[int, ...]:
    wanted = whole_numbers(range(model.n_layers) if layers is None else layers)
    if not all(0 <= layer < model.n_layers for layer in wanted):
        raise ForeknowError(f"{model.name} has layers 0 to {model.n_layers - 1}; {list(wanted)} were asked for.")
    return tuple(sorted(set(wanted)))


def _checked_reads(read_at: Any) -> tuple[str, ...]:
    places = tuple(read_at) if isinstance(read_at, list | tuple) else (read_at,)
    if not places or not all(place in POSITIONS for place in places):
        raise ForeknowError(f"`read_at` takes one or more of {', '.join(POSITIONS)}, not {read_at!r:.60}.")
    return places
