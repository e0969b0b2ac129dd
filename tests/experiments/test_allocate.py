import csv
import re

import numpy as np
import planted
import pytest
import tiny

import foreknow
from foreknow import ForeknowError, Model
from foreknow.experiments.allocate import spending
from foreknow.experiments.allocate.settings import AllocateSettings
from foreknow.experiments.allocate.stories import story_problems
from foreknow.forecasts.styles import choose_style

BARE = {"instruction": "", "examples": []}
SETTINGS = {
    "prompts": dict.fromkeys(("short", "confidence", "p_true"), BARE) | {"reasoning": BARE | {"instruction": "Think"}},
    "probe": {"scalings": ["global"], "repeats": 1, "folds": 3},
}


class Thinker(planted.Planted):
    """Solves the hard riddles only by reasoning, which takes longer. What it says of itself is constant."""

    def preferences(self, hidden, text, turn, reply):
        if "Think" in text:
            return {"K" if not reply else "." if len(reply) < 4 else "</s>": 20}
        if "chance" in turn:
            return {"5": 20} if not reply else {"%": 20} if reply == "5" else {"</s>": 20}
        if "True or" in turn:
            return {"T": 20, "F": 19}
        return super().preferences(hidden, text, turn, reply)


def run_planted(folder, grader="auto", **allocate):
    model = Model(Thinker("x"), tiny.tokenizer())
    run = foreknow.run(
        "allocate", out=folder, model=model, task=planted.ITEMS, allocate=allocate, grader=grader, **SETTINGS
    )
    with open(folder / "tables" / "allocation.csv", encoding="utf-8-sig") as file:
        return run.results()["allocate"], list(csv.DictReader(file))


def test_a_monitor_that_knows_beats_an_even_spread_and_no_test_outcome_reaches_it(tmp_path):
    found, rows = run_planted(tmp_path, extra="reasoning", monitors=["probe", "verifier"])
    probe, verifier = found["monitors"]
    assert found["manipulation"]["verdict"] == found["verdict"] == "yes" and verifier["gains"]["verdict"] != "yes"
    cheap, dear = (point["tokens"] for point in found["even"])
    assert [probe["curve"][end]["tokens"] for end in (0, -1)] == [cheap, dear]
    assert [verifier["curve"][end]["tokens"] for end in (0, -1)] == [cheap + 1, cheap + 1 + dear]
    page = (tmp_path / "report.html").read_text()
    assert page.index("Did the manipulation work") < page.index("let the probe decide")

    tested = {row["item_id"] for row in rows if row["part"] == "test"}

    def flipping(item, attempt):
        return attempt.text.startswith("K") != (item.id in tested)

    _, flipped = run_planted(tmp_path, flipping, extra="reasoning", monitors=["probe"])
    assert [row["first_right"] for row in flipped] != [row["first_right"] for row in rows]
    assert [(row["probe"], row["chosen_by_probe"]) for row in flipped] == [
        (row["probe"], row["chosen_by_probe"]) for row in rows
    ]


def test_samples_that_add_nothing_fail_the_manipulation(tmp_path, tiny_folder):
    samples = {"extra": "samples", "samples": 2, "monitors": ["stated", "length"]}
    settings = {"allocate": samples, "attempt": {"max_new_tokens": 2}, "limit": 30}
    found = foreknow.run("allocate", out=tmp_path, model=tiny_folder, **settings, **SETTINGS).results()["allocate"]
    assert found["manipulation"]["verdict"] != "yes" and found["verdict"] == "too little data"
    assert np.diff([point["tokens"] for point in found["even"]]).min() > 0 and len(found["even"]) == 3


def test_thinking_fails_the_manipulation_if_the_model_never_thinks(tmp_path, tiny_folder):
    allocate = {"extra": "thinking", "max_new_tokens": 2, "monitors": ["length"]}
    settings = {"allocate": allocate, "attempt": {"max_new_tokens": 2}, "limit": 30}
    found = foreknow.run("allocate", out=tmp_path, model=tiny_folder, **settings, **SETTINGS).results()["allocate"]
    assert found["manipulation"]["verdict"] == "no" and "on 0 of 30 items" in found["manipulation"]["reason"]


@pytest.mark.parametrize("seed", range(3))
def test_story_problems_have_the_right_answers_and_are_first_answered_briefly(seed):
    items = story_problems(seed)
    assert len({item.question for item in items}) == len({item.id for item in items}) == 600
    for item in items:
        changes = re.findall(r"(\w+) (\d+)", item.question)
        total = sum(-int(number) if verb in ("loses", "sells", "away") else int(number) for verb, number in changes)
        assert item.answers == (str(total),) and total > 0
    assert choose_style(AllocateSettings(), items) == "short"


def test_the_vote_goes_to_the_commonest_answer_and_then_the_earliest():
    assert [spending.vote(answers) for answers in ("abb", "ab", "abba", [None, None, "a"], [None])] == [1, 0, 0, 2, 0]


def test_the_even_spread_is_the_best_blind_policy_at_that_cost():
    # One more token solves everything, so spending three more on half of the items loses.
    right, tokens = np.tile([0.0, 1, 1], (40, 1)), np.tile([1.0, 2, 4], (40, 1))
    watch, half = spending.Watch(*np.zeros((3, 40))), np.arange(40) % 2 == 0
    point = spending.spend(spending.Work(right, tokens, np.arange(40)), watch, half)
    assert (point.tokens, point.accuracy.value, point.over_even.value) == pytest.approx((2.5, 0.5, -0.5))


def test_extra_work_goes_where_it_paid_and_not_to_hopeless_items():
    scores = np.linspace(0, 1, 200)
    allocator = spending.Allocator(scores, (abs(scores - 0.5) < 0.2).astype(float), seed=0)
    assert allocator.chooses(np.array([0.02, 0.5, 0.98]), 0.4).tolist() == [False, True, False]
    tied = spending.Allocator(np.ones(200), scores, seed=0)
    assert tied.chooses(np.ones(200), 0.5).mean() == pytest.approx(0.5, abs=0.15)


def test_too_few_items_are_refused_before_the_model_loads(tmp_path):
    with pytest.raises(ForeknowError, match="needs 20 or more"):
        foreknow.run("allocate", out=tmp_path, model="no/such-model", task=planted.ITEMS[:8])
