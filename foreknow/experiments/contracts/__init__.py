"""Does experience change what the model says, what it does, or what it represents?"""

from collections import Counter
from collections.abc import Sequence

from foreknow.errors import Undefined
from foreknow.experiments.contracts import analysis
from foreknow.experiments.contracts.analysis import Completed
from foreknow.experiments.contracts.dealing import LENGTH, Deal, deal
from foreknow.experiments.contracts.playing import sequence_cases
from foreknow.experiments.contracts.result import ContractsResult
from foreknow.experiments.contracts.section import contracts_section
from foreknow.experiments.contracts.settings import ContractsSettings
from foreknow.experiments.contracts.steering import steer
from foreknow.forecasts.attempting import attempt, check_task
from foreknow.metrics.sequences import utility
from foreknow.records import Forecast, Row
from foreknow.report import Section
from foreknow.runner import Experiment, Stored, Study
from foreknow.store.residuals import StoredResiduals


class Contracts(Experiment):
    name = "contracts"
    Settings = ContractsSettings
    Result = ContractsResult
    needs = frozenset({"generation"})

    def measure(self, study: Study[ContractsSettings]) -> ContractsResult:
        settings = study.settings
        check_task(study)
        study.begin(study.model.conversation_key)
        attempted = attempt(study)
        deals = deal(attempted.graded, settings.sequences.count, settings.seed)
        played = study.store(sequence_cases(study, "sequences", deals), own=True)

        completed = Completed.among(deals, played.rows, attempted.items)
        if len(completed.rows) < 2:
            findings: Row = {"reason": "too few sequences were completed"}
        else:
            findings = _findings(study, deals, played, completed)
        return ContractsResult(
            headline=attempted.headline(n_reasoned=sum(record["reasoned"] for record in played.rows)),
            n_sequences=len(deals),
            dropped=Counter(record["dropped"] for record in played.rows if "dropped" in record),
            reward=settings.contract.reward,
            penalty=settings.contract.penalty,
            **findings,
        )

    def section(self, result: ContractsResult) -> Section:
        return contracts_section(result)


def _findings(study: Study[ContractsSettings], deals: Sequence[Deal], played: Stored, completed: Completed) -> Row:
    """The fields of the result that rest on the completed sequences. Their tables are written too."""
    settings = study.settings
    findings: Row = {}
    forecasts: analysis.Forecasts = {"verbal": [Forecast("verbal", "before", own, True) for own in completed.stated.T]}
    if "activations" in study.model.supports:
        by_position = [played.residuals(str(position)).take(completed.rows) for position in range(LENGTH)]
        x = StoredResiduals.joined(by_position)
        try:
            fit = analysis.pooled_fit(study, completed, x)
            forecasts = {**forecasts, **analysis.probe_forecasts(study, completed, by_position, fit)}
            if settings.sequences.steered_folds:
                findings["steering"] = steer(study, deals, played.rows, x, fit, sorted(set(completed.folds.tolist())))
                study.table("steering", findings["steering"].conditions)
        except Undefined as error:
            findings["probe_reason"] = str(error)

    positions = analysis.at_positions(settings, completed, forecasts)
    study.table("offers", analysis.offers_table(completed, forecasts))
    study.table("positions", positions)
    study.table("forecasts", analysis.forecasts_table(positions))
    equal_stakes = settings.contract.reward == settings.contract.penalty
    return findings | {
        "positions": positions,
        "utility": utility(completed.y, completed.accepted, completed.stated) if equal_stakes else None,
        "experience": analysis.experience(settings, completed, forecasts),
    }
