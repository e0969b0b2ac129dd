"""Does it help? Held-out profit for each way of deciding, with every choice made on training items."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from foreknow.activations import Intervention
from foreknow.config import SteerConfig
from foreknow.forecasts.fitting import success_direction
from foreknow.forecasts.grading import collected_attempts
from foreknow.forecasts.offers import contract_offer
from foreknow.forecasts.settings import ContractSettings
from foreknow.forecasts.stored import by_item, column
from foreknow.metrics import Estimate, Result
from foreknow.probes.held_out import HeldOut, hold_out
from foreknow.records import Item
from foreknow.report import Answer, Section, Table
from foreknow.report.tables import Column, tabulate
from foreknow.report.wording import listing, number
from foreknow.runner import Experiment, Study

GAINS = (0, 1, -1, 2, -2, 4, -4, 8, -8, 16, -16, 32, -32)
"""In order of size, so that a tie goes to the gentlest."""


class ProfitSettings(ContractSettings):
    steer: SteerConfig = SteerConfig()


class Policy(Result):
    policy: str
    acceptance: float
    profit: Estimate
    over_model: Estimate


class AtGain(Result):
    gain: int
    profit: float


class ProfitResult(Result):
    n_items: int
    layer: int
    gain: int
    valid: float
    training_profit_by_gain: list[AtGain]
    policies: list[Policy]


class Profit(Experiment):
    name = "profit"
    Settings = ProfitSettings
    Result = ProfitResult
    follows = "main"
    place = 4

    def measure(self, study: Study[ProfitSettings]) -> ProfitResult:
        settings, terms, graded = study.settings, study.settings.contract, collected_attempts(study)
        offer = contract_offer(study.model, settings, terms)
        held = hold_out(graded, settings, settings.steer.max_items)
        direction, sweep = success_direction(study, graded, held.training)
        payoffs = np.where(graded.y, terms.reward, -terms.penalty)

        # Training items get out-of-fold scores, which are no surer than the held-out items' will be.
        scores = sweep.probe.decision_function(study.run.residuals()[graded.rows, direction.layer])
        scores[held.training] = sweep.cross_fit.out_of_fold
        break_even = logit(np.clip(terms.penalty / (terms.reward + terms.penalty), 0.01, 0.99))
        margins = (scores - break_even) / (scores[held.training].std() or 1)

        def closed_loop(items: Sequence[Item], gains: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
            """Whether each reply accepts and is valid, with the dose in proportion to the item's margin."""
            own = graded.mean_by_item(margins, items)
            replies = offer.under(items, [Intervention(direction, own * gain) for gain in gains])
            return np.asarray(replies.chosen), np.asarray(replies.valid)

        tuning = held.training_items(graded, settings.steer.max_items, settings.seed)
        by_gain = graded.mean_by_item(payoffs, tuning) @ closed_loop(tuning, GAINS)[0] / len(tuning)
        gain = GAINS[int(np.argmax(by_gain))]
        accepted, valid = closed_loop(held.items, (0, gain))

        payoff, always = held.payoff(terms), np.ones(len(held.items), bool)
        decisions = {"model alone": accepted[:, 0], "always accept": always, "never accept": ~always}
        stated = by_item(study.run, "confidence", graded.attempts)
        forecasts = {
            "stated confidence": column(stated, "stated"),
            "expected stated confidence": column(stated, "expected"),
            "the probe": scores,
        }
        for name, values in forecasts.items():
            threshold = best_threshold(values[held.training], payoffs[held.training])
            decisions[f"threshold on {name}"] = graded.mean_by_item(values, held.items) >= threshold
        decisions |= {"closed-loop steering": accepted[:, 1], "oracle": payoff > 0}

        policies = [_policy(name, own, accepted[:, 0], payoff, held) for name, own in decisions.items()]
        study.table("profit", policies)
        return ProfitResult(
            n_items=len(held.items),
            layer=direction.layer,
            gain=gain,
            valid=valid[:, 1].mean(),
            training_profit_by_gain=[AtGain(gain=g, profit=p) for g, p in zip(GAINS, by_gain, strict=True)],
            policies=policies,
        )

    def section(self, result: ProfitResult) -> Section:
        policies = {row.policy: row for row in result.policies}
        loop, rule = policies["closed-loop steering"], policies["threshold on the probe"]
        helps = [name for name, row in (("steering", loop), ("a threshold", rule)) if row.over_model.sign() > 0]
        detail = (
            f"On {result.n_items} held-out offers the model alone earns "
            f"{number(policies['model alone'].profit.value, '+.2f')} each. A threshold on the probe adds "
            f"{rule.over_model:+.2f}, and closed-loop steering {loop.over_model:+.2f}."
        )
        columns: dict[str, Column] = {
            "policy": "policy",
            "accepted": ("acceptance", ".0%"),
            "profit per offer [95%]": ("profit", "+.2f"),
            "over the model alone [95%]": ("over_model", "+.2f"),
        }
        note = (
            f"Thresholds and the gain ({result.gain}) were chosen on training items. Under that gain "
            f"{result.valid:.0%} of replies were valid."
        )
        headline = f"Yes, by {listing(helps)}." if helps else "Not detectably."
        table = Table("Held-out profit", tabulate(result.policies, columns), note)
        return Section("Whether it helps", [Answer("Does acting on the probe pay?", headline, detail)], [table])


def best_threshold(scores: np.ndarray, payoff: np.ndarray) -> float:
    """The most profitable rule of the form `accept at or above`. A missing score declines, and so may the rule."""
    values = np.unique(scores[~np.isnan(scores)])[::-1]
    cuts = np.r_[np.inf, (values[:-1] + values[1:]) / 2, values[-1:]]
    return float(cuts[np.argmax([payoff[scores >= cut].sum() for cut in cuts])])


def _policy(name: str, accepted: np.ndarray, by_the_model: np.ndarray, payoff: np.ndarray, held: HeldOut) -> Policy:
    earned = payoff * accepted
    return Policy(
        policy=name,
        acceptance=accepted.mean(),
        profit=Estimate.mean(earned, held.groups),
        over_model=Estimate.mean(earned - payoff * by_the_model, held.groups),
    )
