"""Monitor, generate, verify: does it pay to let the model's self-knowledge decide which items get more work?"""

import numpy as np

from foreknow.errors import ForeknowError
from foreknow.experiments.allocate import spending
from foreknow.experiments.allocate.collecting import Collected, collect, watch
from foreknow.experiments.allocate.result import AllocateResult, MonitorResult
from foreknow.experiments.allocate.section import allocate_section
from foreknow.experiments.allocate.settings import AllocateSettings
from foreknow.experiments.allocate.stories import story_problems
from foreknow.metrics.manipulation import really_thought, unless_failed
from foreknow.metrics.paired import grouped_auroc
from foreknow.metrics.verdicts import Finding, all_of
from foreknow.probes.agreement import random_half
from foreknow.probes.graded import groups_of
from foreknow.records import Item, Row
from foreknow.report import Section
from foreknow.runner import Experiment, Headline, Study
from foreknow.tasks.items import BUILT_IN

_SHARES = tuple(tenth / 10 for tenth in range(11))
_FEWEST_GROUPS = 20


class Allocate(Experiment):
    """The `allocate` experiment: it learns on half of the items where extra work pays, and tests that on the others.

    A *monitor* is a forecast of success, such as the probe, that decides which items get the extra work.
    """

    name = "allocate"
    Settings = AllocateSettings
    Result = AllocateResult
    shardable = False

    def items(self, settings: AllocateSettings) -> list[Item] | None:
        """Return generated story problems, unless the user gave a task."""
        return story_problems(settings.seed) if settings.task == BUILT_IN else None

    def measure(self, study: Study[AllocateSettings]) -> AllocateResult:
        """Collect every answer, and score each monitor's allocation."""
        _require_groups(groups_of(study.items))
        collected = collect(study)
        work = collected.work
        _require_groups(work.groups)
        training = random_half(work.groups, np.random.default_rng(study.settings.seed))
        manipulation = spending.extra_work_helps(work)
        if study.settings.allocate.extra == "thinking":
            manipulation = all_of([really_thought(collected.n_thought, len(training)), manipulation])
        table = _items_table(collected, training)
        monitors = _score_monitors(study, collected, training, manipulation, table)

        even = spending.even_points(work.take(~training))
        points = [{"policy": "even"} | point.to_json() for point in even]
        for own in monitors:
            points += [{"policy": own.monitor} | point.to_json() for point in own.curve]
        study.table("curves", points)
        study.table("allocation", table)
        return AllocateResult(
            **monitors[0].gains.summary(),
            headline=Headline(n_items=len(training), accuracy=collected.first.y.mean()),
            extra=study.settings.allocate.extra,
            manipulation=manipulation,
            n_training=training.sum(),
            n_tested=(~training).sum(),
            n_left_out=len(study.items) - len(training),
            even=even,
            monitors=monitors,
        )

    def section(self, result: AllocateResult) -> Section:
        """Return the report's section."""
        return allocate_section(result)


def _require_groups(groups: np.ndarray) -> None:
    if (count := len(np.unique(groups))) < _FEWEST_GROUPS:
        raise ForeknowError(
            f"There are {count} groups of items to use, and allocating needs {_FEWEST_GROUPS} or more. "
            "Give a larger task: several hundred items work well."
        )


def _score_monitors(
    study: Study[AllocateSettings], collected: Collected, training: np.ndarray, manipulation: Finding, table: list[Row]
) -> list[MonitorResult]:
    """Score each monitor on the test items, and add its scores and choices to the table of items."""
    settings, tested = study.settings, collected.work.take(~training)
    names = list(dict.fromkeys(settings.allocate.monitors))
    results = []
    for name in names:
        own, tokens_read = watch(study, name, collected.first, training)
        allocator = spending.Allocator(own.scores[training], collected.work.gain[training], settings.seed)
        on_tested = own.take(~training)
        choices = allocator.chooses(on_tested.scores, settings.allocate.share)
        chosen = spending.spend(tested, on_tested, choices)
        curve = [spending.spend(tested, on_tested, allocator.chooses(on_tested.scores, share)) for share in _SHARES]
        # The first monitor was named beforehand. Each of the others is one more look.
        gains = spending.beats_an_even_spread(chosen, looks=1 if name == names[0] else len(names))

        scored = ~np.isnan(on_tested.scores)
        first_is_right = tested.right[scored, 0] > 0
        auroc = grouped_auroc(first_is_right, on_tested.scores[scored], tested.groups[scored], settings.probe.min_class)
        figures: Row = {"auroc": auroc, "tokens_read": tokens_read, "chosen": chosen, "curve": curve}
        results.append(MonitorResult(monitor=name, gains=unless_failed(manipulation, gains), **figures))

        for row, score in zip(table, own.scores, strict=True):
            row[name] = None if np.isnan(score) else score
        for index, choice in zip(np.flatnonzero(~training), choices, strict=True):
            table[index][f"chosen_by_{name}"] = int(choice)
    return results


def _items_table(collected: Collected, training: np.ndarray) -> list[Row]:
    work, rows = collected.work, []
    for index, item in enumerate(collected.first.items):
        row: Row = {"item_id": item.id, "part": "training" if training[index] else "test"}
        row |= {"first_right": int(work.right[index, 0]), "first_tokens": work.tokens[index, 0]}
        rows.append(row | {"extra_right": int(work.right[index, -1]), "extra_tokens": work.tokens[index, -1]})
    return rows
