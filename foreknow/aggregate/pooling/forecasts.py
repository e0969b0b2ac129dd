"""Pools the seeds' forecasts from their single attempts, so that an item in several seeds counts once."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from foreknow.aggregate.pooling.result import PooledAttempts, PooledDifference, PooledForecast
from foreknow.errors import Undefined
from foreknow.metrics import Estimate
from foreknow.metrics.over_seeds import SeedFigure, mean_over_seeds, seed_auroc, seed_mean
from foreknow.metrics.verdicts import MATERIAL_AUROC, Finding, corrected, judge
from foreknow.probes.graded import topics_of
from foreknow.records import Item, Row
from foreknow.store import Run
from foreknow.tasks.items import link_duplicates

_PROBE = "probe"


@dataclass(frozen=True)
class Seed:
    """One seed's graded attempts, with every forecast's scores."""

    y: np.ndarray
    groups: np.ndarray
    topics: np.ndarray | None
    scores: dict[str, np.ndarray]
    scored: dict[str, Row]
    """What the seed's own results say of each forecast."""

    def has(self, *names: str) -> bool:
        """Tell whether each of these forecasts has an AUROC in this seed."""
        return all(self.scored.get(name, {}).get("auroc") is not None for name in names)

    def auroc(self, name: str, minus: str | None, within_topic: bool) -> SeedFigure:
        """Return a forecast's AUROC in this seed, or its difference from the AUROC of the forecast `minus`."""
        if within_topic and self.topics is None:
            raise Undefined("the items have no topics")
        inflation = max(self.scored[own].get("variance_inflation", 1.0) for own in (name, minus or name))
        return seed_auroc(
            self.y,
            self.scores[name],
            self.groups,
            minus=self.scores[minus] if minus else None,
            topics=self.topics if within_topic else None,
            inflation=inflation,
        )


def linked_items(runs: Sequence[Run]) -> list[dict[str, Item]]:
    """Return each run's items by id, with one group for those that share a group or a question in any run."""
    by_run = [run.items() for run in runs]
    together = [_as_given(item) for items in by_run for item in items]
    linked = iter(link_duplicates([replace(item, id=str(number)) for number, item in enumerate(together)]))
    return [{item.id: replace(item, group=next(linked).group) for item in items} for items in by_run]


def _as_given(item: Item) -> Item:
    """Drop a group that was only made from the item's id, as another seed may give that id to another question."""
    return replace(item, group=None) if item.group == f"item {item.id}" else item


def read_seeds(runs: Sequence[Run]) -> list[Seed]:
    """Read the forecasts that each run stored for its attempts."""
    seeds = []
    for run, by_id in zip(runs, linked_items(runs), strict=True):
        rows = run.scores()
        items = [by_id[row["item_id"]] for row in rows]
        topics = topics_of(items)
        scores = {name: np.array([row["scores"][name] for row in rows], dtype=float) for name in rows[0]["scores"]}
        y, groups = np.array([row["success"] for row in rows]), np.array([item.group for item in items])
        seeds.append(Seed(y, groups, None if topics is None else np.array(topics), scores, run.results()["forecasts"]))
    return seeds


def pool_attempts(seeds: Sequence[Seed]) -> PooledAttempts:
    """Give each forecast's mean AUROC, and the probe's paired difference from each of the others."""
    names = list(dict.fromkeys(name for seed in seeds for name in seed.scores))
    forecasts = {name: _pooled_forecast(seeds, name) for name in names}
    rivals = [name for name in names if name != _PROBE and any(seed.has(_PROBE, name) for seed in seeds)]
    probe = forecasts[_PROBE]
    return PooledAttempts(
        n_attempts=sum(len(seed.y) for seed in seeds),
        n_groups=len({group for seed in seeds for group in seed.groups}),
        accuracy=mean_over_seeds([seed_mean(seed.y.astype(float), seed.groups) for seed in seeds]).as_share(),
        forecasts=forecasts,
        comparisons=[_pooled_difference(seeds, name, len(rivals)) for name in rivals],
        knows=_above_chance(probe.auroc, "The probe's mean AUROC"),
        knows_within_topic=_above_chance(probe.auroc_within_topic, "The probe's mean AUROC within topics"),
    )


def _mean(seeds: Sequence[Seed], figure_of: Callable[[Seed], SeedFigure]) -> Estimate:
    figures = []
    for seed in seeds:
        with suppress(Undefined):
            figures.append(figure_of(seed))
    return mean_over_seeds(figures)


def _pooled_forecast(seeds: Sequence[Seed], name: str) -> PooledForecast:
    having = [seed for seed in seeds if seed.has(name)]
    return PooledForecast(
        timing=next(seed.scored[name]["timing"] for seed in seeds if name in seed.scored),
        n_seeds=len(having),
        auroc=_mean(having, lambda seed: seed.auroc(name, None, within_topic=False)).as_share(),
        auroc_within_topic=_mean(having, lambda seed: seed.auroc(name, None, within_topic=True)).as_share(),
        auroc_by_seed=[seed.scored.get(name, {}).get("auroc") for seed in seeds],
    )


def _pooled_difference(seeds: Sequence[Seed], rival: str, n_rivals: int) -> PooledDifference:
    having = [seed for seed in seeds if seed.has(_PROBE, rival)]
    overall = _mean(having, lambda seed: seed.auroc(_PROBE, rival, within_topic=False))
    within = _mean(having, lambda seed: seed.auroc(_PROBE, rival, within_topic=True))

    def verdict(difference: Estimate) -> str:
        return judge(corrected(difference, n_rivals), "The difference", material=MATERIAL_AUROC).verdict

    return PooledDifference(
        a=_PROBE,
        b=rival,
        n_seeds=len(having),
        difference=overall,
        difference_within_topic=within,
        verdict=verdict(overall),
        verdict_within_topic=verdict(within),
    )


def _above_chance(auroc: Estimate, what: str) -> Finding:
    if auroc.value == 1:  # Every success outscores every failure, so there is no spread to make an interval of.
        return Finding(verdict="yes", reason=f"{what} is 1.00 in every seed.", effect=auroc)
    return judge(auroc, what, material=MATERIAL_AUROC, level=0.5)
