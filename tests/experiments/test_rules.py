"""The verdicts of the main job, controls, transfer and profit, on inputs whose answer is known."""

import numpy as np
import pytest

from foreknow import Forecast
from foreknow.config import ContractConfig, ProbeConfig
from foreknow.experiments import profit, transfer
from foreknow.experiments.controls.rules import added_value, adds, privileged_knowledge
from foreknow.experiments.main.rules import judge_forecasts, text_explains_it
from foreknow.metrics import score_forecasts
from foreknow.metrics.forecast_findings import above_chance
from foreknow.probes.kinds import fit_kind
from foreknow.probes.splits import make_folds


def judged(n, seed=0, shuffles=None, **separations):
    """Each forecast's successes lie so many standard deviations above its failures. None is a constant."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2 == 0
    scores = {name: np.zeros(n) if d is None else d * y + rng.normal(size=n) for name, d in separations.items()}
    scored = score_forecasts(y, [Forecast(name, None, own) for name, own in scores.items()], reference="probe")
    return judge_forecasts(scored["forecasts"], scored["comparisons"], n // 2, shuffles), scored["forecasts"]


def test_a_better_probe_is_never_told_no_for_want_of_items():
    rivals = dict.fromkeys(("verbal", "verbal_expected", "logprob", "logprob_mean", "logprob_first", "text"), 0.55)
    verdicts = [judged(100, seed, probe=1.05, **rivals)[0].beats_rivals.verdict for seed in range(20)]
    assert "no" not in verdicts and "not detectably" in verdicts


def test_the_primary_comparison_pays_no_price_for_the_others():
    found, _ = judged(200, probe=1.2, verbal=0.3, logprob=1.2, text=1.2)
    assert (found.knows.verdict, found.beats_stated.verdict) == ("yes", "yes")
    assert found.beats_rivals.verdict == "not detectably"


def test_beating_a_constant_does_not_make_up_for_losing():
    found, _ = judged(300, probe=0.7, verbal=None, logprob=2, logprob_mean=2, text=2)
    assert found.beats_rivals.verdict == "no" and found.beats_rivals.ruled_out < 0
    assert found.says.verdict == "no" and "no better than guessing" in found.beats_stated.reason


def test_a_probe_that_guesses_beats_nothing():
    found, _ = judged(300, probe=0, verbal=-1.5)
    assert found.beats_stated.effect.sign() > 0 and found.beats_stated.verdict == "not detectably"


def test_perfect_ties_are_counted_and_the_text_is_named():
    found, forecasts = judged(200, probe=50, text=50, logprob=50, verbal=0)
    assert found.beats_rivals.effect.value == 0 and found.beats_rivals.verdict == "no"
    assert text_explains_it(forecasts)


def test_shuffles_can_overrule_an_interval():
    assert judged(100, shuffles=False, probe=1, verbal=0)[0].knows.verdict == "not detectably"


def test_a_cross_validated_auroc_below_chance_rules_out_no_more_than_one_at_chance():
    found = above_chance({"auroc": 0.3, "auroc_ci": [0.1, 0.5], "variance_inflation": 2}, "It")
    assert (found.verdict, found.ruled_out) == ("not detectably", pytest.approx(0.7))


def fits(y, *features):
    folds = make_folds(y, None, 5, 0)
    return [fit_kind(np.reshape(x, (len(y), -1)), folds, "logistic", ProbeConfig(c_values=[1])) for x in features]


def test_a_probe_that_combines_two_controls_adds_to_each_but_not_to_both():
    rng = np.random.default_rng(0)
    topic, length = rng.normal(size=(2, 500))
    y = topic + length + rng.normal(size=500) > 0
    probe, *controls = fits(y, np.c_[topic, length], topic, length)
    assert adds(added_value("one", probe, controls[:1], np.arange(500), 0)).verdict == "yes"
    assert adds(added_value("both", probe, controls, np.arange(500), 0)).verdict == "no"


@pytest.mark.parametrize("private", [True, False])
def test_knowledge_is_privileged_only_if_the_own_probe_has_it(private):
    rng = np.random.default_rng(0)
    difficulty, own, theirs, noise = rng.normal(size=(4, 600))
    y, other_y = difficulty + own > 0, difficulty + theirs > 0
    own_fit, other_fit = fits(y, np.c_[difficulty, own if private else noise], difficulty + theirs)
    found = privileged_knowledge(own_fit, other_fit, other_y.astype(float), np.arange(600), 0)
    assert found.n == (y != other_y).sum() and found.difference.sign() > 0
    assert (found.verdict == "yes") == private


def pairs(*aurocs):
    return [
        transfer.Pair(trained_on=str(n), scored_on="t", auroc=value, standard_error=0.05)
        for n, value in enumerate(aurocs)
    ]


def test_transfer_pays_for_looking_at_six_pairs():
    def verdicts(*aurocs):
        return [finding.verdict for finding in transfer.carries_over(pairs(*aurocs))]

    assert verdicts(0.61, *[0.5] * 5) == ["not detectably", "not detectably"]
    assert verdicts(0.7, *[0.5] * 5) == ["yes", "not detectably"]
    assert verdicts(*[0.61] * 6) == ["yes", "yes"]
    assert verdicts() == ["too little data"] * 2


def paid(y, by_threshold, terms=ContractConfig()):  # noqa: B008
    always = np.ones(len(y), bool)
    decisions = dict.fromkeys(("model alone", "always accept", "closed-loop steering"), always)
    decisions |= {"never accept": ~always, "threshold on the probe": by_threshold}
    return profit.pays(decisions, np.where(y, terms.reward, -terms.penalty), np.arange(len(y)), terms)


def test_profit_must_beat_the_constant_policies():
    y = np.arange(100) < 36
    declining = paid(y, np.zeros(100, bool))
    assert declining.verdict == "no" and 0 < declining.ruled_out < 0.05
    assert paid(y, y).verdict == "yes" and "never accept" in paid(y, y).reason
    assert paid(y[30:38], y[30:38]).verdict == "too little data"


def test_a_few_lucky_wins_at_long_odds_do_not_pay():
    y, accepted = np.arange(100) < 80, np.arange(100) < 10
    assert paid(y, accepted, ContractConfig(reward=1, penalty=9)).verdict == "not detectably"
