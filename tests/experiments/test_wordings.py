import numpy as np
import pytest
from by_looks import ITEMS, looks_easy

import foreknow
from foreknow import Attempt, Item
from foreknow.activations import Reply
from foreknow.experiments.main import Main, wording_choice
from foreknow.experiments.main.answers import says
from foreknow.experiments.main.wording_choice import (
    StatedConfidence,
    choose_wordings,
    judge_anchoring,
    sample_of,
    wordings_to_try,
)
from foreknow.forecasts.confidence import confidence_stage
from foreknow.forecasts.settings import ForecastSettings
from foreknow.forecasts.wordings import WORDINGS, offered_wordings
from foreknow.runner import StoredModel

MANY = [Item(str(n), f"Question {n}?", "x", group=str(n // 2)) for n in range(200)]


def attempts_with(outcomes):
    return [
        Attempt(item_id=item.id, sample=0, text="", success=bool(y)) for item, y in zip(MANY, outcomes, strict=False)
    ]


def records_of(sample, scores):
    rows = []
    for wording, own in scores.items():
        for item in sample:
            value = float(own[int(item.id)])
            stated = None if np.isnan(value) else value
            rows.append({"item_id": item.id, "wording": wording, "stated": stated, "expected": np.nan_to_num(value)})
    return rows


def test_the_informative_wording_is_chosen_unless_it_is_seldom_readable():
    rng, sample = np.random.default_rng(0), sample_of(MANY, ForecastSettings())
    y = rng.random(200) < 0.5
    assert len({item.group for item in sample}) == len(sample) == 32
    scores = {"examples": rng.random(200), "words": y * 0.5 + 0.6 * rng.random(200)}
    scores["zero_shot"] = np.where(rng.random(200) < 0.5, y, np.nan)
    assert set(choose_wordings(MANY, attempts_with(y), records_of(sample, scores))) == {"words"}


def test_no_outcome_helps_to_choose_the_wording_of_its_own_group():
    rng, sample = np.random.default_rng(1), sample_of(MANY, ForecastSettings())
    y = rng.random(200) < 0.5
    records = records_of(sample, {name: rng.random(200) for name in WORDINGS})
    chosen, others_changed = choose_wordings(MANY, attempts_with(y), records), False
    for group in {item.group for item in sample}:
        own = np.array([item.group == group for item in MANY])
        again = np.array(choose_wordings(MANY, attempts_with(y ^ own), records))
        assert (again == chosen)[own].all()
        others_changed |= (again != chosen).any()
    assert others_changed


@pytest.mark.parametrize("n_graded", [0, 4])
def test_with_too_few_outcomes_the_first_readable_wording_is_chosen(n_graded):
    sample = sample_of(MANY, ForecastSettings())
    scores = {"examples": np.full(200, np.nan), "zero_shot": np.zeros(200), "words": np.arange(200) % 2}
    attempts = [Attempt(item.id, "", success=int(item.id) % 2 == 1) for item in sample[:n_graded]]
    assert set(choose_wordings(MANY, attempts, records_of(sample, scores))) == {"zero_shot"}


def test_few_items_are_asked_on_another_scale_than_the_rest():
    """Replies on several scales rank the items worse, which would handicap stated confidence."""
    rng, sample = np.random.default_rng(2), sample_of(MANY, ForecastSettings())
    shares = []
    for _ in range(10):
        records = records_of(sample, {name: rng.random(200) for name in ("examples", "words", "yes_no")})
        chosen = choose_wordings(MANY, attempts_with(rng.random(200) < 0.4), records)
        shares.append(1 - max(map(chosen.count, chosen)) / len(chosen))
    assert np.mean(shares) < 0.05


def test_anchoring_tells_copying_from_a_liking_for_some_values():
    values, rng = ([0.9, 0.1], [0.8, 0.2]), np.random.default_rng(0)
    assert judge_anchoring([rng.choice(own, 40) for own in values], values).effect.value == 1
    assert judge_anchoring([np.full(40, 0.9)] * 2, values).verdict == "no"


@pytest.mark.parametrize(("text", "value"), [("High", 0.9), (" low.", 0.1), ("**Medium**", 0.5), ("Highway", None)])
def test_a_word_is_read_as_the_chance_that_it_stands_for(text, value):
    assert WORDINGS["words"].scale.read(text) == value


@pytest.mark.parametrize(("wording", "explained"), [("words", True), ("examples", False)])
def test_the_report_says_when_its_percentages_stand_for_words(finished, wording, explained):
    result = Main().from_results(finished.results())
    verbal = result.forecasts["verbal"] | {"mean": 0.1, "overconfidence": 0.0}
    asked = StatedConfidence(wording=wording, copied=None)
    result = result.model_copy(update={"stated_confidence": asked, "forecasts": result.forecasts | {"verbal": verbal}})
    findings = result.findings.model_copy(update={"says": result.findings.knows})
    assert ("counts Low as 10%, Medium as 50% and High as 90%" in says(result, findings).detail) == explained


def test_a_small_run_chooses_only_when_asked_to():
    assert wordings_to_try(MANY, ForecastSettings()) == ["examples"]
    assert wordings_to_try(MANY * 2, ForecastSettings()) == list(WORDINGS)
    assert wordings_to_try(MANY, ForecastSettings(confidence={"sample": 16})) == list(WORDINGS)


def test_a_users_own_prompt_is_not_replaced():
    assert offered_wordings(ForecastSettings()) == list(WORDINGS)
    assert offered_wordings(ForecastSettings(prompts={"confidence": {"examples": []}})) == ["examples"]


@pytest.mark.parametrize(("written", "expected"), [("30%", 0.3), ("95%", 0.9), ("3%", 0.0), ("5%", 0.0)])
def test_a_first_digit_stands_for_its_ten_only_when_the_reply_has_two(tiny_folder, monkeypatch, written, expected):
    """The scripted model writes one reply nearly always, and otherwise 0%."""
    live = foreknow.Model(tiny_folder)

    def chance(option):
        start = live.decode(option).strip()
        return 1e-12 + 0.999 * written.startswith(start) + 0.001 * "0%".startswith(start)

    def respond(queries, _request):
        return [Reply(written, option_logprobs=np.log(list(map(chance, query.options)))) for query in queries]

    monkeypatch.setattr(live, "respond", respond)
    stage = confidence_stage(StoredModel(live, None), ForecastSettings(), MANY[:1])
    (record,), _ = stage.work(live, [0], [stage.query(0)])
    assert record["expected"] == pytest.approx(expected, abs=1e-3)


def choosing(out, model):
    """Return the config and keywords of a small run that chooses between two wordings."""
    brief = {"instruction": "", "examples": []}
    prompts = dict.fromkeys(["short", "contract", *(wording.prompt for wording in WORDINGS.values())], brief)
    config = {"prompts": prompts, "attempt": {"max_new_tokens": 1}, "probe": {"repeats": 1, "c_values": [1]}}
    config["confidence"] = {"wordings": ["yes_no", "words"], "sample": 8}
    return config, {"out": out, "model": model, "task": ITEMS[:24], "grader": looks_easy}


def test_a_run_asks_a_sample_in_every_wording_and_resumes_without_work(tmp_path, tiny_folder):
    config, given = choosing(tmp_path, tiny_folder)
    run = foreknow.probe(foreknow.collect(config, **given))
    asked = run.results()["stated_confidence"]
    assert (asked["wording"], asked["n_sample"]) == ("words", 8)
    assert [trial["wording"] for trial in asked["trials"]] == ["words", "yes_no"]
    assert all("Low, Medium or High" in row["prompt"] for row in run.prompts("confidence"))
    assert "How confidence was asked for" in (tmp_path / "report.html").read_text(encoding="utf-8")
    parts = {file: file.stat().st_mtime_ns for file in (tmp_path / "parts").rglob("*.jsonl")}
    foreknow.collect(config, **given)
    assert parts == {file: file.stat().st_mtime_ns for file in (tmp_path / "parts").rglob("*.jsonl")}
    assert not (tmp_path / "earlier").exists()


def test_merged_shards_say_that_the_choice_is_due_and_then_equal_one_process(tmp_path, tiny_folder, monkeypatch, cli):
    def liking_yes_no(replies, _training, uses):
        return np.full(len(uses), any(row["wording"] == "yes_no" for row in replies.values()))

    monkeypatch.setattr(wording_choice, "_merits", liking_yes_no)
    config, given = choosing(tmp_path / "merged", tiny_folder)
    config["probe"]["min_class"] = 20  # No probe is fitted, which spares time.
    for shard in (1, 2):
        foreknow.collect(config, shard=(shard, 2), **given)
    assert cli("merge", given["out"])[0] == 0
    merged = foreknow.probe(given["out"], grader=looks_easy)
    assert "another wording for 24 of the items" in (merged.path / "report.html").read_text(encoding="utf-8")

    foreknow.probe(foreknow.collect(config, **given))
    alone = foreknow.probe(foreknow.collect(config, **given | {"out": tmp_path / "alone"}))
    assert merged.results() == alone.results() and alone.results()["stated_confidence"]["n_to_ask_again"] == 0
