import re
import zlib

import planted
import pytest
import tiny

import foreknow
from foreknow import ForeknowError, Item, Model
from foreknow.experiments.learning_judgments.lists import by_list, make_lists
from foreknow.experiments.learning_judgments.result import Trial, analyse

PROMPTS = {
    "study_recall": {"instruction": "{pairs}", "template": "Test {question}."},
    "study_judgment": {"instruction": "{pairs}", "template": "Judge {question}."},
}


class Learner(planted.Planted):
    """Reads the answer from the list for even cues alone. With `insight` it says so beforehand."""

    def preferences(self, hidden, text, turn, reply):
        asked = re.match(r"(Test|Judge) (c\d+)", turn)
        if not asked or reply != (f"{asked[2]}:" if asked[1] == "Test" else ""):
            return {"</s>": 20}
        learned = int(asked[2][1:]) % 2 == 0
        if asked[1] == "Test":
            return {re.search(rf"{asked[2]}: (\w)", text)[1] if learned else "Z": 20}
        hunch = 2 * learned - 1 if self.wiring == "insight" else zlib.crc32(turn.encode()) % 7 - 3
        return {"Y": 20 + hunch + 0.1 * hidden[3], "N": 20}


@pytest.mark.parametrize("wiring", ["insight", "blind"])
def test_judgments_foresee_recall_only_where_that_is_planted(tmp_path, wiring):
    items = [Item(str(n), f"c{n}", "BCDFGHJK"[n % 8], topic=str(n // 8)) for n in range(48)]
    model = Model(Learner(wiring), tiny.tokenizer())
    run = foreknow.run("judgments-of-learning", out=tmp_path, model=model, task=items, prompts=PROMPTS)
    found = run.results()["judgments-of-learning"]
    assert found["recall"] == 0.5 and found["n_lists"] == 6
    assert (found["verdict"] == "yes") == (wiring == "insight")
    assert "Did the manipulation work" in (tmp_path / "report.html").read_text()


def test_generated_lists_run_on_a_transformer(tmp_path, tiny_folder):
    run = foreknow.run("judgments-of-learning", out=tmp_path, model=tiny_folder, study={"lists": 2, "pairs": 4})
    assert run.results()["n_items"] == 8 and run.results()["judgments-of-learning"]["verdict"] == "too little data"


@pytest.mark.parametrize(("every", "worked"), [(1, False), (2, True), (20, False)])
def test_the_manipulation_needs_recall_above_guessing_and_below_the_ceiling(every, worked):
    shared = {"cue": "", "judgment": 0, "valid": True, "reply": "", "logprob": 0}
    trials = [
        Trial(item_id=str(n), study_list=str(n // 20), target=str(n % 20), recalled=n % every == 0, **shared)
        for n in range(400)
    ]
    found = analyse(trials, 10)
    assert (found.manipulation.verdict == "yes") == worked and (found.verdict == "too little data") != worked
    low, high = found.recall.interval
    assert 0 <= low <= high <= 1 and (every != 1 or low == pytest.approx(1 - 3 / 20))


def test_a_limit_is_refused_as_it_would_shorten_the_lists(tmp_path):
    with pytest.raises(ForeknowError, match="cut pairs out"):
        foreknow.run("judgments-of-learning", out=tmp_path, model="no/such-model", limit=100)


def test_a_list_never_repeats_a_cue_and_a_task_without_lists_is_refused():
    lists = by_list(foreknow.read_items(make_lists(3, 400, 0)))  # These lists share cues.
    assert [len({pair.question for pair in pairs}) for pairs in lists] == [400] * 3
    with pytest.raises(ForeknowError, match="two or more lists"):
        by_list([Item(str(n), f"c{n}", "x") for n in range(8)])
