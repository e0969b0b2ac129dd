import pytest
import tiny

import foreknow
from foreknow import Attempt, Item
from foreknow.forecasts.copying import copied_replies

WORKING = "The baker makes 4 * 12 = 48 rolls.\nThe answer is 18."
REPLIES = ["Mary Shelley", "8", WORKING]


def copies(texts, success=False):
    attempts = [Attempt(str(n), text, success=success) for n, text in enumerate(texts)]
    return dict(copied_replies(attempts, [Item(str(n), "?") for n in range(len(texts))], REPLIES))


def test_a_wrong_reply_that_repeats_an_example_is_a_copy():
    texts = ["mary shelley.", "Percy Shelley", f"{WORKING}\n\nQuestion:", WORKING[:40], "The baker makes 5 loaves."]
    assert copies(texts) == {"Mary Shelley": 1, WORKING: 2} and not copies(texts, success=True)


def test_a_number_is_a_copy_only_where_it_is_common():
    assert not copies(["8"] * 2 + ["9"] * 8) and copies(["8"] * 4 + ["9"] * 6) == {"8": 4}


class Answering(foreknow.Experiment):
    Result = foreknow.Result

    def measure(self, study):
        foreknow.attempt(study)
        return self.Result()


@pytest.mark.parametrize(("reply", "failed"), [("Mercury", True), ("Venus", False)])
def test_the_report_opens_by_saying_that_the_prompt_failed(tmp_path, monkeypatch, cli, reply, failed):
    monkeypatch.setattr("foreknow.forecasts.attempts.TaskPrompt.record", staticmethod(lambda *_: {"text": reply}))
    task = [Item(str(n), f"Item {n}?", "x") for n in range(4)]
    run = foreknow.run(Answering, out=tmp_path, model=tiny.model(chat=False), task=task, attempt={"max_new_tokens": 1})
    assert cli("report", tmp_path)[1].startswith("The prompt failed: 4 of 4 replies copy") == failed
    assert ("prompt_failed" in run.results()) == failed == ("prompt failed" in (tmp_path / "report.html").read_text())
