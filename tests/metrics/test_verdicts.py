import numpy as np
import pytest
import scipy

from foreknow.metrics import Estimate
from foreknow.metrics.paired import grouped_auroc
from foreknow.metrics.verdicts import Finding, Judged, all_of, corrected, difference, judge


def judged(value, interval):
    return judge(Estimate(value, interval), "The AUROC", material=0.05, level=0.5)


@pytest.mark.parametrize(
    ("value", "interval", "verdict", "ruled_out", "words"),
    [
        (0.7, (0.6, 0.8), "yes", None, "The AUROC is 0.70 [0.60, 0.80]."),
        (0.5, (0.47, 0.53), "no", 0.53, "rules out anything above 0.53"),
        (0.3, (0.2, 0.4), "no", 0.4, "rules out anything above 0.40"),
        (0.55, (0.4, 0.7), "not detectably", 0.7, "could be 0.50, or as much as 0.70"),
        (0.9, None, "too little data", None, "it has no interval"),
    ],
)
def test_an_interval_gives_one_of_four_verdicts(value, interval, verdict, ruled_out, words):
    finding = judged(value, interval)
    assert (finding.verdict, finding.ruled_out) == (verdict, ruled_out)
    assert words in finding.reason
    assert Finding.from_json(finding.to_json()) == finding
    assert Judged(**finding.summary()).to_json()["verdict"] == verdict


def test_the_level_may_be_a_numpy_number():
    assert [Estimate(0.7, (0.6, 0.8)).sign(level) for level in np.array([0.5, 0.7, 0.9])] == [1, 0, -1]


def test_the_weakest_part_of_a_claim_decides():
    yes, unclear, no = judged(0.7, (0.6, 0.8)), judged(0.55, (0.4, 0.7)), judged(0.5, (0.47, 0.53))
    assert all_of([yes, yes]).verdict == "yes"
    assert all_of([yes, unclear]).verdict == "not detectably"
    assert all_of([unclear, no, yes]).ruled_out == 0.53


def test_a_corrected_interval_is_the_t_interval_at_the_stricter_level():
    values = np.random.default_rng(0).normal(size=12)
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval(1 - 0.05 / 6)
    assert corrected(Estimate.mean(values), 6, freedom=11).interval == pytest.approx(tuple(expected))


def test_the_margins_of_independent_estimates_add_in_quadrature():
    found = difference(Estimate(10, (7, 13)), Estimate(4, (0, 8)))
    assert found == Estimate(6, (1, 11))


def test_the_interval_of_a_share_stays_between_0_and_1():
    assert Estimate(0.96, (0.89, 1.01)).as_share() == Estimate(0.96, (0.89, 1))
    assert Estimate(0.02, (-0.1, 0.14)).as_share().interval == (0, 0.14)
    assert Estimate(None, reason="one group").as_share().reason == "one group"
    y, scores = np.arange(40) >= 20, np.arange(40.0)
    scores[0] = 30
    nearly_perfect = grouped_auroc(y, scores, np.arange(40) % 4, min_class=5)
    assert nearly_perfect.interval[0] < nearly_perfect.value < nearly_perfect.interval[1] == 1
