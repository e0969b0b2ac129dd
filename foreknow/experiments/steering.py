"""The main job's last step: testing whether the model acts on what it knows.

It runs the steering test. It also doses the probe's own direction at the contract's last token.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from foreknow.activations import dose_response
from foreknow.config import SteerConfig
from foreknow.errors import Undefined
from foreknow.forecasts.grading import collected_attempts
from foreknow.forecasts.offers import contract_offer
from foreknow.forecasts.steering import ContractSteering, steer_contracts, write_tables
from foreknow.forecasts.steering_answer import QUESTION, plain_answer, price_sentence
from foreknow.forecasts.steering_settings import SteeringTestSettings
from foreknow.forecasts.success import best_layer, probe_direction
from foreknow.metrics import Estimate, Result
from foreknow.metrics.contracts import AtDose, by_dose
from foreknow.probes.held_out import hold_out
from foreknow.records import Row
from foreknow.report import Answer, Plot, Section, Table, tables
from foreknow.report.figures import GREY, PROBE, new_figure, series
from foreknow.runner import Experiment, Study
from foreknow.runner.experiment import MADE_WITH
from foreknow.steering import report
from foreknow.steering.result import SteeringVerdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEASURES = {
    "accept_probability": "mean chance of accepting",
    "acceptance": "share accepted",
    "profit": "profit per offer",
    "valid": "share of valid replies",
}


class SteeringSettings(SteeringTestSettings):
    """The settings of `foreknow steer`."""

    steer: SteerConfig = Field(SteerConfig(), description="The dose-response of the probe's own direction.")


class NotSteered(Result):
    """The result for a run that has too few successes or failures to give a direction."""

    verdict: SteeringVerdict = "too little data"
    reason: str


class RunSteeringResult(Result):
    """The steering test, and the dose-response of the probe's direction at its layer and the offer's last token."""

    verdict: SteeringVerdict
    acting: ContractSteering
    """The steering test. All the later fields are about the probe's direction."""
    layer: int
    spread: float
    n_items: int
    n_training: int
    profit_always: float
    profit_oracle: float
    reward: float
    penalty: float
    slope: Estimate
    """The change in the log-odds of accepting, per standard deviation of dose."""
    control_slopes: list[float]
    n_controls_as_large: int
    p: float
    exceeds_controls: bool
    doses: list[AtDose]


class Steering(Experiment):
    """The last step of the main job, which `foreknow steer` repeats."""

    name = "steering"
    Settings = SteeringSettings
    Result = RunSteeringResult
    follows = "main"
    needs_probe = False

    def measure(self, study: Study[SteeringSettings]) -> RunSteeringResult | NotSteered:
        """Dose the probe's direction on held-out contracts, and then run the steering test."""
        settings, model, graded = study.settings, study.model, collected_attempts(study)
        try:
            held = hold_out(graded, settings, settings.steer.max_items)
            direction = probe_direction(study, graded, held.training, best_layer(study))
        except Undefined as error:
            return NotSteered(reason=str(error))
        offer = contract_offer(model, settings, settings.contract)
        response = dose_response(
            model.named("steer"),
            offer.queries(held.items),
            direction,
            readout=offer.readout,
            doses=settings.steer.doses,
            controls=settings.steer.controls,
            groups=held.groups,
            seed=settings.seed,
        )
        accepted, valid = np.asarray(response.chosen), np.asarray(response.valid)
        payoff, slope = held.payoff(settings.contract), response.effect()
        rows = by_dose(response.values, accepted, valid, response.doses, payoff, held.groups, settings.seed)
        study.keep(direction)
        study.table("steering", rows)
        test = steer_contracts(study, graded).result
        write_tables(study, test, self.name)
        return RunSteeringResult(
            verdict=test.verdict,
            acting=test,
            layer=direction.layer,
            spread=direction.spread,
            n_items=len(held.items),
            n_training=held.training.sum(),
            profit_always=payoff.mean(),
            profit_oracle=np.maximum(payoff, 0).mean(),
            reward=settings.contract.reward,
            penalty=settings.contract.penalty,
            slope=slope.effect,
            control_slopes=slope.controls,
            n_controls_as_large=slope.n_controls_as_large,
            p=slope.p,
            exceeds_controls=slope.exceeds_controls,
            doses=rows,
        )

    def from_results(self, results: Row) -> RunSteeringResult | NotSteered:
        """Read the result back from results.json, including that of a run that was not steered."""
        if set(results[self.name]) - {MADE_WITH, "verdict"} == {"reason"}:
            return NotSteered(reason=results[self.name]["reason"])
        return super().from_results(results)

    def section(self, result: RunSteeringResult | NotSteered) -> Section:
        """Build the report's section."""
        if isinstance(result, NotSteered):
            answer = Answer(QUESTION, "There is too little data to tell.", f"Steering was skipped: {result.reason}.")
            return Section("Steering", [answer])
        test = result.acting
        caption = (
            f"The probe's direction at layer {result.layer} and the offer's last token alone, beside random directions "
            "of equal length. This shows one place, and has no verdict. The band shows variation between items."
        )
        by_dose_table = Table(
            "The probe's direction at the last token alone", tables.doses(result.doses), _note(result)
        )
        return Section(
            "Steering",
            [plain_answer(test, result.reward, result.penalty)],
            [*report.tables(test), by_dose_table],
            [*report.plots(test, self.name), Plot("dose_response", caption, partial(_figure, result))],
            intro=f"{report.headline(test)} {report.details(test)} {price_sentence(test)}",
        )


def _note(result: RunSteeringResult) -> str:
    return (
        f"The direction was fitted on {result.n_training} attempts, and added after layer {result.layer} to the "
        f"offers of {result.n_items} other items. The log-odds of accepting change by {result.slope:+.3f} per standard "
        f"deviation (SD), and {result.n_controls_as_large} of {len(result.control_slopes)} random directions do as "
        f"much. Accepting everything earns {result.profit_always:+.2f} per offer, and perfect foresight "
        f"{result.profit_oracle:+.2f}."
    )


def _figure(result: RunSteeringResult) -> Figure:
    figure = new_figure(8.6, 5.6)
    directions = list(dict.fromkeys(row.direction for row in result.doses))
    for axes, (key, title) in zip(figure.subplots(2, 2).flat, _MEASURES.items(), strict=True):
        for direction in reversed(directions):
            rows = [row for row in result.doses if row.direction == direction]
            doses = [row.dose for row in rows]
            values, low, high = series(rows, key)
            if direction == "probe":
                axes.fill_between(doses, low, high, color=PROBE, alpha=0.13, linewidth=0, label="95% interval")
                axes.plot(doses, values, color=PROBE, marker="o", linewidth=2, label="probe direction")
            else:
                name = "random directions" if direction == directions[1] else None
                axes.plot(doses, values, color=GREY, linewidth=0.7, label=name)
        axes.set(xlabel="dose (standard deviations)", ylabel=title)
        if key in ("acceptance", "valid"):
            axes.set_ylim(-0.03, 1.03)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
