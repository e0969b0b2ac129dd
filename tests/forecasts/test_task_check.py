import shutil

import pytest
import tiny

import foreknow
from foreknow import ForeknowError, Item
from foreknow.config import PRESETS, Settings
from foreknow.forecasts.grading import check_grader
from foreknow.forecasts.task_check import OWN_KEY_FAILS

SMALL = {"prompts": {path.stem: {"instruction": "Go.", "examples": []} for path in PRESETS.glob("prompts/*.yaml")}}


def task(*keys, **fields):
    return [Item(str(n), f"Riddle {n}?", key, **fields) for n, key in enumerate(keys)]


def with_bad_keys(count):
    return task(*["no option"] * count, *"AB" * 20, choices=("up", "down"))[:40]


@pytest.mark.parametrize(
    ("items", "grader", "style", "message"),
    [
        (with_bad_keys(3), "auto", "choice", r"choice fails 3 of 40 items(?s:.*)item 0: answer 'no option'"),
        (task("Lima", "Oslo"), "choice", "short", r"fails 2 of 2(?s:.*)--grader"),
        (task("Lima", "Oslo"), "numeric", "short", "compares numbers.*'Lima'"),
        (task("word " * 40, "step\nresult"), "auto", "short", "one line of at most 24 tokens"),
        (task("3 red", "3 blue", "3 green"), "numeric", "short", r"passes 6 of 6 wrong replies(?s:.*)--grader exact"),
        (task("red", "dark red", "very dark red"), "auto", "short", "passes 3 of 6 wrong replies"),
        (task(("A", "B"), choices=("x", "y", "z"), select_all=True), "auto", "likelihood", "picks one"),
    ],
)
def test_a_task_that_would_be_mislabelled_is_stopped(items, grader, style, message):
    with pytest.raises(ForeknowError, match=message):
        check_grader(Settings(grader=grader), items, style)


def test_equal_keys_in_other_spellings_are_no_wrong_replies(capsys):
    check_grader(Settings(), task("0.5", "1/2", "50%", "The Alps", "alps", ("Lima", "x"), ("x", "Lima")), "short")
    assert capsys.readouterr().err == ""


def test_the_stop_comes_before_the_model_is_loaded(tmp_path):
    with pytest.raises(ForeknowError, match="fails 3 of 40"):
        foreknow.run(out=tmp_path / "run", task=with_bad_keys(3), model=str(tmp_path / "no model"))


def test_one_item_in_twenty_gets_no_label_and_is_counted(tmp_path, capsys):
    run = foreknow.collect(
        SMALL, out=tmp_path, model=tiny.model(), task=with_bad_keys(2), attempt={"max_new_tokens": 1}
    )
    assert capsys.readouterr().err.count("2 items get no label") == 1
    assert [attempt.reason for attempt in run.attempts()] == [OWN_KEY_FAILS] * 2 + [None] * 38
    assert [attempt.success is None for attempt in run.attempts()] == [True] * 2 + [False] * 38


def test_a_users_grader_is_tried_and_never_stopped(capsys):
    check_grader(Settings(), task("Lima", "Oslo"), "short", lambda item, attempt: attempt.text not in item.answers)
    notices = capsys.readouterr().err
    assert "does not pass some items' own answers" in notices and "passes the answers of other items" in notices


@pytest.mark.skipif(shutil.which("bwrap") is None, reason="needs bubblewrap")
@pytest.mark.parametrize(("tests", "message"), [("assert f() == 1", "fails 1 of 2"), ("assert f", "passes 2 of 2")])
def test_a_code_task_is_tried_with_its_own_solutions(tests, message):
    with pytest.raises(ForeknowError, match=message):
        check_grader(Settings(), task("def f(): return 1", "def f(): return 2", tests=tests), "code")
