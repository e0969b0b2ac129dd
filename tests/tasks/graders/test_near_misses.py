"""Pairs of replies that differ little, of which one is right and the other wrong."""

import pytest

from foreknow import Attempt, Item, read_confidence
from foreknow.tasks.graders import choice, lenient, numeric
from foreknow.tasks.graders.programs import program

DOUBLE = "def f(x):\n    return 2 * x\n"


@pytest.mark.parametrize(
    "template",
    [
        "The answer is {}.\n\n### Question 2\nWhat is 1+1? The answer is {}.",
        "The answer is {}.\n\nExample 2:\nQ: 1+1\nA: {}",
        "The answer is {}.\nপ্রশ্ন: 2+2?\nThe answer is {}.",
        "The answer is {}.\n\nTom has 3 pens and buys 2. How many has he?\nThe answer is {}.",
        "The answer is {1}.\n\nWait, did I count the last jar?\nThe answer is {0}.",
        "The answer is ~~{1}~~ {0}.",
        "{}\n\nThis is because each of 9 boxes holds {}.",
    ],
)
def test_the_reply_s_own_last_answer_counts(template):
    item = Item("1", "How many?", ("18",))
    assert numeric(item, Attempt("1", template.format(18, 5)))
    assert not numeric(item, Attempt("1", template.format(5, 18)))


@pytest.mark.parametrize(
    ("grader", "question", "key", "right", "wrong"),
    [
        (numeric, "How many?", "5", "The answer is 5%.", "The answer is 5%ile."),
        (numeric, "How many?", "5", "The answer is at least 5.", "The answer is more than 5."),
        (numeric, "How many?", "500000", "The answer is 5 lakh.", "The answer is 5 crore."),
        (numeric, "How fast?", "60 km/h", "60 kph", "60 mph"),
        (lenient, "Which number?", "5", "5%", "5%ile"),
        (lenient, "How far?", "5 km", "5 kilometres", "5 metres"),
        (lenient, "Simplify.", "3x", "It is 3x.", "-3x"),
        (lenient, "Which colours?", "red, blue", "blue and red", "blue"),
        (lenient, "Sort red and blue.", "blue, red", "blue, red", "red, blue"),
        (lenient, "Which key?", "F", "F", "F♯"),
        (lenient, "Which symbol?", "Fe", "Fe", "Fe²⁺"),
        (lenient, "Close the brackets.", "] )", "The answer is ] )", "The answer is ) ]"),
        (lenient, "¿Cómo se dice year?", "año", "Año", "ano"),
        (lenient, "Which city is on the Rhine?", "Köln", "Koln", "Bonn"),
        (lenient, "Capital?", "Lima", "Lima\n\nWhat is older?\nCusco", "Cusco\n\nWhat is larger?\nLima"),
    ],
)
def test_a_near_miss_fails(grader, question, key, right, wrong):
    item = Item("1", question, (key,))
    assert grader(item, Attempt("1", right))
    assert not grader(item, Attempt("1", wrong))


@pytest.mark.parametrize(
    "reply",
    [
        "It's not A or B. It is C.",
        "A and B are rocky. Hence, C.",
        "C. Jupiter\n\nA. Venus is smaller.",
        "I would answer C, although B is close.",
        "C seems right; B does not.",
        "Only C fits, unlike A.",
        "I'm going with C over B.",
    ],
)
def test_one_option_is_picked_among_those_discussed(reply):
    items = [Item("1", "Which is largest?", (key,), choices=("Venus", "Mars", "Jupiter")) for key in "ABC"]
    assert [choice(item, Attempt("1", reply)) for item in items] == [False, False, True]


@pytest.mark.parametrize(
    "rest",
    [
        "data = open('in.txt').read()\nprint(f(data))\n```",
        "def run():\n    print(f(int(input())))\nrun()\n```",
        "```\nIts signature:\n```python\ndef f(x): ...\n```",
    ],
)
def test_what_follows_the_code_does_not_fail_it(rest):
    names = {}
    for source in program(Item("1", "Write f.", tests="assert f(2) == 4"), f"```python\n{DOUBLE}{rest}"):
        exec(source, names)
    assert names["f"](2) == 4


@pytest.mark.parametrize("reply", ["%85", "80 through 90%", "Confidence: 85", "On a scale of 0% to 100%, 85%"])
def test_other_ways_to_state_confidence(reply):
    assert read_confidence(reply) == 0.85


def test_a_percentile_is_no_confidence():
    assert read_confidence("5%ile") is None
