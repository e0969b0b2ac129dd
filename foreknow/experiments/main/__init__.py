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
    """Collect a model's attempts and forecasts, and compare the forecasts."""

    name = "main"
    Settings = ForecastSettings
    Result = MainResult

    def measure(self, study: Study[ForecastSettings]) -> MainResult:
        """Do the model work, and then the analysis."""
        collect(study)
        return analyse(study)

    def follow_ups(self, settings: ForecastSettings) -> tuple[str, ...]:
        """Name the experiments that run after this one by themselves."""
        return ("steering",) if settings.experiment == "main" else ()

    def supports_follow_ups(self, earlier: Row, results: Row) -> bool:
        """Say whether earlier follow-ups still hold: the outcomes and the probe's settings are the same."""
        before, now = (own[MADE_WITH]["probe"] | {"device": None} for own in (earlier, results))
        return earlier.get("basis") == results["basis"] and before == now

    def sections(self, run: Run, result: MainResult) -> list[Section]:
        """Build the main job's sections of the report."""
        return main_sections(run, result)
