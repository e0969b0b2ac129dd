"""The result of pooling several seeds."""

from foreknow.metrics import Estimate, Result
from foreknow.metrics.verdicts import Finding, Judged


class PooledForecast(Result):
    """One forecast's mean AUROC over the seeds in which it has one."""

    timing: str | None
    n_seeds: int
    auroc: Estimate
    auroc_within_topic: Estimate
    auroc_by_seed: list[float | None]


class PooledDifference(Result):
    """The probe's AUROC minus another forecast's, on the same attempts."""

    a: str
    b: str
    n_seeds: int
    difference: Estimate
    difference_within_topic: Estimate
    verdict: str
    """Whether the probe is the better, allowing for the number of rivals."""
    verdict_within_topic: str


class PooledAttempts(Result):
    """The figures that come from all the seeds' attempts together."""

    n_attempts: int
    n_groups: int
    """How many independent groups of items those attempts were at."""
    accuracy: Estimate
    forecasts: dict[str, PooledForecast]
    comparisons: list[PooledDifference]
    knows: Finding
    knows_within_topic: Finding


class PooledFigure(Result):
    """One number of the seeds' results, with its mean and a t interval over the seeds."""

    mean: Estimate
    sd: float | None
    n_seeds: int
    by_seed: list[float | None]


class PooledResult(Judged):
    """The pooled result of several seeds.

    Where their attempts are pooled, `verdict` says whether the probe predicts success.
    """

    of: str
    """The experiment that was run."""
    seeds: list[int]
    runs: list[str]
    shared_items: float
    """The share of the seeds' items that another seed also drew."""
    attempts: PooledAttempts | None = None
    figures: dict[str, PooledFigure]
    """Each number, by its dotted path in a seed's results.json."""
    verdicts: dict[str, dict[str, int]]
    """How many seeds gave each verdict, by its path or its question."""
    left_out: list[str]
    """The follow-ups that were made under different settings in different seeds."""
