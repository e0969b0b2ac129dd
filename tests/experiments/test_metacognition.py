import re
import zlib

import numpy as np
import planted
import pytest
import tiny

import foreknow
from foreknow import Item, Model
from foreknow.experiments.metacognition import rules
from foreknow.experiments.metacognition.settings import MetacognitionSettings
from foreknow.metrics import Estimate, bootstrap, score_forecasts
from foreknow.metrics.paired import auroc_difference, mean_change
from foreknow.records import Forecast
from foreknow.tasks.two_choice import two_choice

BARE = {"instruction": "", "examples": []}
FAST = {"probe": {"scalings": ["global"], "repeats": 1}}


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    """Each draw of the bootstrap fits meta-d' again."""
    monkeypatch.setattr(bootstrap, "DRAWS", 300)


def draw(text):
    return np.random.default_rng(zlib.crc32(text.encode()))


class Observer(planted.Planted):
    """Sees the right option through noise. It rates by its evidence, unless it is asked about a stake."""

    def preferences(self, hidden, text, turn, reply):
        if "Riddle" not in turn:
            return {"</s>": 20}
        number = int(re.match(r"Riddle (\d+)", turn)[1])
        evidence = draw(str(number)).normal() + (0.75 if number % 2 else -0.75)
        if "You answered" not in turn:
            assert "Is it" not in turn
            return {"K": 20 + evidence, "Q": 20}
        sureness = draw(turn).random() * 2 if "stake" in turn else abs(evidence)
        return {"</s>": 20} if reply else {str(min(4, int(2 * sureness))): 20}


def test_the_conditions_tell_an_ideal_rating_from_a_blind_one(tmp_path):
    items = [Item(str(n), f"Riddle {n}.", "QK"[n % 2], topic="ab"[n // 150]) for n in range(300)]
    settings = {"scales": [4], "wordings": ["Sure", "Your stake"], "temperatures": [4]}
    run = foreknow.run(
        "metacognition",
        out=tmp_path,
        model=Model(Observer("x"), tiny.tokenizer()),
        task=items,
        limit=300,
        prompts={"short": BARE, "sureness": BARE},
        metacognition=settings,
        **FAST,
    )
    rows = {(row["factor"], row["forecast"]): row for row in run.results()["metacognition"]["conditions"]}
    for name in ("verbal", "logprob"):
        low, high = rows["reference", name]["m_ratio_ci"]
        assert 0.3 < low < 1 < high
    assert rows["wording", "verbal"]["m_ratio_ci"][0] < 0 < rows["wording", "verbal"]["m_ratio_ci"][1] < 1
    assert rows["reference", "probe"]["meta_i_ci"][0] < 0 and rows["temperature", "verbal"]["d_prime"] < 0.8
    found = run.results()["metacognition"]
    assert found["manipulation"]["verdict"] == found["verdict"] == found["depends_on_asking"]["verdict"] == "yes"
    assert found["short_of_ideal"]["verdict"] != "yes" and found["choice"] == "open"
    by_domain = {row["domain"]: row for row in found["domains"] if row["forecast"] == "logprob"}
    assert [row["n_items"] for row in by_domain.values()] == [150, 150]
    assert all(row["m_ratio_ci"][0] < 1 < row["m_ratio_ci"][1] for row in by_domain.values())
    page = (tmp_path / "report.html").read_text()
    assert page.index("Did the manipulation work") < page.index("depend on how it is asked") and "By domain" in page


def test_an_overridden_two_choice_prompt_is_still_used():
    assert MetacognitionSettings().choice == "open"
    assert MetacognitionSettings(prompts={"two_choice": BARE}).choice == "offered"


def test_conditions_differ_only_by_a_paired_test_that_allows_for_their_number():
    borderline, tight = Estimate(-0.1, (-0.19, -0.01)), Estimate(0.0, (-0.02, 0.02))
    assert rules.depends_on_asking({"one": borderline}).verdict == "yes"
    assert rules.depends_on_asking({"one": borderline} | dict.fromkeys("abc", tight)).verdict == "not detectably"
    assert rules.depends_on_asking(dict.fromkeys("abc", tight)).verdict == "no"
    assert rules.depends_on_asking({"one": Estimate(None)}).verdict == "too little data"


def test_the_paired_difference_agrees_with_delong_and_few_ties_prove_little():
    rng = np.random.default_rng(0)
    y = rng.random(400) < 0.3
    a, b = y + rng.normal(size=(2, 400))
    (delong,) = score_forecasts(y, [Forecast("a", None, a), Forecast("b", None, b)])["comparisons"]
    found = auroc_difference((y, a), (y, b), np.arange(400), 10)
    assert found.value == pytest.approx(delong["difference"])
    assert found.interval == pytest.approx(delong["difference_ci"], abs=1e-3)
    assert mean_change(np.zeros(10)).interval == (-0.3, 0.3)


def test_every_scale_and_the_base_model_run_on_a_transformer(tmp_path, tiny_folder):
    settings = {"base_model": tiny.save(tmp_path / "base", chat=False), "wordings": ["Sure"]}
    example = {"question": "Up?", "answer": "Yes", "reply": "0.45"}
    prompts = {"two_choice": BARE, "sureness": {"instruction": "To {top}", "examples": [example]}}
    run = foreknow.run(
        "metacognition", out=tmp_path / "run", model=tiny_folder, limit=24, metacognition=settings, prompts=prompts
    )
    levels = [row["level"] for row in run.results()["metacognition"]["conditions"] if row["forecast"] == "verbal"]
    assert levels == ["0 to 9", "0 to 4", "0 to 20", "0 to 100", "0.5", "1", "2", settings["base_model"]]


def test_the_main_job_gives_d_prime_on_two_choice_items(tmp_path):
    class Chooser(planted.Planted):
        def preferences(self, hidden, text, turn, reply):
            if "chance" in turn and reply in ("", "0"):  # A reply that cannot be read is asked for three times.
                return {"%" if reply else "0": 20}
            if "Riddle" not in turn or reply or "?" in turn:
                return {"</s>": 20}
            number = int(re.match(r"Riddle (\d+)", turn)[1])
            return {"B": 20 + draw(str(number)).normal() + (0.75 if number % 2 else -0.75), "A": 20}

    items = [Item(str(n), f"Riddle {n}.", "AB"[n % 2], ("up", "down")) for n in range(200)]
    prompts = dict.fromkeys(("choice", "confidence", "contract"), BARE)
    run = foreknow.run(
        "confidence", out=tmp_path, model=Model(Chooser("x"), tiny.tokenizer()), task=items, prompts=prompts, **FAST
    )
    found = run.results()["metacognition"]
    assert (
        found["logprob"]["m_ratio_ci"][0] < 1 < found["logprob"]["m_ratio_ci"][1]
        and found["probe"]["m_ratio_ci"][0] < 0.3
    )
    assert found["logprob"]["d_prime"] == pytest.approx(1.5, abs=0.4)


def test_made_items_are_balanced():
    items = foreknow.read_items("mixed")
    made, accepted = two_choice(items, 0), {item.id: item.answers for item in items}
    assert sum(item.answers == ("A",) for item in made) == 200
    assert all(
        [choice in accepted[i.id] for choice in i.choices] == [i.answers == (side,) for side in "AB"] for i in made
    )
