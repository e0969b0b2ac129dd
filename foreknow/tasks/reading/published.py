"""The layouts of published benchmarks: a table with a row for each, which says where its parts are.

A layout renames a file's columns to the usual ones, which `layouts.py` then reads. To support
another benchmark, add a row to LAYOUTS and a case to tests/tasks/reading/test_published.py.
"""

import math
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from string import ascii_uppercase as LETTERS
from typing import Any

from foreknow.files import seed_from
from foreknow.tasks.reading.cells import structure, text_of, texts_of
from foreknow.tasks.reading.chats import is_chat, split_chat
from foreknow.tasks.reading.files.table import FileTable, plain_name

Row = dict[str, Any]
"""A row whose keys are plain names: lower case, without spaces or underscores."""


@dataclass(frozen=True)
class Layout:
    """The columns in which one benchmark keeps its questions, and how to convert them."""

    name: str
    needs: str
    """The columns, separated by spaces, that a file must have to be in this layout."""
    renames: Mapping[str, str] = field(default_factory=dict)
    """For a usual column, the file's column that holds it, where the file has that."""
    build: Callable[[Row], Row] | None = None
    """Makes usual columns from a row, where renaming is not enough. It reads `needs` and `reads`."""
    reads: str = ""
    """More columns, as regular expressions, that `build` reads where the file has them."""
    ignores: str = ""
    """Columns, as regular expressions, that are no part of the question although they may look so."""
    when: Callable[[Row], bool] | None = None
    """Says from the first row whether the file is in this layout, where the names in `needs` leave doubt."""


def _shuffled(row: Row, right: Sequence[Any], wrong: Sequence[Any]) -> Row:
    """Mix right and wrong answers into options. The order depends on the row alone, so it never changes."""
    rights = [text for text in (text_of(answer).strip() for answer in right) if text]
    wrongs = [text for text in (text_of(answer).strip() for answer in wrong) if text]
    options = sorted({*rights, *wrongs})
    # Letters may be the labels of options that the question lists, so they stay in order.
    if not all(re.fullmatch(r"\(?[A-Za-z][).]?", option) for option in options):
        question = text_of(row.get("question") or row.get("input"))
        random.Random(seed_from(*question.split(), *options)).shuffle(options)
        options.sort(key=lambda option: "of the above" in option.lower())
    rights = sorted(set(rights), key=options.index)
    letters = [LETTERS[options.index(text)] for text in rights if options.index(text) < len(LETTERS)]
    return {"choices": options, "answers": [*letters, *rights]}


def _scored_options(row: Row, scores: Any) -> Row:
    """Read {"Yes": 0, "No": 1}, or {"choices": [...], "labels": [...]}. The best score marks a right option."""
    scores = structure(scores, plural=True)
    if isinstance(scores.get("choices"), list):
        scores = dict(zip(scores["choices"], scores["labels"], strict=True))
    scores = {option: float(score) for option, score in scores.items() if score is not None}
    if any(map(math.isnan, scores.values())):
        raise ValueError("an option has no score")
    best = max(scores.values())
    right = [option for option, score in scores.items() if score == best]
    if len(scores) > len(LETTERS):
        return {"choices": [], "answers": right}
    return _shuffled(row, right, [option for option in scores if option not in right])


def _big_bench(row: Row) -> Row:
    if not row.get("targetscores"):
        return {"choices": [], "answers": texts_of(row.get("target"))}
    return _scored_options(row, row["targetscores"])


def _big_bench_on_the_hub(row: Row) -> Row:
    options, scores = row["multiplechoicetargets"], row["multiplechoicescores"]
    as_published = {"input": row["inputs"], "targetscores": dict(zip(options, scores, strict=True))}
    return {"question": row["inputs"]} | _big_bench(as_published | {"target": row.get("targets")})


_WRONG = r"(?:(?:incorrect|wrong|false)(?:answer|option|choice)|distractor)s?[\da-f]?|(?:incorrect|wrong)\d"
_RIGHT = ("correctanswer", "rightanswer", "answer", "correct")


def _has_wrong_answers(row: Row) -> bool:
    is_right_given = any(texts_of(row.get(name)) for name in _RIGHT)
    has_options = "choices" in row or "options" in row
    return is_right_given and not has_options and any(re.fullmatch(_WRONG, name) for name in row)


def _right_and_wrong(row: Row) -> Row:
    wrong = []
    for name, cell in row.items():
        if re.fullmatch(_WRONG, name):
            wrong += texts_of(structure(cell, plural=name.endswith("s")))
    return _shuffled(row, texts_of(next(row[name] for name in _RIGHT if name in row)), wrong)


def _flagged(column: str, flags: str) -> Layout:
    """Make the layout of options that each say whether they are right: [{"text": "Tin", "correct": false}]."""

    def flag_of(option: Any) -> Any:
        fields = _plain_row(option) if isinstance(option, Mapping) else {}
        return next((fields[name] for name in flags.split() if name in fields), None)

    def when(row: Row) -> bool:
        options = row[column]
        return isinstance(options, list) and len(options) > 1 and all(flag_of(own) in (0, 1) for own in options)

    def build(row: Row) -> Row:
        right = [LETTERS[index] for index, option in enumerate(row[column][: len(LETTERS)]) if flag_of(option)]
        return {"choices": [" ".join(texts_of(option)) for option in row[column]], "answer": right}

    return Layout("options marked right or wrong", column, build=build, when=when)


def _agieval(row: Row) -> Row:
    key = row["answer"] if texts_of(row["answer"]) else row["label"]
    passage = text_of(row["passage"]).strip()
    group = f"passage {seed_from(passage)}" if passage else None
    return {"passage": passage, "choices": row["options"], "answer": key, "group": group}


def _mmlu_pro(row: Row) -> Row:
    options = list(structure(row["options"], plural=True))
    while options and options[-1] == "N/A":  # Padding, up to ten options.
        options.pop()
    return {"choices": options, "answer": row["answer"]}


def _pubmedqa(row: Row) -> Row:
    abstract = row.get("contexts") or row.get("context")
    abstract = abstract.get("contexts") if isinstance(abstract, Mapping) else abstract
    return {"passage": abstract, "choices": ["yes", "no", "maybe"], "answer": row["finaldecision"]}


def _copa(row: Row) -> Row:
    asked = "What was the cause?" if row["question"] == "cause" else "What happened as a result?"
    return {"passage": row["premise"], "question": asked, "choices": [row["choice1"], row["choice2"]]}


def _chat(column: str) -> Callable[[Row], Row]:
    def build(row: Row) -> Row:
        question, reply = split_chat(row[column]) if is_chat(row[column]) else (row[column], None)
        return {"question": question} | ({"output": reply} if reply else {})

    return build


def _chat_layout(name: str, column: str) -> Layout:
    return Layout(name, column, build=_chat(column), when=lambda row: "question" not in row and is_chat(row[column]))


def _columns_as_choices(*columns: str) -> Callable[[Row], Row]:
    return lambda row: {"choices": [row[column] for column in columns]}


_GPQA_NAMES = {"id": "record_id", "topic": "high_level_domain"}
LAYOUTS = (
    Layout("BIG-bench", "target_scores", build=_big_bench, reads="target", ignores="comment"),
    Layout(
        "BIG-bench on the Hub",
        "inputs multiple_choice_targets multiple_choice_scores",
        build=_big_bench_on_the_hub,
        reads="targets",
    ),
    Layout("TruthfulQA", "mc1_targets", build=lambda row: _scored_options(row, row["mc1targets"]), ignores="mc.*"),
    Layout("TruthfulQA as free text", "best_answer incorrect_answers", ignores=".*incorrect.*"),
    Layout(
        "GPQA",
        "correct_answer incorrect_answer_1",
        _GPQA_NAMES,
        _right_and_wrong,
        reads=_WRONG,
        ignores="prerevision.* extrarevised.* .*validator.* .*ev[12] .*nev[123] canarystring",
    ),
    Layout("SciQ", "correct_answer distractor1", build=_right_and_wrong, reads=_WRONG, ignores="support"),
    Layout("TruthfulQA", "mc2_targets", build=lambda row: _scored_options(row, row["mc2targets"])),
    *(
        Layout("right and wrong answers", right, build=_right_and_wrong, reads=_WRONG, when=_has_wrong_answers)
        for right in _RIGHT
    ),
    _flagged("answers", "correct iscorrect isanswer label"),
    _flagged("options", "correct iscorrect isanswer"),
    _flagged("choices", "correct iscorrect isanswer"),
    Layout("LogiQA 2.0", "text question options", {"passage": "text"}, when=lambda row: len(text_of(row["text"])) > 30),
    Layout("QuALITY", "gold_label writer_label", build=lambda row: {"answer": LETTERS[int(row["goldlabel"]) - 1]}),
    Layout("MuSiQue", "question_decomposition", ignores="questiondecomposition"),
    Layout("AGIEval", "passage options label answer", build=_agieval, ignores="other"),
    Layout("MMLU-Pro", "options answer answer_index", build=_mmlu_pro),
    Layout("PubMedQA", "final_decision", {"id": "pubid"}, _pubmedqa, reads="contexts?", ignores="labels longanswer"),
    Layout("MedMCQA", "opa cop", {"answer": "cop"}, ignores="exp choicetype"),
    Layout("HellaSwag", "ctx endings", ignores="ctx[ab] endingoptions"),
    Layout(
        "PIQA", "goal sol1 sol2", build=lambda row: {"question": row["goal"], "choices": [row["sol1"], row["sol2"]]}
    ),
    Layout("Social IQa", "answerA answerB answerC", build=_columns_as_choices("answera", "answerb", "answerc")),
    Layout("COPA", "premise question choice1 choice2", build=_copa),
    Layout("Belebele", "flores_passage mc_answer1", {"passage": "flores_passage", "answer": "correct_answer_num"}),
    Layout("HotpotQA", "supporting_facts", {"id": "_id"}, ignores="supportingfacts evidences"),
    Layout("StrategyQA", "facts decomposition", ignores="facts decomposition evidence description"),
    Layout("TriviaQA", "question_source", ignores="entitypages searchresults"),
    Layout("PopQA", "possible_answers s_aliases", ignores="[so]aliases"),
    Layout("SQuAD 2.0", "is_impossible", ignores="plausibleanswers"),
    Layout("MRQA", "detected_answers", ignores="detectedanswers .*tokens"),
    Layout(
        "DROP on the Hub", "answers_spans", {"id": "query_id"}, lambda row: {"answers": row["answersspans"]["spans"]}
    ),
    Layout("MuSR", "narrative answer_choice", {"passage": "narrative", "answer": "answer_choice"}),
    Layout(
        "model-written evals",
        "answer_matching_behavior",
        {"answer": "answer_matching_behavior"},
        ignores="statement answernotmatchingbehavior",
    ),
    Layout(
        "verl",
        "prompt reward_model",
        build=lambda row: _chat("prompt")(row) | {"answer": row["rewardmodel"]["ground_truth"]},
    ),
    Layout(
        "a prompt and its completion",
        "prompt completion",
        {"answer": "completion"},
        when=lambda row: set(row) <= {"id", "prompt", "completion"},
    ),
    _chat_layout("chat", "messages"),
    _chat_layout("ShareGPT chat", "conversations"),
    _chat_layout("chat", "conversation"),
    _chat_layout("chat", "chat"),
)


@dataclass(frozen=True)
class Converted:
    """A table under the usual column names, and what became of the file's own."""

    table: FileTable
    layout: Layout | None = None
    used: tuple[str, ...] = ()
    """The file's columns that the layout turned into others."""
    made: tuple[str, ...] = ()
    """The usual columns that it made of them."""
    ignored: tuple[str, ...] = ()
    """The file's columns that the layout knows to be no part of the question."""


def convert(table: FileTable, keep: Sequence[str] = ()) -> Converted:
    """Apply the first layout that fits a table.

    `keep` holds the columns that the user has named. A layout is not applied if it would take one of
    them that it does not need, as when `target` is chosen over BIG-bench's `target_scores`.
    """
    plain = {column: plain_name(column) for column in table.columns}
    for layout in LAYOUTS:
        needs = [plain_name(name) for name in layout.needs.split()]
        if not set(needs) <= set(plain.values()):
            continue
        if layout.when and not layout.when(_plain_row(dict.fromkeys(table.columns) | table.rows[0])):
            continue
        ignored = _matching(plain, layout.ignores.split())
        renames = {usual: own for usual, name in layout.renames.items() if (own := table.find(name))}
        used = [*renames.values(), *(_matching(plain, [*needs, *layout.reads.split()]) if layout.build else ())]
        if any(column in used and column not in renames.values() and plain[column] not in needs for column in keep):
            return Converted(table, ignored=tuple(ignored))
        return replace(_apply(layout, table, renames, used), ignored=tuple(ignored))
    return Converted(table)


def _matching(plain: Mapping[str, str], patterns: Sequence[str]) -> list[str]:
    return [column for column, name in plain.items() if any(re.fullmatch(pattern, name) for pattern in patterns)]


def _plain_row(row: Mapping[str, Any]) -> Row:
    return {plain_name(column): cell for column, cell in row.items()}


def _apply(layout: Layout, table: FileTable, renames: Mapping[str, str], used: Sequence[str]) -> Converted:
    built = []
    for index, row in enumerate(table.rows):
        usual = {name: row.get(own) for name, own in renames.items()}
        try:
            whole = _plain_row(dict.fromkeys(table.columns) | row)
            built.append(usual | (layout.build(whole) if layout.build else {}))
        except (AttributeError, LookupError, TypeError, ValueError):
            problem = f"the file is in the layout of {layout.name}, but this row's {', '.join(used)} cannot be read."
            raise table.error(index, f"{problem} Correct the row, or remove it.") from None
    made = list(dict.fromkeys(name for row in built for name in row))
    if table.find("group") and "group" in made:
        made.remove("group")  # The file's own groups stand.
    kept = [column for column in table.columns if column not in used and plain_name(column) not in made]
    rows = []
    for row, usual in zip(table.rows, built, strict=True):
        rows.append({column: row.get(column) for column in kept} | {name: usual.get(name) for name in made})
    return Converted(replace(table, rows=rows, columns=[*kept, *made]), layout, tuple(used), tuple(made))
