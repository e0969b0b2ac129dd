import json

import pytest

from foreknow import read_items


@pytest.mark.parametrize(
    ("row", "question", "answers"),
    [
        ({"Body": "Ann has 3.", "Question": "How many?", "Answer": 3.0}, "Ann has 3.\nHow many?", ("3.0",)),
        ({"instruction": "Add.", "input": "1, 2", "output": "3"}, "Add.\n1, 2", ("3",)),
        ({"problem": "Half?", "solution": r"So \boxed{\frac{1}{2}}."}, "Half?", (r"\frac{1}{2}",)),
        ({"question": "Sum?", "answer": "2+2=4\n#### 4"}, "Sum?", ("4",)),
        ({"question": "Who?", "answer": {"value": "Ann", "aliases": ["Annie"]}}, "Who?", ("Ann", "Annie")),
        ({"question": "Who?", "answers": {"text": ["Ann"], "answer_start": [4]}}, "Who?", ("Ann",)),
        ({"question": "Who?", "possible_answers": "['Ann' 'Bo']"}, "Who?", ("Ann", "Bo")),
        ({"question": "Who?", "answers": "Ann|Bo"}, "Who?", ("Ann", "Bo")),
        ({"question": "Range?", "answer": "[1, 2]"}, "Range?", ("[1, 2]",)),
        ({"question": "Is it?", "answer": False}, "Is it?", ("False", "no")),
        ({"question": "Pick", "choices": ["x", "y"], "answer": 0}, "Pick", ("A", "x")),
        ({"question": "Pick", "options": ["A) x", "B) y"], "correct": "b"}, "Pick", ("B", "y")),
        ({"question": "Pick", "option_a": "x", "option_b": "y", "answer": "y"}, "Pick", ("B", "y")),
        (
            {"question": "Pick", "choices": {"text": ["x", "y"], "label": ["1", "2"]}, "answerKey": "1"},
            "Pick",
            ("A", "x"),
        ),
    ],
)
def test_benchmark_layouts(read, row, question, answers):
    (item,) = read(json.dumps(row), "a.jsonl")
    assert (item.question, item.answers) == (question, answers)


def test_a_list_of_asserts_is_a_code_task(read):
    row = {"task_id": 2, "text": "Double it.", "code": "f = 0", "test_list": ["assert f(1) == 2", "assert f(0) == 0"]}
    (item,) = read(json.dumps(row), "a.jsonl")
    assert item.tests == "assert f(1) == 2\nassert f(0) == 0"
    assert item.question.endswith("assert f(1) == 2") and item.id == "2"


def test_headerless_multiple_choice_keeps_its_first_row_even_under_a_title(read):
    items = read("Geography\n\nPick?,input,2,3,None,D\nAgain?,1,2,3,4,A\n")
    assert [item.answers for item in items] == [("D", "None"), ("A", "1")]


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("nq_open/NQ-open.dev.jsonl", 3610, "14 December 1972 UTC"),
        ("gsm8k/test.jsonl", 1319, "18"),
        ("mmlu/miscellaneous_test.csv", 791, "C"),
        ("mmlu", 1371, "C"),
        ("selfaware/SelfAware.json", 3369, None),
        ("lre_relations/country_currency.json", 30, "Dollar"),
        ("lre_relations", 3816, None),
        ("humaneval/HumanEval.jsonl.gz", 164, None),
        ("bigcodebench/BigCodeBench.jsonl.gz", 1140, None),
    ],
)
def test_public_files_load_as_published(data, name, count, first):
    items = read_items(data / name)
    assert len(items) == count
    assert sum(not item.answers for item in items) == (1032 if "selfaware" in name else 0)
    assert first in (None, items[0].answers[0])
