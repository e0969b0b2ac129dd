"""KnowRL, after Kale and Dhami: reinforcement from the consensus of a model's own feasibility judgments."""

from typing import Any

from foreknow.errors import import_extra
from foreknow.experiments.knowrl.betting import taught_adapter
from foreknow.experiments.knowrl.result import KnowRLResult
from foreknow.experiments.knowrl.section import knowrl_section
from foreknow.experiments.knowrl.settings import KnowRLSettings
from foreknow.forecasts.larger_pool import POOL_NAME, larger_pool
from foreknow.report import Section
from foreknow.runner import Experiment, Study, Task
from foreknow.tasks.items import BUILT_IN


class KnowRL(Experiment):
    """Reward a model for writing tasks on whose feasibility it agrees with itself."""

    name = "knowrl"
    Settings = KnowRLSettings
    Result = KnowRLResult
    shardable = False

    def task(self, settings: KnowRLSettings, given: Any) -> Task | None:
        """Return the larger built-in pool where it is needed, without the items that `knowrl.beside` was taught."""
        adapter = taught_adapter(settings)
        if adapter and settings.task in (BUILT_IN, POOL_NAME):
            settings = settings.model_copy(update={"model": adapter, "task": POOL_NAME})
        return larger_pool(settings, given)

    def measure(self, study: Study[KnowRLSettings]) -> KnowRLResult:
        """Train and measure. Finished iterations and model calls are read back."""
        import_extra("peft", "training")
        from foreknow.experiments.knowrl.measuring import Measurement  # It imports torch.

        return Measurement(study).run()

    def section(self, result: KnowRLResult) -> Section:
        """Return the report's section."""
        return knowrl_section(result)
