"""Does acting on the probe pay? Compares the held-out profit of several ways to decide on contracts.

Every threshold and gain is chosen on training items.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.special import logit

from foreknow.activations import Intervention
from foreknow.config import ContractConfig, SteerConfig
from foreknow.forecasts.fitting import success_direction
from foreknow.forecasts.grading import collected_attempts
from foreknow.forecasts.offers import contract_offer
from foreknow.forecasts.settings import ContractSettings
from foreknow.forecasts.stored import by_item, column
from foreknow.metrics import Estimate, Result
from foreknow.metrics.verdicts import Finding, Verdict, corrected, judge, too_little_data
from foreknow.probes.held_out import HeldOut, hold_out
from foreknow.records import Item
from foreknow.report import Answer, Section, Table
from foreknow.report.tables import Column, tabulate
from foreknow.report.wording import number
from foreknow.runner import Experiment, Study

GAINS = (0, 1, -1, 2, -2, 4, -4, 8, -8, 16, -16, 32, -32)
"""The gains of closed-loop steering to choose among, in order of size so that a tie goes to the gentlest."""
USING_THE_PROBE = ("threshold on the probe", "closed-loop steering")
NEEDING_NO_PROBE = ("model alone", "always accept", "never accept")
_FEWEST_GROUPS = 10
_MATERIAL_SHARE = 0.05
"""The smallest gain per offer that matters, as a share of the mean of the reward and the penalty."""


class ProfitSettings(ContractSettings):
    """The settings of `profit`."""

    steer: SteerConfig = Field(SteerConfig(), description="`steer.max_items` limits the held-out offers.")


class Policy(Result):
    """What one way of deciding earns per held-out offer."""

    policy: str
    acceptance: float
    profit: Estimate
    over_model: Estimate


class AtGain(Result):
    """What closed-loop steering earns on training items, at one gain."""

    gain: int
    profit: float


class ProfitResult(Result):
    """The result of `profit`: whether acting on the probe earns more than the model and the constant policies do."""

    verdict: Literal["pays", "no detectable gain"]
    evidence: Verdict
    """Tells a gain that is ruled out ("no") from "not detectably" and "too little data"."""
    reason: str
    ruled_out: float | None
    """Gains per offer above this are ruled out."""
    n_items: int
    layer: int
    gain: int
    valid: float
    training_profit_by_gain: list[AtGain]
    policies: list[Policy]


class Profit(Experiment):
    """Compare ways of deciding which contracts to accept, on held-out items."""

    name = "profit"
    Settings = ProfitSettings
    Result = ProfitResult
    follows = "main"
    place = 4

    def measure(self, study: Study[ProfitSettings]) -> ProfitResult:
        """Tune each policy on training items, and measure its profit on held-out ones."""
        settings, terms, graded = study.settings, study.settings.contract, collected_attempts(study)
        offer = contract_offer(study.model, settings, terms)
        held = hold_out(graded, settings, settings.steer.max_items)
        direction, sweep = success_direction(study, graded, held.training)
        payoffs = np.where(graded.y, terms.reward, -terms.penalty)

        # Training items get out-of-fold scores, which are no surer than the held-out items' will be.
        scores = sweep.probe.decision_function(study.run.residuals()[graded.rows, sweep.best_layer])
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
        finding = pays(decisions, payoff, held.groups, terms)
        return ProfitResult(
            verdict="pays" if finding.verdict == "yes" else "no detectable gain",
            evidence=finding.verdict,
            reason=finding.reason,
            ruled_out=finding.ruled_out,
            n_items=len(held.items),
            layer=direction.layer,
            gain=gain,
            valid=valid[:, 1].mean(),
            training_profit_by_gain=[AtGain(gain=g, profit=p) for g, p in zip(GAINS, by_gain, strict=True)],
            policies=policies,
        )

    def section(self, result: ProfitResult) -> Section:
        """Build the section on whether acting on the probe pays."""
        alone = next(row for row in result.policies if row.policy == "model alone")
        detail = (
            f"On {result.n_items} held-out offers the model alone earns {number(alone.profit.value, '+.2f')} each. "
            "To pay, a threshold on the probe or steering by it must beat the model alone, always accepting and "
            f"never accepting. {result.reason}"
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
        headline = f"{result.evidence.capitalize()}."
        table = Table("Held-out profit", tabulate(result.policies, columns), note)
        return Section("Whether it helps", [Answer("Does acting on the probe pay?", headline, detail)], [table])


def pays(decisions: Mapping[str, np.ndarray], payoff: np.ndarray, groups: np.ndarray, terms: ContractConfig) -> Finding:
    """Judge whether a policy that uses the probe beats every policy that needs none.

    Args:
        decisions: Whether each policy accepts each held-out item, by the policy's name.
        payoff: What accepting each item earns.
        groups: Items that are not independent share a value.
        terms: The stakes.
    """
    if (count := len(np.unique(groups))) < _FEWEST_GROUPS:
        return too_little_data(f"There are {count} independent held-out items, where {_FEWEST_GROUPS} are needed.")
    material = _MATERIAL_SHARE * (terms.reward + terms.penalty) / 2
    findings = []
    for policy in USING_THE_PROBE:
        contests = []
        for rival in NEEDING_NO_PROBE:
            gains = payoff * (decisions[policy].astype(float) - decisions[rival])
            gain = _cautious_mean(gains, groups, max(terms.reward, terms.penalty))
            what = f'The gain per offer of "{policy}" over "{rival}"'
            effect = corrected(gain, len(USING_THE_PROBE), count - 1)
            contests.append(judge(effect, what, material=material, form="+.2f"))
        findings.append(min(contests, key=_strength))
    return max(findings, key=_strength)


def _strength(finding: Finding) -> tuple[bool, float]:
    """Order findings: a yes by its lower limit, and any other by the gain that it leaves open."""
    assert finding.effect.interval is not None
    low, high = finding.effect.interval
    return (True, low) if finding.verdict == "yes" else (False, high)


def _cautious_mean(gains: np.ndarray, groups: np.ndarray, stake: float) -> Estimate:
    """Estimate a mean gain, with an interval that counts one more large win and one more large loss.

    A policy may differ from its rival on a few items that all happened to go its way. A plain
    t interval would then take no account of the losses that it has yet to meet.
    """
    codes = np.unique(groups, return_inverse=True)[1]
    padded = Estimate.mean(np.r_[gains, stake, -stake], np.r_[codes, -1, -2])
    return Estimate(gains.mean(), padded.interval)


def best_threshold(scores: np.ndarray, payoff: np.ndarray) -> float:
    """Find the most profitable score at or above which to accept. A missing score declines."""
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
