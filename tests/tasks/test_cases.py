"""Small model-labelled files, each with the command that reads it and the right result in expected.json."""

import json
import re
import shutil
from pathlib import Path

import pytest

import foreknow
from foreknow.forecasts.percentages import PERCENTAGE

CASES = Path(__file__).parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())


def named(prefix):
    return [name for name in EXPECTED if name.startswith(prefix)]


def rows_of(cli, *arguments):
    code, out, err = cli(*arguments)
    assert code == 0, err
    return [json.loads(line) for line in out.splitlines()]


def command(name, out=None):
    return [{name: CASES / name, "DIR": out}.get(word, word) for word in EXPECTED[name]["command"].split()[1:]]


@pytest.mark.parametrize("name", named("grade"))
def test_replies_get_the_right_verdict(cli, name):
    if "code" in name and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    assert [row["success"] for row in rows_of(cli, *command(name))] == EXPECTED[name]["success"]


def test_marks_that_change_a_word_count(cli):
    file = CASES / "grade_nonenglish.csv"
    exact, lenient = ([r["success"] for r in rows_of(cli, "grade", file, "--grader", g)] for g in ("exact", "lenient"))
    assert [row for row, passed in enumerate(exact) if passed] == [1, 7, 12]
    assert [row for row, passed in enumerate(lenient) if passed] == [0, 1, 2, 3, 5, 7, 12]


@pytest.mark.parametrize("name", named("confidence"))
def test_confidence_is_read_from_the_reply_as_a_run_stops_it(name):
    for reply, right in zip(json.loads((CASES / name).read_text("utf-8")), EXPECTED[name]["any_of"], strict=True):
        stops = (re.match(stop, reply[:end]) for end in range(len(reply) + 1) for stop in PERCENTAGE.stop)
        kept = next((stopped[1] for stopped in stops if stopped), reply)
        assert foreknow.read_confidence(kept) == foreknow.read_confidence(reply) == right[-1]


@pytest.mark.parametrize("name", named("items") + named("import"))
def test_the_first_item_is_whole(cli, tmp_path, name):
    if name.startswith("import"):
        assert cli(*command(name, tmp_path / "run"))[0] == 0
        item = rows_of(cli, "items", tmp_path / "run")[0]
    else:
        item = rows_of(cli, *command(name))[0]
    for rule, value in EXPECTED[name]["first_item"].items():
        if rule == "right_reply":
            replies = tmp_path / "replies.jsonl"
            replies.write_text("\n".join(json.dumps(item | {"response": text}) for text in (value, "Zanzibar, 99")))
            marked = rows_of(cli, "grade", replies, "--grader", item["grader"])
            assert [row["success"] for row in marked] == [True, False]
        elif rule == "not_attempt":
            (attempt,) = foreknow.Run(tmp_path / "run").records("imported")
            assert [attempt["text"], attempt["success"]] == ["24", True] != value
        else:
            choices = item.get("choices", [])
            assert {
                "choices_are": sorted(choices) == sorted(value if isinstance(value, list) else []),
                "answers_hold": value in item["answers"],
                "question_holds": str(value) in item["question"],
                "question_lacks": str(value) not in item["question"],
                "distinct_choices": len(set(choices)) == len(choices) > 1,
            }[rule]
