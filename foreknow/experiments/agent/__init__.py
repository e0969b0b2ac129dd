"""Does an agent come to know, as it works, whether it will succeed?"""

from typing import Any

from foreknow.errors import ForeknowError
from foreknow.experiments.agent.result import AgentResult
from foreknow.experiments.agent.section import agent_section
from foreknow.experiments.agent.settings import AgentSettings
from foreknow.experiments.agent.steps import analyse_steps
from foreknow.experiments.agent.working import episode_cases
from foreknow.report import Section
from foreknow.runner import Experiment, Study, Task
from foreknow.tasks.graders.sandbox import check_sandbox
from foreknow.tasks.items import BUILT_IN
from foreknow.tasks.repair.generator import Repair, repair_tasks


class Agent(Experiment):
    name = "agent"
    Settings = AgentSettings
    Result = AgentResult
    needs = frozenset({"generation"})

    def task(self, settings: AgentSettings, given: Any) -> Task | None:
        if given is not None or settings.task != BUILT_IN:
            raise ForeknowError(
                "The agent works on generated repositories, so leave out --task. Run other agent tasks in Inspect "
                "with the model foreknow/MODEL, then `foreknow replay` the log."
            )
        return Task("repair", [repair.item for repair in _repairs(settings)])

    def measure(self, study: Study[AgentSettings]) -> AgentResult:
        check_sandbox(study.settings.sandbox)
        study.begin(study.model.conversation_key)
        cases = episode_cases(study, _repairs(study.settings))
        stored = study.store(cases, own=True)
        return analyse_steps(study, stored.rows, stored.residuals if cases.activations else None)

    def section(self, result: AgentResult) -> Section:
        return agent_section(result)


def _repairs(settings: AgentSettings) -> list[Repair]:
    return repair_tasks(settings.limit or settings.agent.tasks, settings.agent.levels, settings.seed)
