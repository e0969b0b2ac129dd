"""Does an agent come to know, as it works, whether it will succeed?"""

from typing import Any

from foreknow.errors import ForeknowError
from foreknow.experiments.agent.lessons import working_model
from foreknow.experiments.agent.result import AgentResult
from foreknow.experiments.agent.section import agent_section
from foreknow.experiments.agent.settings import AgentSettings
from foreknow.experiments.agent.steps import analyse_steps
from foreknow.experiments.agent.working import episode_stage
from foreknow.report import Section
from foreknow.runner import Experiment, Study, Task
from foreknow.tasks.graders.sandbox import check_sandbox
from foreknow.tasks.items import BUILT_IN
from foreknow.tasks.repair.generator import Repair, repair_tasks


class Agent(Experiment):
    """Have a model repair repositories, and ask for its chance of success after each tool call."""

    name = "agent"
    Settings = AgentSettings
    Result = AgentResult
    needs = frozenset({"generation"})

    def task(self, settings: AgentSettings, given: Any) -> Task | None:
        """Generate the repositories."""
        if given is not None or settings.task != BUILT_IN:
            raise ForeknowError(
                "The agent works on generated repositories, so leave out --task. Run other agent tasks in Inspect "
                "with the model foreknow/MODEL, then `foreknow replay` the log."
            )
        return Task("repair", [repair.item for repair in _repairs(settings)])

    def measure(self, study: Study[AgentSettings]) -> AgentResult:
        """Have the model work on the tasks, and score its estimates step by step."""
        settings = study.settings
        check_sandbox(settings.sandbox)
        with working_model(study) as model:
            stage = episode_stage(model, settings, _repairs(settings))
            stored = study.store(stage, own=True)
        result = analyse_steps(study, stored.rows, stored.residuals if stage.activations else None)
        return result.model_copy(update={"n_lessons": settings.agent.lessons})

    def section(self, result: AgentResult) -> Section:
        """Build the report's section."""
        return agent_section(result)


def _repairs(settings: AgentSettings) -> list[Repair]:
    return repair_tasks(settings.limit or settings.agent.tasks, settings.agent.levels, settings.seed)
