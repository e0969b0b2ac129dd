import numpy as np
import pytest
import tiny
from main_job import SMALL

import foreknow
from foreknow import Forecast, ForeknowError, Item
from foreknow.activations import capture
from foreknow.api import reports
from foreknow.report.terminal import summary
from foreknow.runner.choosing import choose


def test_the_planted_truth_is_found_and_everything_is_written(finished):
    results = finished.results()
    assert (results["n_items"], results["accuracy"]) == (60, 0.5)
    assert results["forecasts"]["probe"]["auroc"] > 0.95 and results["forecasts"]["text"]["auroc"] > 0.95
    assert [results["forecasts"][name]["timing"] for name in ("probe", "verbal", "logprob")] == [
        "before",
        "before",
        "after",
    ]
    assert results["forecasts"]["verbal"]["n_missing"] > 50 and results["forecasts"]["verbal"]["reason"]
    figures = {
        f"{n}.{s}"
        for n in ("auroc_by_layer", "roc", "reliability", "dose_response", "steering_map")
        for s in ("png", "pdf")
    }
    assert {file.name for file in (finished.path / "figures").iterdir()} == figures
    assert "No: it does not take the decision." in summary(reports.sections_of(finished))
    assert "This shows one place, and has no verdict." in (finished.path / "report.html").read_text(encoding="utf-8")


def test_random_outcomes_rarely_give_a_finding(copied, monkeypatch):
    monkeypatch.setattr(reports, "write_report", lambda *_: None)
    aurocs, findings = [], 0
    for seed in range(8):
        outcomes = np.random.default_rng(seed).random(61) < 0.5
        results = foreknow.probe(copied, grader=lambda item, _, y=outcomes: y[int(item.id)]).results()
        aurocs.append(results["forecasts"]["probe"]["auroc"])
        findings += "Not detectably" not in summary(reports.sections_of(copied))
    assert findings <= 1 and np.mean(aurocs) == pytest.approx(0.5, abs=0.08)
    assert "steering" not in results and not (copied.path / "direction.json").exists()


def test_stored_activations_belong_to_their_items(finished, job_config, tiny_folder):
    _, settings = choose(job_config, {})
    model, prompt = foreknow.Model(tiny_folder), settings.prompt("short")
    texts = [model.chat.render(prompt.turns(question=item.question)) for item in finished.items()]
    np.testing.assert_allclose(np.asarray(finished.residuals()), capture(model, texts), atol=1e-3)


@pytest.mark.parametrize(("verdict", "words"), [(True, "All answers were right"), (False, "too few successes")])
def test_one_sided_outcomes_get_a_reason_and_no_auroc(job_config, copied, verdict, words):
    results = foreknow.run(job_config, out=copied.path, grader=lambda *_: verdict).results()
    assert all(forecast["auroc"] is None and forecast["reason"] for forecast in results["forecasts"].values())
    assert words in (copied.path / "report.html").read_text(encoding="utf-8")


def test_missing_labels_are_left_out_without_shifting_rows(copied):
    def grader(item, _):
        return None if int(item.id) % 3 == 0 else item.question[-1] == "a"

    def oracle(run):
        return Forecast("mine", "before", [item.question[-1] == "a" for item in run.items()])

    results = foreknow.probe(copied, grader=grader, forecasts=[oracle]).results()
    assert results["n_items"] == 40 and results["ungraded"] == {"the grader gave no verdict": 20}
    assert results["forecasts"]["probe"]["auroc"] > 0.95 and results["forecasts"]["mine"]["auroc"] == 1


def test_a_prompt_past_the_context_fails_before_any_work(tmp_path):
    items = [Item("fine", "Why?", "x"), Item("long", "word " * 100, "x")]
    with pytest.raises(ForeknowError, match=r"item long.*holds 200.*Shorten"):
        foreknow.run(
            SMALL, out=tmp_path, model=tiny.module("gpt2", n_positions=200), tokenizer=tiny.tokenizer(False), task=items
        )
    assert not (tmp_path / "parts").exists()


def test_items_whose_own_answer_fails_are_counted_in_the_report(tmp_path, tiny_folder):
    keys = ["no option"] * 2 + ["A", "B"] * 19
    items = [Item(str(n), f"Riddle {n}?", key, choices=("up", "down")) for n, key in enumerate(keys)]
    prompts = {name: {"instruction": "", "examples": []} for name in ("choice", "confidence", "contract")}
    settings = {"prompts": prompts, "attempt": {"max_new_tokens": 1}, "probe": {"min_class": 40}}
    run = foreknow.probe(foreknow.collect(settings, out=tmp_path, model=tiny_folder, task=items))
    reason = "the grader fails the item's own answer"
    assert (run.results()["n_attempts"], run.results()["ungraded"]) == (38, {reason: 2})
    assert f"2 attempts are left out, as {reason}." in " ".join(summary(reports.sections_of(run)).split())
