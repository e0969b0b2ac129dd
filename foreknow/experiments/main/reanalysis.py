"""The main job's analysis alone, on a run that has been collected. It needs no model."""

from foreknow.errors import ForeknowError
from foreknow.experiments.main import Main
from foreknow.experiments.main.analysis import analyse
from foreknow.experiments.main.collecting import grade_run
from foreknow.experiments.main.result import MainResult
from foreknow.forecasts.settings import ForecastSettings
from foreknow.runner import Study
from foreknow.store import Run
from foreknow.store.parts import Part


class Reanalysis(Main):
    """Analyse a collected run again, and grade it first if that is asked for or due."""

    name = "main"

    def __init__(self, regrade: bool = False) -> None:
        self._regrade = regrade

    def measure(self, study: Study[ForecastSettings]) -> MainResult:
        """Analyse the stored attempts."""
        run = study.run
        if list(run.manifest["stages"]) == ["imported"]:
            raise ForeknowError(
                f"{run.path} holds imported attempts but no activations. Capture them with "
                f"`foreknow collect --model MODEL --out {run.path}`."
            )
        run.stage("attempt")
        if self._regrade or not is_graded(run):
            grade_run(study)
        else:  # A judge's calls still stand behind the outcomes.
            study.ledger.keep_listed_calls()
        study.writer.change_settings(study.settings.to_json())
        return analyse(study)

    def follow_ups(self, settings: ForecastSettings) -> tuple[str, ...]:
        """Name no follow-ups, as those need the model."""
        return ()


def is_graded(run: Run) -> bool:
    """Say whether the run's outcomes are stored and intact."""
    listed = run.manifest["stages"].get("grade")
    return bool(listed) and all(run.parts.intact("grade", Part(**part)) for part in listed)
