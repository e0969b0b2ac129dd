"""Made-up rows in the layouts of published benchmarks."""

import json
from collections import Counter

import pytest

from foreknow import ForeknowError, read_items
from foreknow.config import Settings
from foreknow.forecasts.styles import choose_style
from foreknow.forecasts.task_check import check_task_keys
from foreknow.tasks.reading.choices import right_options
from foreknow.tasks.reading.published import LAYOUTS

Q, P = "What turns?", "The wheel turns by the weir."
BOTH = f"{P}\n{Q}"
TWO = ["wheel", "weir"]
USER = {"role": "user", "content": Q}
NO_DATE = {"day": "", "month": "", "year": ""}

# A row, the question that it must give, and its right answers. Options are always TWO, with "wheel" right.
WITH_OPTIONS = [
    ({"input": Q, "target_scores": {"wheel": 1, "weir": 0}, "comment": P * 9}, Q),
    ({"inputs": Q, "targets": ["wheel"], "multiple_choice_targets": TWO, "multiple_choice_scores": [1, 0]}, Q),
    ({"question": Q, "mc1_targets": {"choices": TWO, "labels": [1, 0]}, "mc2_targets": {"a": 1, "b": 1}}, Q),
    ({"Question": Q, "Correct Answer": "wheel\n", "Incorrect Answer 1": "weir", "Pre-Revision Question": P * 9}, Q),
    ({"question": Q, "correct_answer": "wheel", "distractor1": "weir", "support": P}, Q),
    ({"question": Q, "correct_answer": "wheel", "incorrect_answers": ["weir"]}, Q),
    ({"question": Q, "answer": "wheel", "distractors": ["weir"]}, Q),
    ({"question": Q, "answer": "wheel", "distractor1": "weir"}, Q),
    ({"question": Q, "correct_answer": "wheel", "wrong_answer_1": "weir"}, Q),
    ({"question": Q, "right_answer": "wheel", "wrong_answer": "weir"}, Q),
    ({"question": Q, "correct": "wheel", "incorrect1": "weir"}, Q),
    ({"question": Q, "answer": "wheel", "wrong_answer_1": "weir"}, Q),
    ({"question": Q, "mc2_targets": {"choices": TWO, "labels": [1, 0]}}, Q),
    ({"question": Q, "answers": [{"text": "weir", "correct": False}, {"text": "wheel", "correct": True}]}, Q),
    ({"question": Q, "options": [{"text": "weir", "is_correct": 0}, {"text": "wheel", "is_correct": 1}]}, Q),
    ({"text": P + P, "question": Q, "options": TWO, "answer": 0}, P + BOTH),
    ({"article": P, "questions": [{"question": Q, "options": TWO, "gold_label": 1, "writer_label": 2}]}, BOTH),
    ({"passage": P, "question": Q, "options": ["(A)wheel", "(B)weir"], "label": "A", "answer": None}, BOTH),
    ({"question": Q, "options": [*TWO, "N/A"], "answer": "A", "answer_index": 0, "cot_content": P * 9}, Q),
    ({"question": Q, "opa": "wheel", "opb": "weir", "cop": 0, "exp": P * 9, "choice_type": "single"}, Q),
    ({"ctx": BOTH, "ctx_a": P, "ctx_b": "what", "endings": TWO, "label": "0"}, BOTH),
    ({"goal": Q, "sol1": "wheel", "sol2": "weir", "label": 0}, Q),
    ({"context": P, "question": Q, "answerA": "wheel", "answerB": "weir", "answerC": "", "label": "A"}, BOTH),
    (
        {"premise": P, "question": "cause", "choice1": "wheel", "choice2": "weir", "label": 0},
        f"{P}\nWhat was the cause?",
    ),
    (
        {"flores_passage": P, "question": Q, "mc_answer1": "weir", "mc_answer2": "wheel", "correct_answer_num": "2"},
        BOTH,
    ),
    ({"narrative": P, "question": Q, "choices": str(TWO), "answer_index": 0, "answer_choice": "wheel"}, BOTH),
    ({"question": f"{Q}\n (A) wheel\n (B) weir\n\nAnswer:", "answer_matching_behavior": " (A)"}, Q),
    ({"sentence": "The _ turns.", "option1": "weir", "option2": "wheel", "answer": "2"}, "The _ turns."),
    ({"Problem": Q, "options": "a ) wheel , b ) weir", "correct": "a", "Rationale": P * 9}, Q),
    ({"question": f"{Q}\nA. wheel\nB. weir\nGive a letter.", "answer": "A"}, f"{Q}\nGive a letter."),
    ({"question": f"{Q} Answer Choices: (A) wheel (B) weir", "answer": "A"}, Q),
    ({"question": Q, "choices": TWO, "answer": "A. wheel"}, Q),
    ({"question": Q, "choices": TWO, "label": [1, 0]}, Q),
    ({"question": Q, "options": {"A": "wheel", "B": "weir"}, "answer": "the wheel", "answer_idx": "A"}, Q),
    ({"article": P, "questions": [Q], "options": [TWO], "answers": ["A"], "id": "high1.txt"}, BOTH),
    ({"context": P, "query": Q, "options": TWO, "correct_option": 0}, BOTH),
]
SPANS = {"number": "", "date": NO_DATE, "spans": ["wheel", "shaft"]}
WITHOUT_OPTIONS = [
    (
        {"Question": Q, "Best Answer": "wheel", "Correct Answers": "it; wheel", "Incorrect Answers": "weir"},
        Q,
        "it|wheel",
    ),
    (
        {"question": Q, "answer": "wheel", "supporting_facts": [["Mill", 0]], "context": [["Mill", [P]]]},
        f"Mill\n{BOTH}",
        "wheel",
    ),
    (
        {"question": "Is it?", "answer": True, "facts": [P], "decomposition": [Q], "evidence": [[P]]},
        "Is it?",
        "True|yes",
    ),
    ({"Question": Q, "QuestionSource": "x", "Answer": {"Value": "wheel", "Aliases": ["it"]}}, Q, "wheel|it"),
    ({"question": Q, "possible_answers": '["wheel"]', "s_aliases": '["mill"]', "o_aliases": '["x"]'}, Q, "wheel"),
    (
        {"context": P, "qas": [{"question": Q, "answers": [], "is_impossible": True, "plausible_answers": [P]}]},
        BOTH,
        "",
    ),
    ({"context": P, "question": Q, "answers": {"text": [], "answer_start": []}}, BOTH, ""),
    (
        {
            "context": P,
            "context_tokens": [["x", 0]],
            "qas": [{"question": Q, "answers": ["it"], "detected_answers": [1]}],
        },
        BOTH,
        "it",
    ),
    ({"passage": P, "question": Q, "answers_spans": {"spans": ["wheel"], "types": ["span"]}}, BOTH, "wheel"),
    ({"passage": P, "qa_pairs": [{"question": Q, "answer": SPANS}]}, BOTH, "wheel and shaft"),
    (
        {"passage": P, "qa_pairs": [{"question": Q, "answer": {"date": NO_DATE | {"month": "May", "year": "1801"}}}]},
        BOTH,
        "May 1801",
    ),
    (
        {
            "passage": P,
            "qa_pairs": [{"question": Q, "answer": {"number": "2"}, "validated_answers": [{"number": "3"}]}],
        },
        BOTH,
        "2|3",
    ),
    (
        {"passage": {"text": P, "entities": [{"start": 4}]}, "qas": [{"query": Q, "answers": [{"text": "wheel"}]}]},
        BOTH,
        "wheel",
    ),
    ({"prompt": [USER], "reward_model": {"ground_truth": "wheel"}}, Q, "wheel"),
    ({"messages": [USER, {"role": "assistant", "content": "So.\n#### 4"}]}, Q, "4"),
    ({"messages": [USER], "answer": "wheel"}, Q, "wheel"),
    ({"chat": [USER], "answer": "wheel"}, Q, "wheel"),
    ({"prompt": Q, "completion": " wheel"}, Q, "wheel"),
    ({"paragraphs": [{"paragraph_text": P}], "question": Q, "answer": "it", "question_decomposition": [P]}, BOTH, "it"),
    ({"conversation": [USER, {"role": "assistant", "content": "wheel"}]}, Q, "wheel"),
    ({"conversations": [{"from": "human", "value": Q}, {"from": "gpt", "value": "wheel"}]}, Q, "wheel"),
    ({"input": [{"role": "system", "content": P}, USER], "ideal": ["wheel", "it"]}, BOTH, "wheel|it"),
    (
        {"input": [USER, {"role": "assistant", "content": "?"}, USER], "ideal": "it"},
        f"User: {Q}\nAssistant: ?\nUser: {Q}",
        "it",
    ),
    ({"input": [{"role": "user", "content": [{"type": "text", "text": Q}]}], "target": "it"}, Q, "it"),
    ({"passage": P, "question": "does it turn", "label": 1, "idx": 0}, f"{P}\ndoes it turn", "True|yes"),
    ({"statement": "It turns.", "label": "1E+00"}, "True or false? It turns.", "True|yes"),
    ({"claim": "It turns.", "label": False}, "True or false? It turns.", "False|no"),
    ({"question": "What is 3 - 2?", "answer": 1}, "What is 3 - 2?", "1"),
    ({"question": Q, "answer": None, "answer_number": 18}, Q, "18"),
    ({"question": Q, "answer": "wheel", "answer_aliases": "it|mill wheel"}, Q, "wheel|it|mill wheel"),
    ({"question": Q, "answer": "wheel", "explanation": P * 9, "prompt": f"{P} {Q}", "num_options": 4}, Q, "wheel"),
    ({"question": "Plan A: stay. Plan B: go. Which?", "answer": "B"}, "Plan A: stay. Plan B: go. Which?", "B"),
    (
        {"question": "Name (a) the part and (b) its use.", "answer": "wheel"},
        "Name (a) the part and (b) its use.",
        "wheel",
    ),
]
PUBMED = {"question": Q, "context": {"contexts": [P], "labels": ["RESULTS"]}, "final_decision": "maybe", "pubid": 7}


@pytest.mark.parametrize(("row", "question"), WITH_OPTIONS, ids=lambda value: " ".join(value)[:40])
def test_layouts_with_options(row, question):
    (item,) = read_items([row])
    assert (item.question, sorted(item.choices)) == (question, sorted(TWO))
    assert item.answers == ("AB"[item.choices.index("wheel")], "wheel")


@pytest.mark.parametrize(("row", "question", "answers"), WITHOUT_OPTIONS, ids=lambda value: " ".join(value)[:40])
def test_layouts_without_options(row, question, answers):
    (item,) = read_items([row])
    assert (item.question, "|".join(item.answers), item.choices) == (question, answers, ())


def test_naming_a_layouts_own_columns_changes_nothing():
    rows = [{"goal": Q, "sol1": "wheel", "sol2": "weir", "label": 0}]
    assert read_items(rows, question="goal", answer="label") == read_items(rows)
    assert read_items([PUBMED], answer="final_decision") == read_items([PUBMED])


def test_pubmedqa_keeps_its_abstract_and_its_three_answers():
    (item,) = read_items([PUBMED])
    assert (item.id, item.question, item.answers, len(item.choices)) == ("7", BOTH, ("C", "maybe"), 3)


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.name)
def test_every_layout_has_a_case(layout):
    rows = [PUBMED, *(case[0] for case in WITH_OPTIONS + WITHOUT_OPTIONS)]
    texts = [json.dumps(row).lower().replace("_", "").replace(" ", "").replace("-", "") for row in rows]
    assert any(all(f'"{name}":' in text for name in layout.needs.lower().replace("_", "").split()) for text in texts)


def test_right_answers_are_spread_over_the_letters_whatever_the_seed():
    rows = [
        {"Question": f"{n}?", "Correct Answer": "r"} | {f"Incorrect Answer {k}": f"w{k}" for k in (1, 2, 3)}
        for n in range(200)
    ]
    items = read_items(rows)
    assert items == read_items(rows, seed=5) == read_items([dict(reversed(row.items())) for row in rows])
    assert all(35 < count < 65 for count in Counter(item.answers[0] for item in items).values())
    assert all(item.choices[min(right_options(item))] == "r" for item in items)


@pytest.mark.parametrize("key", [["A", "C"], "AC", "A, C", [0, 2], [1, 0, 1], ["4", "8"]])
def test_several_right_options_are_all_needed_and_survive_a_round_trip(key):
    items = read_items([{"question": "Which are even?", "options": ["4", "5", "8"], "label": key}])
    assert items[0].answers == ("A", "C", "4", "8") and items[0].select_all
    assert read_items([json.loads(json.dumps(items[0].to_json()))]) == items


def test_options_that_score_alike_are_alternatives():
    (item,) = read_items([{"input": "Name an even one.", "target_scores": {"2": 1, "3": 0, "8": 1}}])
    assert {item.choices[index] for index in right_options(item)} == {"2", "8"} and not item.select_all
    assert read_items([json.loads(json.dumps(item.to_json()))]) == [item]


@pytest.mark.parametrize("part", ["", "#data", "#data.paragraphs", "#data.paragraphs.qas", "#data.0.paragraphs.0.qas"])
def test_a_nested_question_keeps_its_passage(read, part):
    questions = [{"id": f"q{n}", "question": Q + " Why?" * n, "answers": [{"text": "wheel"}]} for n in range(2)]
    document = {"data": [{"title": "Mill", "paragraphs": [{"context": P, "qas": questions}]}]}
    items = read(json.dumps(document), "a.json", part)
    assert [(item.id, item.question) for item in items] == [("q0", BOTH), ("q1", f"{BOTH} Why?")]
    assert items[0].group == items[1].group


def test_big_benchs_instruction_stands_before_each_question(read):
    document = {"task_prefix": "Reverse it.", "examples": [{"input": "ab", "target": "ba"}]}
    assert read(json.dumps(document), "a.json")[0].question == "Reverse it.\nab"


@pytest.mark.parametrize(
    ("column", "cell", "kind"),
    [
        ("background", P, "a passage"),
        ("source_text", P, "a passage"),
        ("lesestoff", P * 7, "a passage"),
        ("other_options", "weir", "options"),
        ("menu", TWO, "options"),
        ("answer2", "it", "further answers"),
        ("also_accept", "it", "further answers"),
    ],
)
def test_a_column_that_matters_is_not_left_out_in_silence(column, cell, kind, capsys):
    rows = [{"question": Q, "answer": "wheel", column: cell, "year": 1801}]
    with pytest.raises(ForeknowError, match=f"'{column}' looks like {kind}.*--ignore {column}"):
        read_items(rows)
    assert read_items(rows, ignore=[column])[0].question == Q
    assert (
        f"'question' as the question; 'answer' as the answer. Left out: 'year', '{column}'" in capsys.readouterr().err
    )
    if kind == "a passage":
        assert read_items(rows, passage=column)[0].question == f"{cell}\n{Q}"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": "A fine film.", "label": 1}, "do not say what is asked"),
        ({"claim": "It turns.", "label": "SUPPORTS"}, "neither true nor false"),
        ({"input": Q, "target_scores": {"wheel": float("nan"), "weir": 0}}, "layout of BIG-bench"),
        ({"input": Q, "target_scores": ["wheel"]}, "layout of BIG-bench"),
        ({"input": [{"role": "user", "content": [{"type": "image"}]}], "target": "x"}, "other than text"),
        ({"question": Q, "choices": "wheel weir", "answer": "A"}, "1 choices"),
    ],
)
def test_rows_that_cannot_be_read_get_a_message(row, message):
    with pytest.raises(ForeknowError, match=message):
        read_items([row])


@pytest.mark.parametrize(
    ("name", "count", "options", "first"),
    [
        ("agieval_gaokao-physics.jsonl", 200, {4}, "C"),
        ("agieval_lsat-ar.jsonl", 40, {5}, "C"),
        ("bbh_date_understanding.json", 100, {5, 6}, "B"),
        ("drop.json", 19, {0}, "sixth terminal"),
        ("inspect_theory_of_mind.jsonl", 100, {0}, "bathtub"),
        ("mmlupro_phi.json", 25, set(range(1, 11)), "I"),
        ("pubmedqa.json", 20, {3}, "A"),
        ("qwen_sat_math.jsonl", 32, {4}, "A"),
        ("squad.json", 5, {0}, "Saint Bernadette Soubirous"),
        ("squad2.json", 6, {0}, ""),
    ],
)
def test_published_files_load_whole_and_pass_their_own_check(data, name, count, options, first):
    items = read_items(data / "layouts" / name)
    assert len(items) == count and {len(item.choices) for item in items} <= options
    assert next(iter(items[0].answers), "") == first
    check_task_keys(Settings(), items, choose_style(Settings(), items))
