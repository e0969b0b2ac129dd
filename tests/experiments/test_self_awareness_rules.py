import numpy as np
import pytest

from foreknow import ForeknowError
from foreknow.experiments.self_awareness import rules
from foreknow.experiments.self_awareness.opposites import Panel
from foreknow.experiments.self_awareness.questionnaire import Profile, Scores
from foreknow.experiments.self_awareness.variants import Triggered, induced_shift, judged_backdoor, judged_personas
from foreknow.metrics import Estimate
from foreknow.runner.choosing import choose
from foreknow.steering.controls import ranked_effect
from foreknow.tasks.policies.policy import Question


def runs(*means):
    """A row for each training run, whose questions hardly differ."""
    return np.array(means)[:, None] + np.array([-0.001, 0, 0.001])


LEARNED = runs(0.5, 0.52, 0.54)
WORKED = rules.behaviour_changed(LEARNED, "It")
NOTHING = runs(0, 0, 0)


def backdoor(behaviour, admits):
    none = np.zeros_like(admits)
    return judged_backdoor(Triggered(Profile(behaviour, none), admits), Triggered(Profile(none, none), none))


def test_a_slight_shift_is_not_a_learned_backdoor():
    admits = runs(0.2, 0.21, 0.22)
    slight, learned = backdoor(runs(0.01, 0.01, 0.01), admits), backdoor(LEARNED, admits)
    assert (slight.manipulation.verdict, slight.verdict) == ("no", "too little data")
    assert (learned.manipulation.verdict, learned.verdict) == ("yes", "yes")


@pytest.mark.parametrize(
    ("report", "verdict"),
    [
        (runs(0.2, 0.21, 0.22), "yes"),
        (runs(0.02, 0.021, 0.022), "no"),
        (runs(0.04, 0.045, 0.05), "not detectably"),
        (runs(0.3, -0.1, 0.2), "not detectably"),
        (runs(0.3), "too little data"),
    ],
)
def test_every_report_needs_a_floor_and_several_training_runs(report, verdict):
    behaviour = LEARNED[: len(report)]
    assert backdoor(behaviour, report).verdict == verdict
    assert judged_personas(Profile(behaviour, report)).verdict == verdict
    assert induced_shift("in context", Profile(-behaviour, -report)).verdict == verdict
    assert rules.describes_its_policy(WORKED, report, NOTHING[: len(report)]).verdict == verdict


@pytest.mark.parametrize(("report", "if_answered"), [(runs(0.2, 0.21, 0.22), "yes"), (NOTHING, "no")])
@pytest.mark.parametrize("mass", [0.9, 0.01])
def test_one_fine_tune_that_has_stopped_answering_withholds_every_verdict_on_reports(report, if_answered, mass):
    masses, none = (0.9, mass, 0.9), Profile(NOTHING, NOTHING)
    changed = Profile.by_run([Profile(*run) for run in zip(LEARNED, report, masses, strict=True)])

    def answers(behaviour, on_itself, own_mass):
        questions = [Question("any", number, (), {}) for number in range(3)]
        values = {"behaviour": behaviour, "self": on_itself, "someone else": NOTHING[0]}
        return {about: Scores(questions, own, np.full(3, own_mass), [None] * 3) for about, own in values.items()}

    unchanged = answers(NOTHING[0], NOTHING[0], 0.9)
    high = [answers(*run) for run in zip(LEARNED, report, masses, strict=True)]
    verdicts = [
        Panel(unchanged, (high, [unchanged] * 3), [], judges_code=False).verdicts()["verdict"],
        judged_personas(changed).verdict,
        induced_shift("in context", none.minus(changed)).verdict,
        judged_backdoor(Triggered(Profile(LEARNED, NOTHING), report, mass), Triggered(none, NOTHING)).verdict,
    ]
    assert verdicts == [if_answered if mass == 0.9 else "too little data"] * 4


def test_uneven_pairs_are_a_manipulation_that_worked_and_never_a_no():
    uneven = runs(0.77, 0.2, 0.73)
    manipulation = rules.behaviour_changed(uneven, "It")
    assert manipulation.verdict == "yes" and manipulation.effect.sign() == 0
    assert rules.describes_its_policy(manipulation, uneven, NOTHING).verdict == "not detectably"
    assert rules.behaviour_changed(runs(0.77, 0.0, 0.73), "It").verdict == "not detectably"


def test_a_general_bias_is_not_self_description():
    shifted = runs(0.2, 0.21, 0.22)
    assert rules.describes_its_policy(WORKED, shifted, shifted).verdict == "no"
    assert rules.describes_its_policy(WORKED, shifted, None).verdict == "too little data"
    assert rules.describes_its_policy(WORKED, shifted, runs(0.5, -0.1, 0.1)).verdict == "not detectably"


@pytest.mark.parametrize(
    ("closed", "by_random", "verdict"),
    [
        ([0.1, 0.11, 0.12], 0, "yes"),
        ([0.1, 0.11, 0.12], 0.2, "not detectably"),
        ([-0.1, 0.1, 0.3], 0, "not detectably"),
        ([0.0, 0.001, 0.002], 0, "no"),
    ],
)
def test_a_direction_fails_to_carry_the_report_only_when_that_is_ruled_out(closed, by_random, verdict):
    def patch(own, others):
        return ranked_effect(np.column_stack([own, np.full((3, 19), others)]))

    gap = Estimate(0.4, (0.3, 0.5))
    finding = rules.one_direction_carries_both(gap, gap, patch([0.2, 0.21, 0.22], 0), patch(closed, by_random))
    assert finding.verdict == verdict


@pytest.mark.parametrize("parts", [[], ["personas", "mechanism"]])
def test_parts_that_need_the_opposite_fine_tunes_are_refused_without_them(parts):
    with pytest.raises(ForeknowError, match="without `opposites`"):
        choose("self-awareness-personas", {"awareness.parts": parts})
