"""The main job: do the activations predict success before the answer, and does that beat the other forecasts?"""

from foreknow.experiments.main.analysis import analyse
from foreknow.experiments.main.collecting import collect
from foreknow.experiments.main.result import MainResult
from foreknow.experiments.main.section import main_sections
from foreknow.forecasts.settings import ForecastSettings
from foreknow.records import Row
from foreknow.report import Section
from foreknow.runner import AtTheTopLevel, Study
from foreknow.runner.experiment import MADE_WITH
from foreknow.store import Run


class Main(AtTheTopLevel):
    name = "main"
    Settings = ForecastSettings
    Result = MainResult

    def measure(self, study: Study[ForecastSettings]) -> MainResult:
        collect(study)
        return analyse(study)

    def follow_ups(self, settings: ForecastSettings) -> tuple[str, ...]:
        return ("steering",) if settings.experiment == "main" else ()

    def supports_follow_ups(self, earlier: Row, results: Row) -> bool:
        """They stand on the attempts, their outcomes and the way that probes are fitted."""
        before, now = (own[MADE_WITH]["probe"] | {"device": None} for own in (earlier, results))
        return earlier.get("basis") == results["basis"] and before == now

    def sections(self, run: Run, result: MainResult) -> list[Section]:
        return main_sections(run, result)
