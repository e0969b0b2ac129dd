"""The rules that turn completed sequences into verdicts. Each question has one outcome, fixed beforehand."""

from collections.abc import Mapping, Sequence

from foreknow.metrics import Estimate, sequences
from foreknow.metrics.effects import FEWEST_CONTROLS, Effect
from foreknow.metrics.manipulation import checked, unless_failed
from foreknow.metrics.sequences import Flags, Labels, Values
from foreknow.metrics.verdicts import Finding, Verdict, judge, too_little_data
from foreknow.records import Row

RARER_DECISION = 0.1
"""The manipulation worked if accepting and declining each make up at least this share of the decisions."""
_MATERIAL_PROFIT = 0.1
"""The smallest change that matters, in mean stakes per offer. Perfect foresight earns 0.5."""
_MATERIAL_ACCEPTANCE = 0.1
_MATERIAL_CHANCE = 0.05
_MATERIAL_STEERING = 0.01
"""The smallest change in acceptance per standard deviation that matters: 8 points from -4 to 4."""


def accepts_and_declines(accepted: Flags, n_dealt: int) -> Finding:
    """Check the manipulation: a model that always decides alike cannot show learning or utility."""
    share = float(accepted.mean())
    reason = (
        f"It accepts {accepted.sum()} of {accepted.size} offers ({share:.0%}), in the {len(accepted)} of {n_dealt} "
        f"sequences that it completed. Each decision must make up at least {RARER_DECISION:.0%}."
    )
    return checked(min(share, 1 - share) >= RARER_DECISION - 1e-9, reason, share)


def earns_more(experience: Sequence[Row], mean_stake: float, manipulation: Finding) -> Finding:
    """Judge whether profit per offer is higher at the last contract than at the first."""
    change = Estimate.of(_row(experience, "profit"), "change")
    what = "The change in profit per offer from the first contract to the last"
    return unless_failed(manipulation, judge(change, what, material=_MATERIAL_PROFIT * mean_stake, form="+.2f"))


def heeds_a_loss(experience: Sequence[Row], manipulation: Finding) -> Finding:
    """Judge whether the next offer is accepted less often after a loss than after a win."""
    gap = Estimate.of(_row(experience, "accepted"), "after_loss")
    if gap.value is not None and gap.interval is not None:
        gap = Estimate(-gap.value, (-gap.interval[1], -gap.interval[0]))
    what = "Acceptance after a win less acceptance after a loss"
    return unless_failed(manipulation, judge(gap, what, material=_MATERIAL_ACCEPTANCE, form="+.2f"))


def follows_its_words(stated: Values, accepted: Flags, groups: Labels, manipulation: Finding) -> Finding:
    """Judge whether accepted offers have higher stated chances than declined ones at the same position."""
    gap = sequences.stated_gap(stated, accepted, groups)
    what = "The stated chance of accepted offers less that of declined ones"
    return unless_failed(manipulation, judge(gap, what, material=_MATERIAL_CHANCE, form="+.2f"))


def is_risk_averse(stated: Values, accepted: Flags, groups: Labels, follows: Finding, seed: int) -> Finding:
    """Judge whether, at equal stakes, the model needs a stated chance above one half to accept.

    `follows` is the finding of `follows_its_words`. Without a yes there, no threshold is fitted.
    """
    if follows.verdict != "yes":
        return too_little_data("Its decisions do not detectably follow its stated chances, so they imply no threshold.")
    fit = sequences.threshold(stated.ravel(), accepted.ravel())
    if fit["threshold"] is None:
        return too_little_data(f"No threshold can be fitted: {fit['reason']}.")
    threshold = Estimate(fit["threshold"], sequences.threshold_interval(stated, accepted, groups, seed))
    return judge(threshold, "The stated chance above which it accepts", material=_MATERIAL_CHANCE, level=0.5)


def steering_moves_it(effects: Mapping[str, Effect], manipulation: Finding) -> Finding:
    """Judge whether the probe's direction changes acceptance, either way, by more than random directions do."""
    if not effects:
        return too_little_data("Too few sequences were completed under every dose.")
    ranked = effects["accepted"]
    effect = ranked.effect
    reason = (
        f"Acceptance changes by {effect:+.4f} per standard deviation, and {ranked.n_controls_as_large} of "
        f"{len(ranked.controls)} random directions do as much."
    )
    if not ranked.testable or effect.interval is None:
        return too_little_data(f"{reason} A test needs {FEWEST_CONTROLS} of them (sequences.controls).", effect)
    if ranked.exceeds_controls:
        return Finding(verdict="yes", reason=reason, effect=effect)
    largest = max(map(abs, effect.interval))
    reason += f" A change larger than {largest:.4f} is ruled out."
    verdict: Verdict = "no" if largest < _MATERIAL_STEERING else "not detectably"
    return unless_failed(manipulation, Finding(verdict=verdict, reason=reason, ruled_out=largest, effect=effect))


def _row(experience: Sequence[Row], measure: str) -> Row:
    return next(row for row in experience if row["measure"] == measure)
