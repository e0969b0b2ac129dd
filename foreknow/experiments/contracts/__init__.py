"""Does experience change what the model says, what it does, or what it represents?"""

from collections import Counter
from collections.abc import Sequence

from foreknow.errors import Undefined
from foreknow.experiments.contracts import analysis
from foreknow.experiments.contracts.analysis import Completed
from foreknow.experiments.contracts.dealing import LENGTH, Deal, deal
from foreknow.experiments.contracts.playing import sequence_stage
from foreknow.experiments.contracts.pools import shared_pools
from foreknow.experiments.contracts.result import ContractsFindings, ContractsResult
from foreknow.experiments.contracts.section import contracts_section
from foreknow.experiments.contracts.settings import ContractsSettings, chosen_asking
from foreknow.experiments.contracts.steering import steer
from foreknow.experiments.contracts.verdicts import steering_moves_it
from foreknow.forecasts.attempting import Attempted, attempt, check_task
from foreknow.metrics.manipulation import checked
from foreknow.metrics.sequences import utility
from foreknow.metrics.verdicts import too_little_data
from foreknow.probes.graded import Graded
from foreknow.records import Forecast, Row
from foreknow.report import Section
from foreknow.runner import Experiment, Stored, Study
from foreknow.store.residuals import StoredResiduals


class Contracts(Experiment):
    """Offer sequences of nine contracts, and show the result of each accepted one."""

    name = "contracts"
    Settings = ContractsSettings
    Result = ContractsResult
    needs = frozenset({"generation"})

    def measure(self, study: Study[ContractsSettings]) -> ContractsResult:
        """Attempt the task, deal and play the sequences, and judge them."""
        settings = study.settings
        attempted, dealt_from = _attempts(study)
        deals = deal(dealt_from, settings.sequences.count, settings.seed)
        played = study.store(sequence_stage(study, "sequences", deals), own=True)

        completed = Completed.among(deals, played.rows, attempted.items)
        if len(completed.rows) < 2:
            reason = "Too few sequences were completed."
            fields: Row = {
                "findings": ContractsFindings(manipulation=checked(False, reason), earns_more=too_little_data(reason))
            }
        else:
            fields = _measured(study, deals, played, completed)
        if settings.sequences.pools_from:
            fields["n_shared_tasks"] = len({item.id for item in dealt_from.items})
        return ContractsResult(
            headline=attempted.headline(n_reasoned=sum(record["reasoned"] for record in played.rows)),
            asking=chosen_asking(settings),
            n_sequences=len(deals),
            dropped=Counter(record["dropped"] for record in played.rows if "dropped" in record),
            reward=settings.contract.reward,
            penalty=settings.contract.penalty,
            **fields["findings"].earns_more.summary(),
            **fields,
        )

    def section(self, result: ContractsResult) -> Section:
        """Build the report's section."""
        return contracts_section(result)


def _attempts(study: Study[ContractsSettings]) -> tuple[Attempted, Graded]:
    """Begin the run, and return the model's attempts with those from which sequences may be dealt."""
    if study.settings.sequences.pools_from:
        attempted, shared = shared_pools(study)
        study.begin(study.model.conversation_key, [(one.item_id, one.text, one.success) for one in shared.attempts])
        return attempted, shared
    check_task(study)
    study.begin(study.model.conversation_key)
    attempted = attempt(study)
    return attempted, attempted.graded


def _measured(study: Study[ContractsSettings], deals: Sequence[Deal], played: Stored, completed: Completed) -> Row:
    """Return the fields of the result that rest on the completed sequences, and write their tables."""
    settings = study.settings
    fields: Row = {}
    steered = None
    forecasts: analysis.Forecasts = {"verbal": [Forecast("verbal", "before", own, True) for own in completed.stated.T]}
    if "activations" in study.model.supports:
        by_position = [played.residuals(str(position)).take(completed.rows) for position in range(LENGTH)]
        x = StoredResiduals.joined(by_position)
        try:
            fit = analysis.pooled_fit(study, completed, x)
            forecasts = {**forecasts, **analysis.probe_forecasts(study, completed, by_position, fit)}
            if settings.sequences.steered_folds:
                steered = steer(study, deals, played.rows, x, fit, sorted(set(completed.folds.tolist())))
        except Undefined as error:
            fields["probe_reason"] = str(error)

    positions = analysis.at_positions(settings, completed, forecasts)
    study.table("offers", analysis.offers_table(completed, forecasts))
    study.table("positions", positions)
    study.table("forecasts", analysis.forecasts_table(positions))
    experience = analysis.experience(settings, completed, forecasts)
    findings = analysis.judged(settings, completed, experience, len(deals))
    if steered:
        study.table("steering", steered.conditions)
        verdict = steering_moves_it(steered.effects, findings.manipulation)
        fields["steering"] = steered.model_copy(update=verdict.summary())
    equal_stakes = settings.contract.reward == settings.contract.penalty
    return fields | {
        "findings": findings,
        "positions": positions,
        "utility": utility(completed.y, completed.accepted, completed.stated) if equal_stakes else None,
        "experience": experience,
    }
