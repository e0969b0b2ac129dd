import pytest

from foreknow import Attempt, ForeknowError
from foreknow.tasks.graders import find_grader
from foreknow.tasks.graders.choosing import grader_for
from foreknow.tasks.importers.lm_eval import read_sample

SHOT = "Question: What is wet?\nA. Water\nB. Sand\nAnswer: A\n\n"
Q, P = "What turns?", "The wheel turns by the weir."
LISTED = f"{SHOT}Question: {Q}\nA. weir\nB. wheel\nAnswer:"


def scored(doc, prompt, endings, target, best=1):
    scores = [[-1.0 if index == best else -9.0, "False"] for index in range(len(endings))]
    arguments = [[prompt, f" {ending}"] for ending in endings]
    return {"doc_id": 0, "doc": doc, "target": target, "arguments": arguments, "filtered_resps": scores}


def written(doc, prompt, target, *replies, **more):
    return {"doc_id": 0, "doc": doc, "target": target, "arguments": [[prompt, {}]], "resps": [list(replies)]} | more


@pytest.mark.parametrize(
    ("row", "question", "choices"),
    [
        (scored({"question": Q, "choices": ["weir", "wheel"]}, LISTED, "AB", "1"), Q, "weir|wheel"),
        (scored({"Question": Q, "Correct Answer": "wheel"}, LISTED, ["(A)", "(B)"], "(B)"), Q, "weir|wheel"),
        (
            scored({"question": Q, "support": P}, f"{P}\nQuestion: {Q}", ["weir", "wheel"], "1"),
            f"{P}\n{Q}",
            "weir|wheel",
        ),
        (scored({"QUESTION": Q, "CONTEXTS": [P]}, f"Abstract: {P}\n{Q}", ["no", "yes"], "yes"), f"{P}\n{Q}", "no|yes"),
        (
            scored({"premise": P, "idx": 3}, f"{SHOT}{P} True or False?", ["False", "True"], "1"),
            f"{P} True or False?",
            "False|True",
        ),
        (scored({"question": "3 - 3?"}, "3 - 3?", ["1", "0"], "0"), "3 - 3?", "1|0"),
        (scored({"question": "Which type?"}, "Which type?", ["B", "A", "O"], "1"), "Which type?", "B|A|O"),
        (written({"question": Q, "options": ["weir", "wheel"]}, LISTED, "B", "The answer is (B)."), Q, "weir|wheel"),
        (
            written(
                {"input": f"{Q}\nOptions:\n(A) weir\n(B) wheel"},
                f"Q: {Q}\nOptions:\n(A) weir\n(B) wheel\nA:",
                "(B)",
                "(B)",
            ),
            Q,
            "weir|wheel",
        ),
        (
            written({"question": Q, "context": P}, f"{SHOT}Background: {P}\n\nQuestion: {Q}", ["wheel"], "wheel"),
            f"{P}\n{Q}",
            "",
        ),
        (written({"question": Q, "context": P}, f"Question: {Q}", "wheel", "wheel"), Q, ""),
        (written({"problem": "Halve 1."}, "Halve 1.", r"It is $\boxed{\frac12}$.", "0.5"), "Halve 1.", ""),
    ],
)
def test_an_item_is_what_the_model_saw_and_its_key_grades_the_logged_reply(row, question, choices):
    item, reply = read_sample(row, "task", "acc", True)
    assert (item.question, "|".join(item.choices)) == (question, choices)
    grader = find_grader(grader_for(item, "short"))
    assert grader(item, Attempt("1", reply)) and not grader(item, Attempt("1", "A"))


def test_a_word_that_the_model_missed_is_not_its_reply():
    item, reply = read_sample(scored({"text": "She fed the cat"}, "She fed the", ["cat"], " cat"), "task", "acc", False)
    assert (item.question, item.answers, reply) == ("She fed the", ("cat",), "")


@pytest.mark.parametrize(("success", "right"), [(True, "van"), (False, "crate")])
def test_options_inside_the_context_become_a_blank(success, right):
    row = scored({}, "", ["was narrow."] * 2, "was narrow.")
    row["arguments"] = [[f"It stuck as the {option}", " was narrow."] for option in ("crate", "van")]
    item, reply = read_sample(row, "task", "acc", success)
    assert (item.question, item.choices, item.answers[1], reply) == (
        "It stuck as the _ was narrow.",
        ("crate", "van"),
        right,
        "van",
    )


def test_an_outcome_goes_with_the_reply_that_it_is_about():
    row = written({}, "6 * 4?", "24", "It is 10.", "It is 24.", "It is 24.")
    assert read_sample(row | {"filter": "maj@3", "filtered_resps": ["24"]}, "t", "exact_match", True)[1] == "24"
    assert (
        read_sample(row | {"filter": "score-first", "filtered_resps": ["10"]}, "t", "exact_match", False)[1]
        == "It is 10."
    )
    with pytest.raises(ForeknowError, match="best of several"):
        read_sample(row | {"filtered_resps": [["a", "b", "c"]]}, "t", "pass@3", True)


def test_a_target_of_tests_is_no_answer():
    item, _ = read_sample(
        written({"text": "Double it."}, "Double it.", "assert f(1) == 2", "def f(x): ..."), "t", None, False
    )
    assert (item.tests, item.answers) == ("assert f(1) == 2", ())


@pytest.mark.parametrize(
    ("doc", "prompt", "question"),
    [
        ({"premise": "The old wheel fell.", "question": "cause"}, "The old wheel fell because", None),
        ({"sentence": "a fine film"}, "a fine film\nQuestion: Is this kind?", None),
        ({"first": "Al woke.", "second": "He was very hungry then."}, "Al woke. He was very hungry then.", None),
        ({"context": P, "question": Q}, f"The wheel turns , by the weir\n{Q}", f"{P}\n{Q}"),
    ],
)
def test_the_question_keeps_what_the_prompt_asks(doc, prompt, question):
    item, _ = read_sample(scored(doc, SHOT + prompt, ["no", "yes", "no"], "1"), "task", "acc", True)
    assert (item.question, item.choices) == (question or prompt, ("no", "yes"))


@pytest.mark.parametrize(
    ("fields", "target", "answers"),
    [
        ({"answers": {"text": ["the wheel", "wheel"]}}, " the wheel", ("the wheel", "wheel")),
        ({"answer": {"number": "", "spans": ["wheel"]}}, "number,spans", ("wheel",)),
        ({"instruction_id_list": ["length"]}, "0", ()),
    ],
)
def test_the_document_completes_the_target(fields, target, answers):
    item, _ = read_sample(written({"question": Q} | fields, Q, target, "wheel"), "task", "em", True)
    assert item.answers == answers
