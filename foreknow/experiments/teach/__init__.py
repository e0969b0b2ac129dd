"""Teach a model to state its chance of success, and to accept a contract exactly above break-even."""

from typing import Any

from foreknow.experiments.teach.pool import POOL_NAME
from foreknow.experiments.teach.result import TeachResult
from foreknow.experiments.teach.section import teach_section
from foreknow.experiments.teach.settings import TeachSettings
from foreknow.report import Section
from foreknow.runner import Experiment, Study, Task
from foreknow.runner.adapter_notes import AdapterNotes
from foreknow.tasks import read_items
from foreknow.tasks.items import BUILT_IN


class Teach(Experiment):
    """Attempt a pool of questions, teach an adapter on part of it, and test on the rest."""

    name = "teach"
    Settings = TeachSettings
    Result = TeachResult
    shardable = False

    def task(self, settings: TeachSettings, given: Any) -> Task | None:
        """Return the built-in pool, unless the user gave a task."""
        if given is not None or settings.task not in (BUILT_IN, POOL_NAME):
            return None
        from foreknow.tasks.builtin import larger_draw

        items = larger_draw(settings.seed)
        if notes := AdapterNotes.read(settings):
            items = notes.untaught(items)
        return Task(POOL_NAME, read_items(items, limit=settings.limit, seed=settings.seed))

    def measure(self, study: Study[TeachSettings]) -> TeachResult:
        """Teach and test. Finished attempts, training steps and tests are read back."""
        from foreknow.experiments.teach.measuring import teach_and_test  # It imports torch.

        return teach_and_test(study)

    def section(self, result: TeachResult) -> Section:
        """Return the report's section."""
        return teach_section(result)
