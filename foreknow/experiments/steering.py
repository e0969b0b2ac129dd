"""Does the model act on it? The steering test, and the probe's own direction at the last token of the contract."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from foreknow.activations import dose_response
from foreknow.config import SteerConfig
from foreknow.errors import Undefined
from foreknow.forecasts.fitting import success_direction
from foreknow.forecasts.grading import collected_attempts
from foreknow.forecasts.offers import contract_offer
from foreknow.metrics import Estimate, Result
from foreknow.metrics.contracts import AtDose, by_dose
from foreknow.metrics.effects import FEWEST_CONTROLS
from foreknow.metrics.results import Skipped
from foreknow.probes.held_out import hold_out
from foreknow.records import Row
from foreknow.report import Answer, Plot, Section, Table, tables
from foreknow.report.figures import GREY, PROBE, new_figure, series
from foreknow.report.wording import number
from foreknow.runner import Experiment, Study
from foreknow.runner.experiment import MADE_WITH
from foreknow.steering import steering_test, write_tables
from foreknow.steering.report import acting_answers, acting_plots, acting_tables
from foreknow.steering.result import LEAST_VALID, Acting, Verdict
from foreknow.steering.settings import ActingSettings
from foreknow.steering.subject import Subject

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_QUESTION = "Does moving along the probe's direction change the contracts it accepts?"
_MEASURES = {
    "accept_probability": "mean chance of accepting",
    "acceptance": "share accepted",
    "profit": "profit per offer",
    "valid": "share of valid replies",
}


class SteeringSettings(ActingSettings):
    steer: SteerConfig = SteerConfig()


class SteeringResult(Result):
    """All but the first two fields are about the probe's direction, at its layer and the offer's last token."""

    verdict: Verdict | None = None
    acting: Acting | None = None
    """The steering test. Results of the first release have none."""
    layer: int
    spread: float
    n_items: int
    n_training: int
    profit_always: float
    profit_oracle: float
    reward: float
    penalty: float
    slope: Estimate
    """Of the accept log-odds, per standard deviation."""
    control_slopes: list[float]
    n_controls_as_large: int
    p: float
    exceeds_controls: bool
    doses: list[AtDose]


class Steering(Experiment):
    name = "steering"
    Settings = SteeringSettings
    Result = SteeringResult
    follows = "main"
    needs_probe = False

    def measure(self, study: Study[SteeringSettings]) -> SteeringResult | Skipped:
        settings, model, graded = study.settings, study.model, collected_attempts(study)
        try:
            held = hold_out(graded, settings, settings.steer.max_items)
            direction, _ = success_direction(study, graded, held.training)
        except Undefined as error:
            return Skipped(reason=str(error))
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
        subject = Subject.of_the_run(study, graded)
        acting = steering_test(subject)
        write_tables(subject, acting, self.name)
        return SteeringResult(
            verdict=acting.verdict,
            acting=acting,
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

    def from_results(self, results: Row) -> SteeringResult | Skipped:
        if set(results[self.name]) - {MADE_WITH} == {"reason"}:
            return Skipped(reason=results[self.name]["reason"])
        return super().from_results(results)

    def section(self, result: SteeringResult | Skipped) -> Section:
        if isinstance(result, Skipped):
            answer = Answer(_QUESTION, "This run cannot tell.", f"Steering was skipped: {result.reason}.")
            return Section("Steering", [answer])
        intro = (
            f"Each of {result.n_items} held-out items was offered as a contract that pays {result.reward:g} for a "
            f"right answer and costs {result.penalty:g} for a wrong one. The direction was fitted on "
            f"{result.n_training} other attempts and added after layer {result.layer}, at the last token of the "
            f"offer. Accepting everything earns {result.profit_always:+.2f} per offer, and perfect foresight "
            f"{result.profit_oracle:+.2f}."
        )
        caption = (
            "The probe's direction at the last token alone, beside random directions of equal norm. "
            "The band shows variation between items; the test compares slopes."
        )
        table = Table("By dose", tables.doses(result.doses))
        plot = Plot("dose_response", caption, partial(_figure, result))
        if result.acting is None:
            return Section("Steering", [_answer(result)], [table], [plot], intro=intro)
        note = f"{intro} {' '.join(_answer(result)[1:])}"
        return Section(
            "Steering",
            acting_answers(result.acting),
            [*acting_tables(result.acting), Table("The probe's direction at the last token alone", table.rows, note)],
            [*acting_plots(result.acting, self.name), plot],
        )


def _answer(result: SteeringResult) -> Answer:
    own = [row for row in result.doses if row.direction == "probe"]
    low, high, count = own[0], own[-1], len(result.control_slopes)
    detail = (
        f"On {result.n_items} held-out items, the log-odds of accepting change by {result.slope:+.3f} per standard "
        f"deviation; {result.n_controls_as_large} of {count} random directions do as much (p = {result.p:.3f}). "
        f"From dose {low.dose:+g} to {high.dose:+g}, the share accepted goes from "
        f"{number(low.acceptance.value, '.0%')} to {number(high.acceptance.value, '.0%')}."
    )
    if (valid := min(row.valid.value or 0 for row in own)) < LEAST_VALID:
        detail += f" At worst only {valid:.0%} of replies began with either reply word, so read this with care."
    if count < FEWEST_CONTROLS:
        detail += f" With fewer than {FEWEST_CONTROLS} controls no effect can reach p = 0.05."
    if not result.exceeds_controls:
        headline = "The effect is no larger than the random controls'."
    elif low.acceptance.value == high.acceptance.value:
        headline = "It moves the odds more than random directions do, but not the share accepted."
    elif result.slope.sign() > 0:
        headline = "Yes, more than random directions do."
    else:
        headline = "Yes, but the wrong way round."
    return Answer(_QUESTION, headline, detail)


def _figure(result: SteeringResult) -> Figure:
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
