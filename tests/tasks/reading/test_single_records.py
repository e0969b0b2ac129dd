"""Files whose one record holds lists, and ordinary files that must not be refused."""

import json

import pytest

from foreknow import ForeknowError, read_items

Q, P = "What turns?", "The wheel turns by the weir."
CHAT = [{"role": "user", "content": Q}, {"role": "assistant", "content": "wheel"}]
MARKED = [{"text": "weir", "label": 0}, {"text": "wheel", "label": 1}]
STEPS = [{"question": "Where?", "answer": "weir"}]
LETTERED = [{"text": "weir", "label": "A"}, {"text": "wheel", "label": "B"}]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(
    ("row", "question"),
    [
        (CHAT, Q),
        ({"messages": CHAT}, Q),
        ({"prompt": CHAT[:1], "completion": CHAT[1:]}, Q),
        ({"question": {"stem": Q, "choices": LETTERED}, "answerKey": "B"}, Q),
        ({"question": Q, "answer": "wheel", "question_decomposition": STEPS}, Q),
        ({"passage": {"text": P, "questions": [{"question": Q, "answers": MARKED}]}}, f"{P}\n{Q}"),
        ({"passage": {"text": P}, "qas": [{"query": Q, "answers": [{"text": "wheel"}]}]}, f"{P}\n{Q}"),
    ],
)
def test_one_line_is_read_as_two_are(tmp_path, row, question, count):
    (tmp_path / "task.jsonl").write_text(f"{json.dumps(row)}\n" * count)
    items = read_items(tmp_path / "task.jsonl")
    assert [(item.question, item.answers[-1]) for item in items] == [(question, "wheel")] * count
    assert "weir" not in items[0].answers


def test_a_question_in_a_conversation_follows_the_earlier_turns():
    questions, answers = ([{"input_text": text} for text in texts] for texts in ((Q, "Where?"), ("wheel", "weir")))
    further = {"0": [{"input_text": "a wheel"}, {"input_text": "by the weir"}]}
    _, second = read_items([{"story": P, "questions": questions, "answers": answers, "additional_answers": further}])
    assert second.question == f"{P}\nQ: {Q}\nA: wheel\nQ: Where?"
    assert second.answers == ("weir", "by the weir")


def test_options_are_found_among_open_questions():
    items = read_items([{"question": f"{Q}\nA. weir\nB. wheel", "answer": "B"}, {"question": Q, "answer": "wheel"}])
    assert [item.choices for item in items] == [("weir", "wheel"), ()]


@pytest.mark.parametrize(
    "extra",
    [{"source_document": "Atlas of the World"}, {"has_options": "no"}, {"candidate": "Roe"}, {"scenario": "a warm up"}],
)
def test_a_label_or_flag_does_not_stop_the_reading(extra):
    assert read_items([{"question": Q, "answer": "wheel"} | extra])[0].question == Q


def test_digits_are_answers_where_something_asks_for_them():
    assert read_items([{"text": "Reply 1 if kind, else 0: thanks", "label": 1}])[0].answers == ("1",)
    assert read_items([{"text": "thanks", "label": 1}], answer="label")[0].answers == ("1",)
    assert read_items([{"text": "thanks", "label": 1}], need_answers=False)[0].question == "thanks"


def test_a_row_of_sums_is_no_item():
    with pytest.raises(ForeknowError, match="row 2: 'Total' is a row of sums"):
        read_items([{"statement": P, "label": 1}, {"statement": "Total", "label": 1}])
