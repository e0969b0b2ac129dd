"""Pools any experiment's results: each number gets its mean over the seeds, and each verdict a count."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from foreknow.aggregate.pooling.result import PooledFigure
from foreknow.metrics import Estimate
from foreknow.records import Row
from foreknow.store.sameness import MADE_WITH

_NOT_FIGURES = (MADE_WITH, "format_version", "interval")


def pool_figures(results: Sequence[Row]) -> tuple[dict[str, PooledFigure], dict[str, dict[str, int]]]:
    """Return the pooled numbers and the counts of verdicts, each by its dotted path. True and false are counted too."""
    figures, verdicts = {}, {}
    for path, values in _aligned("", results):
        given = [value for value in values if value is not None]
        if not given:
            continue
        if all(isinstance(value, bool) for value in given):
            verdicts[path] = counted([str(value).lower() for value in given])
        elif all(isinstance(value, int | float) for value in given):
            figures[path] = _pooled_figure(values)
        elif "verdict" in path.rpartition(".")[2]:
            verdicts[path] = counted(list(map(str, given)))
    return figures, verdicts


def counted(verdicts: Sequence[str]) -> dict[str, int]:
    """Count each verdict, the commonest first."""
    return dict(Counter(verdicts).most_common())


def _pooled_figure(by_seed: Sequence[float | None]) -> PooledFigure:
    values = np.array([value for value in by_seed if value is not None], dtype=float)
    if len(values) == 1:
        mean = Estimate(values[0], reason="only one seed has it")
    elif (values == values[0]).all():
        mean = Estimate(values[0], reason="it is the same in every seed")
    else:
        mean = Estimate.mean(values)
    sd = float(values.std(ddof=1)) if len(values) > 1 else None
    return PooledFigure(mean=mean, sd=sd, n_seeds=len(values), by_seed=list(by_seed))


def _aligned(path: str, values: Sequence[Any]) -> Iterator[tuple[str, Sequence[Any]]]:
    """Walk the seeds' results side by side. Yields each single value's path, and what each seed has there."""
    given = [value for value in values if value is not None]
    if given and all(isinstance(value, list) for value in given):
        for label, entries in _matched(values).items():
            yield from _aligned(f"{path}[{label}]", entries)
    elif given and all(isinstance(value, dict) for value in given):
        for key in dict.fromkeys(key for value in given for key in value):
            if key not in _NOT_FIGURES and not key.endswith("_ci"):
                yield from _aligned(f"{path}.{key}" if path else key, [(own or {}).get(key) for own in values])
    else:
        yield path, values


def _matched(lists: Sequence[list[Any] | None]) -> dict[str, list[Any]]:
    """Match the entries of one list across the seeds: by their names, or else by place if the lists are alike."""
    labels = [list(map(_label, entries or ())) for entries in lists]
    if all("" not in own and len(set(own)) == len(own) for own in labels):
        by_label = [dict(zip(own, entries or (), strict=True)) for own, entries in zip(labels, lists, strict=True)]
        every_label = dict.fromkeys(label for own in labels for label in own)
        return {label: [entries.get(label) for entries in by_label] for label in every_label}
    given = [own for own, entries in zip(labels, lists, strict=True) if entries is not None]
    if any(own != given[0] for own in given):
        return {}
    return {str(place): [entries and entries[place] for entries in lists] for place in range(len(given[0]))}


def _label(entry: Any) -> str:
    """Name a row by its texts, apart from those that say what was found."""
    if not isinstance(entry, dict):
        return ""
    naming = {key: value for key, value in entry.items() if "verdict" not in key and "reason" not in key}
    return ", ".join(value for value in naming.values() if isinstance(value, str))
