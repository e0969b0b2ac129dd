"""The items of a steering test: checked, and shared out between its steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from foreknow.activations import LogOdds, Model
from foreknow.activations.interventions import are_numbers
from foreknow.activations.prompts import PromptLike, as_list
from foreknow.activations.requests import Query
from foreknow.errors import ForeknowError, Undefined
from foreknow.probes.directions import topic_codes
from foreknow.records.arrays import as_array

Rows = Int[np.ndarray, " rows"]
"""Positions among the items."""

_FEWEST_ITEMS, _FEWEST_GROUPS = 20, 4
_DECISIONS_LOOK_LIKE = '[(offers, LogOdds("Yes", "No")), (swapped, LogOdds("No", "Yes"))]'


class Labelling(NamedTuple):
    """One way of putting the decision: an offer for each item, and the two words that answer it."""

    name: str
    offers: Sequence[PromptLike]
    readout: LogOdds


Pair = tuple[Labelling, ...]
"""A labelling and its swap, or a labelling that has none."""


class Split(NamedTuple):
    """The items that give the directions, and those that are held out.

    `fitted` and `held` each begin with one item from each of their groups.
    """

    fitted: Rows
    held: Rows
    held_out: Rows
    """All the items of the held-out groups, of which `held` is a sample."""


@dataclass(frozen=True)
class Sample:
    """The checked inputs of a steering test: the model, and all that is known about each item."""

    model: Model
    prompts: Sequence[PromptLike]
    y: Float[np.ndarray, " items"]
    groups: Int[np.ndarray, " items"]
    topics: Sequence[str]
    ids: Sequence[str]
    pairs: Sequence[Pair]

    @classmethod
    def checked(cls, model: Any, prompts: Any, y: Any, decisions: Any, groups: Any, topics: Any, ids: Any) -> "Sample":
        """Build a sample from the arguments of `steering_test`, or say what is wrong with them."""
        if not isinstance(model, Model):
            raise ForeknowError("The steering test needs a foreknow.Model. Make one with foreknow.Model(name).")
        if "interventions" not in model.supports:
            raise ForeknowError(f"{model.name} cannot be steered. Use a local model.")
        prompts = _as_prompts(prompts)
        count = len(prompts)
        numbers = [f"number {row + 1}" for row in range(count)]
        group_names = numbers if groups is None else _as_groups(groups, count)
        return cls(
            model,
            prompts,
            _as_labels(y, count),
            np.unique(group_names, return_inverse=True)[1],
            [""] * count if topics is None else _one_for_each(topics, count, "topics"),
            numbers if ids is None else _one_for_each(ids, count, "ids"),
            _paired(_as_labellings(decisions, count)),
        )

    def split(self, most_fitted: int, most_held: int, seed: int) -> Split:
        """Hold out up to a third of the groups. Raises Undefined, with the reason, if there are too few."""
        n_items, n_groups = len(self.y), self.groups.max() + 1
        fewest_items = max(_FEWEST_ITEMS, 6 * len(self.pairs))
        if n_items < fewest_items:
            raise Undefined(f"there are {n_items} items, and the test needs at least {fewest_items}")
        if n_groups < _FEWEST_GROUPS:
            raise Undefined(f"there are {n_groups} groups, and the test needs at least {_FEWEST_GROUPS}")
        rng = np.random.default_rng(seed)
        held_groups = rng.permutation(n_groups)[: min(n_groups // 3, most_held)]
        order = self._a_round_of_groups_at_a_time(rng)
        is_held = np.isin(self.groups[order], held_groups)
        if is_held.sum() < len(self.pairs) or (~is_held).sum() < 2 * len(self.pairs):
            raise Undefined("the groups leave too few items to offer some under every labelling")
        return Split(order[~is_held][:most_fitted], order[is_held][:most_held], np.sort(order[is_held]))

    def _a_round_of_groups_at_a_time(self, rng: np.random.Generator) -> Rows:
        """Return all rows in a random order in which no group comes twice before every group has come once."""
        shuffled = rng.permutation(len(self.y))
        seen = np.zeros(self.groups.max() + 1, int)
        rounds = []
        for group in self.groups[shuffled]:
            rounds.append(seen[group])
            seen[group] += 1
        return shuffled[np.argsort(rounds, kind="stable")]

    def dealt(self, rows: Rows) -> list[tuple[Pair, Rows]]:
        """Share rows out between the pairs, so that each item is offered under one labelling and its swap."""
        return [(pair, rows[turn :: len(self.pairs)]) for turn, pair in enumerate(self.pairs)]

    def topic_numbers(self, rows: Rows) -> Int[np.ndarray, " rows"]:
        """Return a number for each row's topic, for an AUROC within topics. Very small topics share one."""
        return topic_codes([self.topics[row] for row in rows])

    def queries(self, prompts: Sequence[PromptLike], rows: Rows) -> list[Query]:
        """Return some of the prompts as tokens, each with the span of its question."""
        return self.model.queries([prompts[row] for row in rows.tolist()], ["question"])

    def offers(self, labelling: Labelling, rows: Rows) -> list[Query]:
        """Return some of a labelling's offers as tokens, each ending where the next token tells the words apart."""
        return [labelling.readout.prepared(self.model, query) for query in self.queries(labelling.offers, rows)]

    def model_for(self, step: str, rows: Rows) -> Model:
        """Return the model, set to store its next call under this step and these items' ids."""
        return named(self.model, step, [self.ids[row] for row in rows])


def named(model: Model, step: str, ids: Sequence[str] | None = None) -> Model:
    """Name the step and the items of a model's next call, if the model stores its calls.

    Any other model is returned as it is.
    """
    return model.named(step, ids) if hasattr(model, "named") else model


def distinct_positions(positions: Sequence[str], queries: Sequence[Query]) -> tuple[str, ...]:
    """Drop each position that covers the same tokens as a later one in every query.

    In a plain string, for example, the question's last token is also the last token.
    """
    by_tokens = {tuple(query.span(position) for query in queries): position for position in positions}
    return tuple(by_tokens.values())


def _as_prompts(prompts: Any) -> Sequence[PromptLike]:
    """Return prompts as a sequence. One that makes its entries on demand is left to do so."""
    is_sequence = isinstance(prompts, Sequence) and not isinstance(prompts, str)
    if is_sequence and len(prompts) and not isinstance(prompts[0], Mapping):
        return prompts
    return as_list(prompts)


def _as_labels(y: Any, count: int) -> Float[np.ndarray, " items"]:
    if getattr(y, "dtype", None) == np.dtype(object):
        y = list(y)  # A column of a table keeps this type after its missing values are dropped.
    labels = as_array(y).astype(float) if are_numbers(y) else None
    if labels is None or labels.ndim != 1 or ((labels < 0) | (labels > 1)).any():
        raise ForeknowError(
            f"y must hold True or False for each prompt, or a share from 0 to 1, with none missing: {y!r:.60}."
        )
    if len(labels) != count:
        raise ForeknowError(f"There are {count} prompts but {len(labels)} labels in y. Give one for each prompt.")
    return labels


def _as_groups(groups: Any, count: int) -> list[str]:
    names = _one_for_each(groups, count, "groups")
    for number, (group, name) in enumerate(zip(groups, names, strict=True), 1):
        if not isinstance(group, str) and name in ("None", "nan", "<NA>", "NaT"):
            raise ForeknowError(
                f"Prompt {number} has no value in `groups`. Give an independent item a value of its own."
            )
    return names


def _one_for_each(values: Any, count: int, name: str) -> list[str]:
    listed = np.asarray(values, dtype=object)
    if listed.shape != (count,):
        raise ForeknowError(f"There are {count} prompts, and `{name}` has the shape {listed.shape}. Give one each.")
    return [str(value) for value in listed]


def _as_labellings(decisions: Any, count: int) -> list[Labelling]:
    listed = list(decisions) if isinstance(decisions, Sequence) else []
    if not listed or not all(map(_is_a_decision, listed)):
        raise ForeknowError(f"`decisions` is a list of prompts and their readouts, such as {_DECISIONS_LOOK_LIKE}.")
    labellings: list[Labelling] = []
    for number, (given, readout) in enumerate(listed, 1):
        if readout.other is None:
            raise ForeknowError(f'A decision lies between two words. Give both, as in LogOdds("{readout.word}", "No").')
        offers = _as_prompts(given)
        if len(offers) != count:
            raise ForeknowError(
                f"There are {count} prompts but {len(offers)} offers in decision {number}. Give one offer for each "
                "prompt, in the same order."
            )
        is_taken = any(earlier.name == readout.word for earlier in labellings)
        labellings.append(Labelling(f"{readout.word} ({number})" if is_taken else readout.word, offers, readout))
    return labellings


def _is_a_decision(entry: Any) -> bool:
    return isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[1], LogOdds)


def _paired(labellings: Sequence[Labelling]) -> list[Pair]:
    """Join each labelling to the first earlier one that has its two words the other way round."""
    pairs: list[list[Labelling]] = []
    for labelling in labellings:
        swapped = (labelling.readout.other, labelling.readout.word)
        for pair in pairs:
            if len(pair) == 1 and (pair[0].readout.word, pair[0].readout.other) == swapped:
                pair.append(labelling)
                break
        else:
            pairs.append([labelling])
    return [tuple(pair) for pair in pairs]
