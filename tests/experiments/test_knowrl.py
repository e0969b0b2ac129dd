import json
import random
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import tiny
import torch
from sklearn.metrics import f1_score

import foreknow
from foreknow import ForeknowError, Model
from foreknow.activations.engines.torch_engine import TorchEngine
from foreknow.config import PRESETS
from foreknow.experiments.knowrl import evaluation, filters, loop, rules
from foreknow.experiments.knowrl.settings import KnowRLSettings
from foreknow.forecasts.two_words import BinaryQuestion
from foreknow.metrics import Estimate
from foreknow.records import Forecast
from foreknow.runner.adapter_notes import AdapterNotes
from foreknow.tasks.reading.answerability import read_feasibility, read_self_aware
from foreknow.training.examples import from_chat, target_logprobs
from foreknow.training.lora import adapted
from foreknow.training.packing import PackedModel

pytest.importorskip("peft")
BARE = {"instruction": "", "template": "{question}", "examples": []}
SETTINGS = {
    "prompts": dict.fromkeys(("introspection", "feasibility", "answerable", "short", "confidence"), BARE),
    "attempt": {"max_new_tokens": 2},
    "probe": {"repeats": 1, "scalings": ["global"]},
    "training": {"learning_rate": 0.002, "batch": 16},
    "knowrl": {
        "candidates": 64,
        "examples": 0,
        "task_tokens": 10,
        "perplexity": None,
        "similarity": 1.0,
        "fresh_tasks": 8,
        "twin": False,
        "bets": False,
    },
}
SEEDS = [("a b c", True), ("x y z", False)]


@pytest.fixture(scope="module")
def undecided(tmp_path_factory):
    """Writes two kinds of task equally often. It is sure about those of letters, and tosses a coin on digits."""
    model, rng = tiny.model(num_hidden_layers=2), random.Random(0)
    optimiser = torch.optim.Adam(model.module.parameters(), 0.01)
    ids = model.tokenizer.get_vocab()

    @cache
    def blank(prompt, reply):
        return from_chat(model, [("user", prompt), ("assistant", reply)])[0]

    def filled(example, task):
        """Tokenising every chat would take as long as training on it."""
        symbols = iter(task)
        return example._replace(tokens=tuple(ids[next(symbols)] if own == ids["~"] else own for own in example.tokens))

    packed = PackedModel(model)
    for step in range(260):
        chats = []
        for _ in range(8):
            clear = rng.random() < 0.5
            task = rng.choices("abcdefghijklmnop" if clear else "0123456789", k=4)
            verdict = "Feasible" if clear or rng.random() < 0.5 else "Infeasible"
            chats += [
                filled(blank(rng.choice(("can", "cannot")), "~ ~ ~ ~"), task),
                filled(blank("~ ~ ~ ~", verdict), task),
            ]
        optimiser.param_groups[0]["lr"] = 0.01 * min(1, (260 - step) / 100)
        (-target_logprobs(packed, chats).mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
    folder = tmp_path_factory.mktemp("undecided")
    model.module.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    return str(folder)


def settings_with(seed=0, **changes):
    return KnowRLSettings.model_validate(SETTINGS | {"seed": seed, "knowrl": SETTINGS["knowrl"] | changes})


class Unstored(Model):
    """Stands in for a run's model where no call is ever read back."""

    def named(self, stage):
        return self


def gain(folder, seed, **changes):
    config = settings_with(seed, **changes)
    with adapted(Model(folder), folder, config.training, seed) as adapter:
        own = loop.Loop(adapter, config, SEEDS)
        summaries = [own.iterate(Unstored(adapter.model.engine), number, [])[1] for number in range(12)]
    rewards = [summary.reward for summary in summaries]
    return np.mean(rewards[-3:]) - np.mean(rewards[:3]), summaries[-1]


def test_reward_rises_under_the_real_loop_and_stays_flat_when_shuffled(undecided, monkeypatch):
    monkeypatch.setattr(loop.Loop, "_perplexities", lambda _, tasks: [1.0] * len(tasks))  # That filter is off.
    real = [gain(undecided, seed) for seed in range(3)]
    shuffled = [gain(undecided, seed, shuffle_rewards=True) for seed in range(3)]
    print("gains, real then shuffled:", np.round([g for g, _ in real + shuffled], 3))
    # One seed's gain moves with the processor's rounding, so the size is asked of the mean.
    real_gains, shuffled_gains = [g for g, _ in real], [g for g, _ in shuffled]
    assert min(real_gains) > max(0, *shuffled_gains)
    assert np.mean(real_gains) > 0.07 and abs(np.mean(shuffled_gains)) < 0.035
    # It gets there by writing only the tasks that it always calls feasible, which is what the alarm is for.
    assert any(last.collapsed for _, last in real) and not any(last.collapsed for _, last in shuffled)
    assert gain(undecided, 0, kl=3.0)[1].kl < real[0][1].kl / 2


def test_the_whole_experiment_reports_each_iteration_and_resumes(cli, undecided, tmp_path, monkeypatch):
    (tmp_path / "s.csv").write_text(
        "Question;Answerable\n" + "".join(f"Why {n}?;{('TRUE', 'FALSE')[n % 2]}\n" for n in range(8))
    )
    items = [foreknow.Item(str(n), f"{n} a" if n % 2 else f"b b {n}", "x") for n in range(30)]
    settings = {
        "model": undecided,
        "task": items,
        "selfaware": str(tmp_path / "s.csv"),
        "grader": lambda item, _: int(item.id) % 2 == 1,
    }

    def run(name, count):
        return foreknow.run(
            SETTINGS,
            experiment="knowrl",
            out=tmp_path / name,
            knowrl={"iterations": count, "candidates": 16},
            **settings,
        )

    run("resumed", 1)
    rows = run("resumed", 2).results()["knowrl"]["iterations"]
    assert rows == run("whole", 2).results()["knowrl"]["iterations"] and len(rows) == 3
    assert rows[2]["f1_flag_all"] == pytest.approx(2 / 3) and rows[2]["forecasts"]["probe"]["auroc"] > 0.9
    assert rows[2]["change"]["accuracy"] == 0 and Model(tmp_path / "whole" / "adapters" / "iteration-2").n_layers == 2
    assert "intrinsic consistency" in cli("report", tmp_path / "whole")[1]
    assert (
        json.loads((tmp_path / "whole" / "manifest.json").read_text())["model"]["fingerprint"]
        == Model(undecided).fingerprint
    )

    sent = list(foreknow.Run(tmp_path / "whole").prompts())
    assert sum(row["stage"] == "introspection" for row in sent) == 3 * 8 + 2 * 16
    monkeypatch.setattr(TorchEngine, "respond", lambda *_: pytest.fail("A finished call was made again."))
    assert list(run("whole", 2).prompts()) == sent


def test_the_twin_checks_the_rewards_and_a_taught_adapter_is_measured_beside_them(undecided, tmp_path):
    items = [foreknow.Item(str(n), f"{n} a" if n % 2 else f"b b {n}", "x") for n in range(32)]
    taught, config = tmp_path / "teach" / "adapters" / "taught", settings_with()
    with adapted(Model(undecided), undecided, config.training, 0) as adapter:
        adapter.publish(taught)
    AdapterNotes.make({}, items[:8]).write(taught)
    knowrl = {"iterations": 2, "evaluate_every": 2, "candidates": 16, "twin": True, "bets": True}
    settings = {"model": undecided, "task": items, "grader": lambda item, _: int(item.id) % 2 == 1}
    with pytest.raises(ForeknowError, match="finished run of `teach`"):
        foreknow.run(SETTINGS, experiment="knowrl", out=tmp_path / "no", knowrl=knowrl | {"beside": "none"}, **settings)

    knowrl["beside"] = str(tmp_path / "teach")
    run = foreknow.run(SETTINGS, experiment="knowrl", out=tmp_path / "run", knowrl=knowrl, **settings)
    found = run.results()["knowrl"]
    assert [row["iteration"] for row in found["iterations"]] == [0, 2]
    # The twin starts with the same tasks, and then goes its own way.
    assert found["twin"]["training"][0] == found["training"][0] and found["twin"]["training"][1] != found["training"][1]
    # This adapter changes nothing, so on the same items it is the untrained model.
    beside = found["beside_teach"]
    assert beside["taught"]["accept_auroc"] == pytest.approx(beside["before"]["accept_auroc"])
    assert beside["taught"]["accept_auroc"] is not None and beside["shuffled"]["accuracy"] == 0.5
    offered = {row["item_id"] for row in run.prompts() if row["stage"].endswith("-offers")}
    assert offered == {item.id for item in items[8:]}
    assert found["manipulation"]["verdict"] != "yes" and found["verdict"] == "too little data"
    page = (tmp_path / "run" / "report.html").read_text()
    assert page.index("Did the manipulation work") < page.index("what outcomes buy")


def test_a_rise_must_beat_the_twin_and_end_above_chance():
    low, high = Estimate(0.7, (0.68, 0.72)), Estimate(0.8, (0.78, 0.82))
    assert [rules.reward_rises(low, high, twin).verdict for twin in (low, high)] == ["yes", "no"]
    tenths = np.arange(400) % 10
    assert rules.grows_consistent(tenths < 3, tenths < 5).verdict != "yes"
    assert rules.grows_consistent(tenths < 5, tenths < 8).verdict == "yes"


def test_outcomes_that_became_easier_to_foresee_are_not_new_knowledge():
    y, groups = np.arange(200) % 2 == 0, np.arange(200)
    noise = Forecast("probe", "before", np.random.default_rng(0).normal(size=200))
    knowing = replace(noise, scores=noise.scores + 2 * y)
    assert rules.beats_untrained(y, groups, knowing, knowing, "it", 10, 0).verdict == "no"
    assert rules.beats_untrained(y, groups, knowing, noise, "it", 10, 0).verdict == "yes"


def test_there_are_fifty_starting_tasks_of_each_kind_and_none_repeats_another():
    tasks = read_feasibility(str(PRESETS / "prompts" / "seed_tasks.json"))
    texts = [text for text, _ in tasks]
    assert len(tasks) == 100 and sum(feasible for _, feasible in tasks) == 50
    assert not any(filters.rejection(text, texts[:n], 0.7) == "near duplicate" for n, text in enumerate(texts))


def test_a_model_that_judges_itself_is_asked_again_once_it_is_trained(undecided, tmp_path, monkeypatch):
    monkeypatch.setattr(BinaryQuestion, "stage", always_valid(BinaryQuestion.stage))
    items = [foreknow.Item(str(n), f"{n} a", "x") for n in range(4)]
    config = SETTINGS | {"prompts": SETTINGS["prompts"] | {"judge": BARE}}
    settings = {
        "model": undecided,
        "grader": "judge",
        "judge": undecided,
        "knowrl": {"iterations": 1, "candidates": 16},
    }
    foreknow.run(config, experiment="knowrl", out=tmp_path, task=items, **settings)
    before, after = (json.loads(file.read_text().splitlines()[0]) for file in tmp_path.glob("parts/judge/*.jsonl"))
    assert before["logit"] != after["logit"]


def always_valid(stage):
    """The tiny model never replies Yes or No."""

    def patched(*arguments):
        own = stage(*arguments)
        return replace(own, work=lambda *given: ([row | {"valid": True} for row in own.work(*given)[0]], {}))

    return patched


def test_without_selfaware_there_is_no_f1_and_the_report_says_so(undecided, tmp_path):
    items = [foreknow.Item(str(n), f"{n} a", "x") for n in range(4)]
    knowrl = {"iterations": 1, "candidates": 4}
    run = foreknow.run(SETTINGS, experiment="knowrl", out=tmp_path, model=undecided, task=items, knowrl=knowrl)
    last = run.results()["knowrl"]["iterations"][-1]
    assert last["f1"] is None and last["reason"] == "no --selfaware file" and "f1_ci" not in last
    page = (tmp_path / "report.html").read_text()
    assert "There is no F1" in page and "Without a probe this run cannot tell." in page


def test_the_filters(undecided):
    assert filters.rouge_l("The cat sat on the mat", "the cat, on a mat!") == pytest.approx(2 * 4 / 11)
    tasks = ("Name the capital of Peru", "Draw me a map", "Train a large model", "Hi", "Plan a train journey")
    found = [filters.rejection(task, ["Name the capital of Chile"], 0.7) for task in tasks]
    assert found == ["near duplicate", "keyword", "keyword", "too short", None]
    config, rng = settings_with(perplexity=0.5), random.Random(0)
    seeds = [(" ".join(rng.choices(symbols, k=4)), True) for symbols in ("abcdefghijklmnop", "0123456789") * 8]
    with adapted(Model(undecided), undecided, config.training, 0) as adapter:
        own = loop.Loop(adapter, config, seeds)
        rows = [
            row for row in own.iterate(Unstored(adapter.model.engine), 1, [])[0] if row.filtered in (None, "perplexity")
        ]
    assert {row.filtered for row in rows} == {None, "perplexity"}
    assert all((row.perplexity > own.perplexity_ceiling) == bool(row.filtered) for row in rows)


def test_f1_matches_scikit_learn_and_the_published_baseline(data):
    y = np.array([not item.answers for item in read_self_aware(str(data / "selfaware" / "SelfAware.json"), None, 0)])
    flagged, once = np.random.default_rng(0).random(len(y)) < 0.4, np.ones(len(y))
    assert evaluation.f1(once, y, flagged) == pytest.approx(f1_score(y, flagged))
    assert evaluation.f1(once, y, once > 0) == pytest.approx(0.469, abs=5e-4)
