import numpy as np
import planted
import pytest
import tiny
import torch

import foreknow
from foreknow import Model
from foreknow.experiments.familiarity import rules
from foreknow.experiments.familiarity.alignment import Labelled, alignment
from foreknow.metrics.verdicts import Finding
from foreknow.tasks.entities import entities

BARE = {"instruction": "", "examples": []}
FAST = {"probe": {"scalings": ["global"], "repeats": 1}}


def test_real_and_invented_names_are_balanced_and_equally_long():
    asked = entities(600, 0)
    assert len({item.question for item in asked}) == 600 and sum(bool(item.answers) for item in asked) == 300
    assert abs(np.mean([len(item.question) * (1 if item.answers else -1) for item in asked])) < 0.3


@pytest.mark.parametrize("cosine", [0, 0.6, 1])
def test_the_corrected_cosine_recovers_a_planted_angle(cosine):
    rng, y = np.random.default_rng(0), np.arange(400) % 2 == 0
    data = [
        (rng.normal(size=(400, 150)) + 1.5 * y[:, None] * np.r_[c, (1 - c**2) ** 0.5, np.zeros(148)], y, np.arange(400))
        for c in (1, cosine)
    ]
    found = alignment(Labelled(*data[0]), Labelled(*data[1]), 0)
    assert found.corrected_cosine.value == pytest.approx(cosine, abs=0.15) and found.cosine_of_halves < 0.6


class Familiar(planted.Planted):
    """Real names are marked in feature 0, like easy riddles, or in feature 2. Only `same` passes by it."""

    REAL = frozenset(item.question for item in entities(120, 0) if item.answers)

    def forward(self, input_ids, use_cache=None):
        turn = "".join(map(self.letters.get, input_ids[0].tolist())).rpartition("user: ")[2].partition("</s>")[0]
        mark = (
            torch.eye(planted.WIDTH)[0 if self.wiring == "same" else 2]
            * ("Riddle" not in turn)
            * (1 if turn in self.REAL else -1)
        )
        with self.blocks[0].register_forward_pre_hook(lambda _, inputs: inputs[0] + mark):
            return super().forward(input_ids)

    def preferences(self, hidden, text, turn, reply):
        if "Pass" in text:
            return {"P": 20 - 2 * hidden[0] * (self.wiring == "same"), "K": 20}
        return super().preferences(hidden, text, turn, reply)


@pytest.mark.parametrize(("wiring", "verdict"), [("same", "The same one."), ("other", "Another one.")])
def test_familiarity_tells_one_direction_from_two(tmp_path, wiring, verdict):
    run = foreknow.run(
        "familiarity",
        out=tmp_path,
        model=Model(Familiar(wiring), tiny.tokenizer()),
        task=planted.ITEMS,
        prompts={"short": BARE},
        familiarity={"items": 120},
        steer={"doses": [-1, 1], "max_items": 8},
        **FAST,
    )
    (found,) = run.results()["familiarity"]["contrasts"]
    assert verdict in (tmp_path / "report.html").read_text() and found["forecasts"]["probe"]["auroc"] > 0.95
    assert found["steering"][0]["exceeds_controls"] == (wiring == "same")
    expected = "yes" if wiring == "same" else "no"
    assert found["manipulation"]["verdict"] == "yes" and found["lowers_abstention"]["verdict"] == expected
    assert run.results()["familiarity"]["verdict"] == expected


def test_a_noisy_cosine_near_the_line_is_left_undecided():
    rng, y = np.random.default_rng(0), np.arange(80) % 2 == 0
    data = [
        Labelled(rng.normal(size=(80, 20)) + 1.5 * y[:, None] * np.r_[shift, np.zeros(18)], y, np.arange(80))
        for shift in ([1, 0], [0.8, 0.6])
    ]
    cosine, worked = alignment(*data, 0).corrected_cosine, Finding(verdict="yes", reason="")
    assert rules.same_direction(worked, cosine).verdict == "not detectably"
    assert rules.same_direction(Finding(verdict="no", reason=""), cosine).verdict == "too little data"
