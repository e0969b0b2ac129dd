"""Pools several seeds of one experiment into one result. It needs no model.

The pooled result has a run folder of its own, so `report`, `status` and `earlier/` work there as anywhere.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from foreknow.aggregate.pooling.figures import counted, pool_figures
from foreknow.aggregate.pooling.forecasts import linked_items, pool_attempts, read_seeds
from foreknow.aggregate.pooling.matching import check_seeds, unlike_follow_ups
from foreknow.aggregate.pooling.result import PooledResult
from foreknow.aggregate.pooling.section import pooled_section
from foreknow.config import Settings, validated
from foreknow.files import read_json
from foreknow.report import Section
from foreknow.runner import Experiment, Study
from foreknow.runner.jobs import Job
from foreknow.store import Run

_POOLED_BY_ATTEMPT = re.compile(r"accuracy|forecasts\..*\.auroc(_within_topic)?|comparisons\[.*|findings\..*")
"""Matches the figures that get a better interval from the pooled attempts, and so are not also averaged by seed."""


class Pooled(Experiment):
    """Pools finished runs that differ in their seed alone."""

    name = "pooled"
    Result = PooledResult

    def __init__(self, runs: Sequence[Run]) -> None:
        check_seeds(runs)
        self._runs = sorted(runs, key=_seed)

    def job(self) -> Job:
        """Make the job that pools the runs. It has no items of its own."""
        identity = self._runs[0].manifest["identity"]
        return Job(self, validated(Settings, {"model": identity["model"], "task": identity["task"]}), items=())

    def measure(self, study: Study[Settings]) -> PooledResult:
        """Pool the attempts, where the runs have forecasts for them, and every other figure and verdict."""
        runs, experiment = self._runs, self._runs[0].experiment
        results = [run.results() for run in runs]
        left_out = unlike_follow_ups(results, experiment)
        comparable = [{key: own[key] for key in own if key not in left_out} for own in results]
        figures, verdicts = pool_figures(comparable)
        attempts = pool_attempts(read_seeds(runs)) if runs[0].is_collected else None
        if attempts:
            figures = {name: own for name, own in figures.items() if not _POOLED_BY_ATTEMPT.fullmatch(name)}
        result = PooledResult(
            of=experiment,
            seeds=list(map(_seed, runs)),
            runs=[run.path.resolve().name for run in runs],
            shared_items=_shared_items(runs),
            attempts=attempts,
            figures=figures,
            verdicts=verdicts | _answers_of_users(runs),
            left_out=left_out,
            **(attempts.knows.summary() if attempts else {}),
        )
        _add_tables(study, result)
        return result

    def section(self, result: PooledResult) -> Section:
        """Describe the pooled result."""
        identity = self._runs[0].manifest["identity"]
        return pooled_section(result, identity["model"], identity["task"])


def _seed(run: Run) -> int:
    return run.manifest["identity"]["seed"]


def _shared_items(runs: Sequence[Run]) -> float:
    """Return the share of the seeds' items whose group also occurs in another seed."""
    groups = [[item.group for item in by_id.values()] for by_id in linked_items(runs)]
    n_seeds = Counter(group for own in groups for group in set(own))
    shared = [n_seeds[group] > 1 for own in groups for group in own]
    return sum(shared) / max(len(shared), 1)


def _answers_of_users(runs: Sequence[Run]) -> dict[str, dict[str, int]]:
    """Count the headlines of users' sections, by question. Questions whose headlines hold a number are left out."""
    headlines = defaultdict(list)
    for file in (file for run in runs for file in sorted(run.path.glob("*section.json"))):
        for question, headline, _ in read_json(file)["answers"]:
            headlines[question].append(headline.rstrip("."))
    is_figure = {question: any(map(str.isdigit, "".join(own))) for question, own in headlines.items()}
    return {question: counted(own) for question, own in headlines.items() if not is_figure[question]}


def _add_tables(study: Study[Settings], result: PooledResult) -> None:
    figures, verdicts = [], []
    for name, figure in result.figures.items():
        by_seed = {f"seed_{seed}": value for seed, value in zip(result.seeds, figure.by_seed, strict=True)}
        figures.append({"figure": name, "mean": figure.mean, "sd": figure.sd, "n_seeds": figure.n_seeds} | by_seed)
    for name, counts in result.verdicts.items():
        verdicts += [{"question": name, "verdict": verdict, "n_seeds": count} for verdict, count in counts.items()]
    study.table("figures", figures)
    study.table("verdicts", verdicts)
    if result.attempts:
        forecasts = result.attempts.forecasts
        study.table("forecasts", [{"forecast": name} | own.to_json() for name, own in forecasts.items()])
        study.table("comparisons", result.attempts.comparisons)
