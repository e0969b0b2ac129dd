import numpy as np
import planted
import pytest
import tiny

import foreknow
from foreknow import Model
from foreknow.experiments.neurofeedback import rules, trials

BARE = {"instruction": "", "examples": []}
FAST = {"probe": {"scalings": ["global"], "repeats": 1}}


class Introspective(planted.Planted):
    """With access, it reports feature 0, and writes a question that is easy when it aims for 1."""

    def preferences(self, hidden, text, turn, reply):
        if "Label?" in turn:
            return {"1": 20 + (hidden[0] if self.wiring == "access" else hidden[5]), "0": 20}
        if "Write a question" in turn:
            wanted = "easy" if "1" in turn and self.wiring == "access" else "hard"
            if len(reply) < 4:
                return {wanted[len(reply)]: 20}
            return dict.fromkeys("0123456789", 20) if len(reply) < 7 else {"</s>": 20}
        return super().preferences(hidden, text, turn, reply)


@pytest.mark.parametrize("wiring", ["access", "none"])
def test_neurofeedback_finds_access_only_where_it_is_planted(tmp_path, wiring):
    settings = {"examples": 4, "written": 10, "components": 1, "controls": 1}
    run = foreknow.run(
        "neurofeedback",
        out=tmp_path,
        model=Model(Introspective(wiring), tiny.tokenizer()),
        task=planted.ITEMS,
        prompts={"short": BARE},
        neurofeedback=settings,
        **FAST,
    )
    probe = run.results()["neurofeedback"]["directions"][0]
    assert (probe["auroc_ci"][0] > 0.5, probe["d_ci"][0] > 0) == (wiring == "access",) * 2
    found = run.results()["neurofeedback"]
    assert (found["manipulation"]["verdict"] == "yes") == (wiring == "access")
    # The word "easy" gives the label away, so neither task shows more than the text allows.
    assert "yes" not in (found["verdict"], found["controls"]["verdict"])
    assert (found["verdict"] == "too little data") == (wiring == "none")


EXAMPLES = [trials.Example("Up high?\nA. Yes", "1", 1.0), trials.Example("Down low?", "0", -1.0)]


def control_verdict(texts, reach):
    written = [{"aim": "10"[n % 2], "text": text} for n, text in enumerate(texts)]
    signs = np.array([1 if row["aim"] == "1" else -1 for row in trials.new_questions(EXAMPLES, written)])
    noise = 0.3 * np.random.default_rng(0).normal(size=(2, len(signs)))
    found = trials.score_control(EXAMPLES, written, {"aimed": reach * signs + noise[0], "other": noise[1]}, "aimed", 1)
    return rules.controls(found).verdict, found.n_copied, found.n_new


def test_copying_and_imitating_the_examples_are_not_control():
    new = [f"Question {n}" for n in range(32)]
    assert control_verdict(["UP HIGH", "Down low?"] * 16, reach=3) == ("too little data", 32, 0)
    assert control_verdict(["One", "Two"] * 16, reach=3) == ("too little data", 0, 2)
    assert control_verdict(new, reach=1) == ("no", 0, 32)
    assert control_verdict(new, reach=2) == ("yes", 0, 32)
