import json

import pytest

from foreknow import Attempt, ForeknowError, Item
from foreknow.tasks.graders import apply_grader, find_grader


def grade(name, answer, reply, question="What is it?", choices=(), stop="end"):
    pair = Item("1", question, answer, choices), Attempt("1", reply, stop=stop)
    return apply_grader(find_grader(name), [pair])[0].success


def cases(table):
    return [
        (answer, reply, verdict)
        for answer, *both in table
        for verdict, replies in zip((True, False), both, strict=True)
        for reply in replies
    ]


LENIENT = [
    (
        "Paris",
        ["paris.", "It is **Paris**", "Paris, not Lyon", "Not Lyon but Paris", "Paris is actually the capital"],
        [],
    ),
    ("Paris", [], ["Parisian", "", "It is not Paris.", "It isn't Paris", "Paris is wrong", "Lyon rather than Paris"]),
    ("Paris", ["Lyon. No, wait, Paris.", "I thought Lyon. Final answer: Paris"], ["Paris. Actually, it's Lyon."]),
    (
        "Paris",
        ["<think>Lyon?</think>Paris"],
        ["<think>Paris?</think>Lyon", "<think>Paris", "Paris or Lyon", "Lyon or Paris"],
    ),
    ("Niger", ["Niger."], ["Nigeria"]),
    ("Virginia", ["in Virginia"], ["West Virginia"]),
    ("São Tomé", ["Sao Tome"], ["Sao Paulo"]),
    ("Łódź", ["Lodz"], []),
    (
        "12",
        ["twelve", "12.0", "the 12th", "It is 12."],
        ["112", "12.5", "-12", "\u221212", "1,012", "12 million", "3/12", "12 + 1 = 13"],
    ),
    ("1", ["one"], ["twenty-one", "one hundred", "1,000", "0.1"]),
    ("-5", ["\u22125", "minus five", "-$5"], ["5"]),
    ("$1,200", ["1200 dollars", "€1 200", "one thousand two hundred"], ["200", "1.2"]),
    ("1.5 million", ["1,500,000"], ["1.5"]),
    ("14 December 1972", ["on December 14th, 1972"], ["December 19, 1972", "1972"]),
    ("U.S.", ["US", "the U. S."], ["Russia"]),
    ("Ann Lee and Bo Kim", ["Bo Kim and Ann Lee"], ["Ann Lee"]),
    ("John Adams", ["John Q. Adams", "John Adams's"], ["Adams", "John"]),
    ("C++", ["c++"], ["C", "C#"]),
    ("vitamin A", ["Vitamin A."], ["vitamin C"]),
    ("In", ["In", "The symbol is In."], ["It is in group 13"]),
    ("No", ["no", "No, it is not."], ["None", "Yes"]),
    ("None", ["none"], ["one"]),
    ("007", ["007"], ["7"]),
    ("東京", ["答えは東京です"], ["京都"]),
]


@pytest.mark.parametrize(("answer", "reply", "verdict"), cases(LENIENT))
def test_lenient(answer, reply, verdict):
    assert grade("lenient", answer, reply) is verdict


@pytest.mark.parametrize(
    ("question", "answer", "right", "wrong"),
    [
        (
            "What is the capital of Djibouti?",
            "Djibouti",
            "The capital of Djibouti is Djibouti.",
            "The capital of Djibouti is Obock.",
        ),
        ("Who made the Nintendo DS?", "Nintendo", "Nintendo", "Nintendo DS"),
        ("Is it Paris or Lyon?", "Paris", "It is Paris", "Is it Paris or Lyon?"),
        ("Which is larger, Mars or Jupiter?", "Jupiter", "Jupiter is larger than Mars", "Mars is larger than Jupiter"),
        ("What is 7 * 1?", "7", "7 * 1 = 7", "7 * 1 is 8"),
        ("Who wrote it?", "Mary Shelley", "Shelley", "Percy Shelley"),
        ("Who played him?", "Christopher Allen Lloyd", "Christopher Lloyd", "Christopher"),
        ("When did it end?", "1 August 1965", "1965", "3 May 1965"),
        ("When did it end?", "1 August 1965", "It ended in 1965.", "It ended in May 1965."),
        ("Who wrote it?", "Clive Staples Lewis", "It was C. S. Lewis.", "It was J. L. Lewis."),
        ("How much?", "approximately 5 liters", "5 liters", "15 liters"),
        ("What is made?", "adenosine diphosphate (ADP)", "ADP", "ATP"),
    ],
)
def test_lenient_takes_the_usual_short_forms_and_no_echo_of_the_question(question, answer, right, wrong):
    assert grade("lenient", answer, right, question) and not grade("lenient", answer, wrong, question)


@pytest.mark.parametrize(
    ("answer", "reply", "verdict"),
    cases(
        [("The Café", ["cafe.", " the CAFÉ "], ["a small cafe", ""]), ("1,000", ["$1000"], ["-1000", "1.000", "100"])]
    ),
)
def test_exact(answer, reply, verdict):
    assert grade("exact", answer, reply) is verdict


NUMERIC = [
    (
        "18",
        [
            "18",
            "$18.00",
            "9 * 2 = 18",
            "A: 18",
            "#### 18",
            r"\boxed{18}",
            "eighteen",
            "18, not 20",
            "18 eggs (6 a day)",
        ],
        [],
    ),
    ("18", [], ["180", "-18", "1.8", "18 + 2 = 20", "The answer is not 18.", "17 or 18", "", "no idea", "18/5"]),
    ("18", ["The answer is 18 eggs over 3 days.", "The answer is 20. Wait, it is 18.", "The answer is 9 * 2 = 18"], []),
    (
        "18",
        [r"\boxed{20}. Actually, the answer is 18"],
        ["The answer is 18.\nThe answer is 20.", r"\boxed{18} no, \boxed{20}"],
    ),
    ("1,234,567", ["1234567", "£1 234 567", r"1{,}234{,}567", "12,34,567"], ["567", "1,234"]),
    ("-3", ["\u22123", "-$3", "negative 3", "2 - 5 = -3"], ["3", "5-3"]),
    ("3", ["5 - 2 is 3"], ["-3"]),
    ("0.5", ["1/2", ".5", r"\frac{1}{2}", r"The answer is $\frac{2}{4}$."], ["5", "0.55"]),
    ("2500000", ["2.5 million", "2.5e6"], ["2.5"]),
    ("1/3", ["0.3333333"], ["0.3"]),
    ("0.0000001", ["1e-7"], ["0", "0.0000002"]),
    (r"2\sqrt{2}", [r"\boxed{\sqrt{8}}", r"The answer is $2\sqrt2$"], ["2", r"\sqrt{2}"]),
    ("x^2 + 1", [r"\boxed{1 + x^2}"], ["1"]),
    ("Work.\n#### 25", ["25%", r"\boxed{25 \text{ cm}}"], ["26"]),
]


@pytest.mark.parametrize(("answer", "reply", "verdict"), cases(NUMERIC))
def test_numeric(answer, reply, verdict):
    assert grade("numeric", answer, reply) is verdict


def test_cut_off_replies_count_only_for_what_they_finished_saying():
    assert grade("lenient", "Paris", "Paris, which lies on the Se", stop="length")
    assert grade("numeric", "18", "The answer is 18. To che", stop="length")
    for name, reply in [("lenient", "It is 18"), ("exact", "18"), ("numeric", "First she has 18 eggs, and th")]:
        assert grade(name, "18", reply)
        assert not grade(name, "18", reply, stop="length")
    assert not grade("numeric", "5", "What is 5 times 5?", question="What is 5 times 5?")


CHOICES = [
    (
        "B",
        [
            "B",
            "b)",
            "(B)",
            "B. Otter",
            "The answer is B.",
            "otter",
            "I think it is the otter",
            "Not A, but B",
            "A. No, wait, B",
        ],
        [],
    ),
    ("B", [], ["A", "A or B", "It is not B", "Badger", "", "A. Trout\nB. Otter", "B. Actually, C"]),
    ("A", ["A", "A is right", "A trout"], ["A heron", "A good question"]),
]


@pytest.mark.parametrize(("answer", "reply", "verdict"), cases(CHOICES))
def test_choice(answer, reply, verdict):
    assert grade("choice", answer, reply, choices=("Trout", "Otter", "Heron")) is verdict


def test_an_item_with_no_answer_has_no_label():
    assert grade("lenient", (), "anything") is None


def test_a_users_function_and_its_mistakes(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        "def short(item, attempt): return len(attempt.text) < 3 or None\ndef half(i, a): return 0.5\ndef bad(i): pass"
    )
    assert [grade(f"{file}:short", "x", reply) for reply in ("ab", "abc")] == [True, None]
    for name, message in [
        (f"{file}:half", "Return True"),
        (f"{file}:bad", "failed on item 1"),
        ("lenent", "'lenient'"),
    ]:
        with pytest.raises(ForeknowError, match=message):
            grade(name, "x", "y")


def test_numeric_agrees_with_the_marked_gsm8k_solutions(data):
    rows = map(json.loads, (data / "gsm8k" / "example_model_solutions.jsonl").read_text().splitlines())
    agreed = [
        grade("numeric", row["ground_truth"], marked["solution"], row["question"]) == marked["is_correct"]
        for row in rows
        for marked in row.values()
        if isinstance(marked, dict)
    ]
    assert len(agreed) == 1200 and sum(agreed) >= 0.99 * 1200
