"""Dealing prompts into cases, and cases into a half that ranks components and a half that tests them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from foreknow.errors import Undefined

FEWEST_GROUPS = 6


class Case(NamedTuple):
    """One prompt, or a prompt labelled true and one labelled false, by their places in the list."""

    rows: tuple[int, ...]
    group: Any


def pairs(y: np.ndarray, groups: np.ndarray, topics: np.ndarray, rng: np.random.Generator) -> list[Case]:
    """Pair prompts of opposite labels, using none twice.

    A group that has both labels is paired within itself. Each other group gives one prompt, which is paired within
    its topic. So pairs with different groups share nothing, and a gap between topics is no part of a pair's gap.
    """
    found, single = [], []
    for group, rows in _by_label(rng.permutation(len(y)).tolist(), groups).items():
        own = _paired(rows, y)
        found += [Case(pair, group) for pair in own]
        if not own:
            single.append(rows[0])
    for rows in _by_label(single, topics).values():
        found += [Case(pair, groups[pair[0]]) for pair in _paired(rows, y)]
    return found


def halves(cases: Sequence[Case], rng: np.random.Generator) -> tuple[list[Case], list[Case]]:
    """Split cases in two at random, keeping each group together."""
    groups = list(dict.fromkeys(case.group for case in cases))
    if len(groups) < FEWEST_GROUPS:
        kind = "prompts" if cases and len(cases[0].rows) == 1 else "pairs of a true and a false prompt of one topic"
        raise Undefined(
            f"Ranking and testing need {FEWEST_GROUPS} or more independent {kind}, and there are {len(groups)}. "
            "Use more items."
        )
    ranking = {groups[place] for place in rng.permutation(len(groups))[: len(groups) // 2]}
    return [case for case in cases if case.group in ranking], [case for case in cases if case.group not in ranking]


def _by_label(rows: Iterable[int], labels: np.ndarray) -> dict[Any, list[int]]:
    found = defaultdict(list)
    for row in rows:
        found[labels[row]].append(row)
    return found


def _paired(rows: Sequence[int], y: np.ndarray) -> list[tuple[int, int]]:
    return list(zip([row for row in rows if y[row]], [row for row in rows if not y[row]], strict=False))
