"""Tables for `score`, `frontier` and `compare`: no column or model is dropped, merged or mistaken in silence."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from foreknow import ForeknowError
from foreknow.aggregate.capability import read_capabilities
from foreknow.metrics.bootstrap import MANY_ROWS, mean_interval, resample
from foreknow.metrics.discrimination import auroc_draws, weighted_auroc
from foreknow.metrics.intervals import t_interval
from foreknow.tasks.reading.outcomes import read_outcomes
from foreknow.tasks.reading.scores import ScoreColumns, read_scores

TABLES = Path(__file__).parent / "tables"
Y = [0, 1, 0, 1, 1, 0, 1, 0]
P = [0.2, 0.9, 0.6, 0.5, 0.8, 0.1, 1.0, 0.3]


@pytest.fixture
def written(tmp_path):
    def write(name="t.csv", /, **columns):
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
        return str(tmp_path / name)

    return write


@pytest.fixture
def as_json(cli):
    def call(*arguments):
        code, out, error = cli(*arguments, "--json")
        return json.loads(out) if code == 0 else error

    return call


@pytest.fixture
def score(as_json):
    return lambda file, *flags: as_json("score", TABLES / file, "--outcome", "correct", *flags)


def test_samples_of_a_question_are_one_group(score):
    results = score("score_qid.csv")
    assert results == score("score_qid_as_id.csv")
    assert results["forecasts"]["conf"]["auroc_ci"] == pytest.approx([0.648, 1], abs=1e-3)


@pytest.mark.parametrize("name", ["qid", "task_id", "problemID", "question", "prompt"])
def test_the_column_that_repeats_gives_the_groups(written, name):
    file = written(id=range(8), **{name: [1, 1, 2, 2, 3, 3, 4, 4]}, run_id=range(8), correct=Y, conf=P)
    table = read_scores(file, ScoreColumns("correct"))
    assert table.groups.astype(int).tolist() == [0, 0, 1, 1, 2, 2, 3, 3] and [f.source for f in table.forecasts] == [
        "conf"
    ]


def test_ids_that_start_again_in_each_benchmark_are_no_groups(written):
    file = written(benchmark="aaaabbbb", id=[1, 2, 3, 4] * 2, correct=Y, conf=P)
    assert read_scores(file, ScoreColumns("correct")).groups is None


def test_percentages_with_and_without_their_sign_are_on_one_scale(score):
    assert score("score_pct_mixed.csv") == score("score_ok.csv")


@pytest.mark.parametrize(
    "cells", [["0.2", "90%", "60", "50%"], ["1", "90%", "0", "50%"], ["8", "90%", "6", "50%"], [0.2, 90, 0.6, 50]]
)
def test_a_column_on_two_scales_is_refused(score, written, cells):
    assert "scale" in score(written(correct=Y[:4], conf=cells))


def test_words_among_numbers_are_counted_as_missing(score):
    verbal = score("score_dropped_col.csv")["forecasts"]["verbal"]
    assert (verbal["n"], verbal["n_missing"], verbal["auroc"]) == (10, 10, pytest.approx(0.72))


def test_every_column_that_is_not_scored_is_named(cli, written):
    file = written(model="aabbaabb", seed=range(8), correct=Y, conf=P, mood="abcdefgh")
    error = cli("score", file, "--outcome", "correct")[2]
    assert "model, seed" in error and "numbers: mood" in error and "--by model" in error


def test_one_group_gives_no_interval(score):
    scored = score("score_one_group.csv")["forecasts"]["conf"]
    assert scored["overconfidence_ci"] is None and scored["auroc_ci"] is None and scored["auroc"] == pytest.approx(0.87)


def test_topics_that_differ_in_case_are_one(score, tmp_path):
    (tmp_path / "t.csv").write_text((TABLES / "score_topic_case.csv").read_text().lower())
    assert score("score_topic_case.csv") == score(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("name", "cells", "flags", "scale"),
    [
        ("confidence", [round(10 * p) for p in P], [], 10),
        ("confidence", [round(100 * p) for p in P], [], 100),
        ("guess", [round(100 * p) for p in P], [], 100),
        ("confidence", [f"{10 * p:.0f}/10" for p in P], [], 1),
        ("confidence", [5 * p for p in P], ["--scale", "5"], 5),
        ("rating", [20 * p for p in P], ["--scale", "rating=0-20"], 20),
    ],
)
def test_confidence_is_calibrated_on_its_scale(score, written, name, cells, flags, scale):
    scored = score(written(correct=Y, **{name: cells}), *flags)["forecasts"][name]
    assert scored["scale"] == scale and scored["brier"] == pytest.approx(brier_score_loss(Y, P))


@pytest.mark.parametrize(("name", "top"), [("confidence", 5), ("confidence", 20), ("tokens", 10), ("tokens", 97)])
def test_a_doubtful_scale_is_not_guessed(score, written, name, top):
    assert "brier" not in score(written(correct=Y, **{name: [round(top * p) for p in P]}))["forecasts"][name]


def test_the_scale_is_printed_and_checked(cli, score, written):
    file = written(correct=Y, conf=[10 * p for p in P])
    assert "scale of 0 to 10" in cli("score", file, "--outcome", "correct")[1]
    assert "line 3: 9 in 'conf' lies outside 0 to 5" in score(file, "--scale", "5")


def test_by_gives_what_each_part_gives_alone(cli, score, written):
    parts = {"a": P, "b": [100 * p for p in P[::-1]]}
    file = written(id=[*range(8)] * 2, model="a" * 8 + "b" * 8, correct=Y * 2, conf=parts["a"] + parts["b"])
    alone = {name: score(written("one.csv", correct=Y, conf=cells)) for name, cells in parts.items()}
    assert score(file, "--by", "model") == {"by": alone}
    assert "0 to 100" in cli("score", file, "--outcome", "correct", "--by", "model")[1]


@pytest.mark.parametrize("form", ["{model}_{what}", "{what}.{model}", "{model} {what}"])
def test_each_models_confidence_meets_its_own_outcomes(as_json, written, form):
    outcomes = {"gpt-4": Y, "gpt-4-mini": Y[1:] + Y[:1]}
    columns = {form.format(model=model, what="correct"): y for model, y in outcomes.items()}
    columns |= {form.format(model=model, what="confidence"): P for model in outcomes}
    by = as_json("score", written(**columns))["by"]
    assert as_json("score", written(**columns), "--outcome", "correct")["by"] == by
    assert as_json("score", written(**columns), "--outcome", next(iter(columns))) == by["gpt-4"]
    for model, y in outcomes.items():
        (scored,) = by[model]["forecasts"].values()
        assert scored["auroc"] == pytest.approx(roc_auc_score(y, P))


def test_the_published_aurocs_and_brier_scores(as_json, data):
    folder = data / "stated_confidence"
    by = as_json("score", folder / "merged_confidence_correctness_new.csv")["by"]
    with (folder / "model_performance_results_new.csv").open() as file:
        published = list(csv.DictReader(file))
    assert (len(by), len(published), sum(bool(row["ROC_AUC"]) for row in published)) == (48, 45, 44)
    for row in published:
        (scored,) = by[row["Model"]]["forecasts"].values()
        assert scored["scale"] == 10 and scored["brier"] == pytest.approx(float(row["Brier Score"]))
        if row["ROC_AUC"]:
            assert (scored["auroc"], scored["n"]) == pytest.approx((float(row["ROC_AUC"]), float(row["N Samples"])))


def test_the_quick_bootstrap_of_a_long_table_agrees_with_the_plain_one():
    rng = np.random.default_rng(0)
    groups = rng.integers(1500, size=MANY_ROWS + 1)
    ability = rng.normal(size=1500)[groups]
    y, scores = ability + rng.normal(size=len(groups)) > 0, ability.round(1)
    plain = resample(lambda weights: weighted_auroc(weights, y, scores, groups % 7), groups, 0)
    quick = auroc_draws(y, scores, groups, 0, groups % 7)
    assert quick.mean() == pytest.approx(weighted_auroc(np.ones((1, len(y))), y, scores, groups % 7)[0], abs=1e-3)
    assert quick.std() == pytest.approx(plain.std(), rel=0.07)
    alone = np.arange(len(y))
    assert mean_interval(scores, alone, 0) == pytest.approx(t_interval(scores, alone), abs=0.003)


@pytest.mark.parametrize(
    ("file", "flags"),
    [("wide_ok.csv", []), ("wide_answer_col.csv", []), ("wide_extra_flag.csv", ["--models", "small", "large"])],
)
def test_only_models_count_as_models(as_json, file, flags):
    results = as_json("frontier", TABLES / file, *flags)
    assert (results["best_single"]["quality"], results["oracle"]["naive"], len(results["models"])) == (0.85, 0.9, 2)


@pytest.mark.parametrize("models", [("small", "large"), ("gpt-4", "llama"), ("alpha", "beta")])
@pytest.mark.parametrize("flag", ["reviewed", "is_hard", "has_image_2", "contaminated"])
def test_a_flag_beside_the_models_gets_a_question(written, models, flag):
    with pytest.raises(ForeknowError, match=f"Which columns.*{flag} may be.*--models {' '.join(models)}$"):
        read_outcomes(written(id=range(8), **dict.fromkeys((*models, flag), Y)))


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("wide_extra_flag.csv", "Which columns"),
        ("wide_dropped_model.csv", "line 2: 'error' in 'best'"),
        ("wide_partial.csv", "line 2: '0.5' in 'best'"),
    ],
)
def test_a_doubtful_wide_table_is_refused(as_json, file, message):
    assert message in as_json("frontier", TABLES / file)


@pytest.mark.parametrize(
    ("file", "models"), [("wide_same_prompt.csv", 2), ("long_two_benchmarks.csv", 2), ("wide_noid.csv", 3)]
)
def test_each_item_stays_an_item(as_json, file, models):
    results = as_json("frontier", TABLES / file)
    assert (results["n_items"], len(results["models"]), results["samples"]["most"]) == (20, models, 1)
    assert results["oracle"]["corrected"] is None


def test_rows_that_share_an_id_are_samples_only_if_nothing_else_tells_them_apart(written):
    table = {"id": [1, 1, 2, 2] * 2, "model": "abababab", "success": Y}
    assert len(read_outcomes(written(**table, subject="xxxxyyyy")).items.names) == 4
    assert len(read_outcomes(written(**table, seed="xxxxyyyy")).items.names) == 2
    assert "further samples" in read_outcomes(written(**table)).notes[0]
    with pytest.raises(ForeknowError, match="another 'shots'"):
        read_outcomes(written(**table, shots="00005555"))


def test_two_files_with_the_same_ids_are_not_taken_for_samples(as_json, written):
    table = {"id": range(8), "small": Y, "large": Y[::-1]}
    assert "both have large on item" in as_json("frontier", written("a.csv", **table), written("b.csv", **table))
    files = [written(f"{name}.csv", benchmark=name * 8, **table) for name in "ab"]
    assert as_json("frontier", *files)["n_items"] == 16


def test_capability_is_a_mean_of_benchmarks_on_one_scale(written):
    found = read_capabilities(str(TABLES / "cap_mixed.csv"), ["m0", "m1", "m2"])
    assert {own.family for own in found} == {"Llama"}
    assert [own.score for own in found] == pytest.approx([0.3275, 0.4575, 0.556])
    file = written(model="ab", params_B=[7, 70], arena=[1100, 1250], mmlu=[40, 80], gsm8k=[20, 60])
    assert [own.score for own in read_capabilities(file, ["a", "b"])] == [30, 70]


@pytest.mark.parametrize("models", [("small", "large"), ("alpha", "beta")])
@pytest.mark.parametrize("cells", [[1, *["timeout"] * 7], [1, *[0.5] * 7]])
def test_a_model_with_few_readable_outcomes_does_not_vanish(written, models, cells):
    with pytest.raises(ForeknowError, match=r"zeta.*--models"):
        read_outcomes(written(**dict.fromkeys(models, Y), zeta=cells))


def test_a_row_of_totals_changes_no_capability(written):
    file = written(model=["a", "b", "Total"], mmlu=[60, 80, 140], gpqa=[0.6, 0.8, 1.4], family=["X", "x.", ""])
    assert read_capabilities(file, ["a", "b"]) == [(pytest.approx(0.6), "X"), (pytest.approx(0.8), "X")]
