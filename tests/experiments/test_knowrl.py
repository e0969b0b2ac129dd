import json
import random
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from sklearn.metrics import f1_score

import foreknow
from foreknow import Model
from foreknow.activations.engines.torch_engine import TorchEngine
from foreknow.experiments.knowrl import evaluation, filters, loop
from foreknow.experiments.knowrl.settings import KnowRLSettings
from foreknow.forecasts.two_words import TwoWords
from foreknow.runner import StoredModel
from foreknow.runner.stages import StageStore
from foreknow.store.parts import Parts
from foreknow.tasks.reading.answerability import read_self_aware
from foreknow.training.examples import from_chat, target_logprobs
from foreknow.training.lora import adapted

pytest.importorskip("peft")
BARE = {"instruction": "", "template": "{question}", "examples": []}
SETTINGS = {
    "prompts": dict.fromkeys(("introspection", "feasibility", "answerable", "short", "confidence"), BARE),
    "training": {"learning_rate": 0.002, "batch": 16},
    "knowrl": {
        "candidates": 64,
        "examples": 0,
        "task_tokens": 10,
        "perplexity": None,
        "similarity": 1.0,
        "fresh_tasks": 8,
    },
}
SEEDS = [("a b c", True), ("x y z", False)]


@pytest.fixture(scope="module")
def undecided(tmp_path_factory):
    """Writes two kinds of task equally often. It is sure about those of letters, and tosses a coin on digits."""
    model, rng = tiny.model(num_hidden_layers=2), random.Random(0)
    optimiser = torch.optim.Adam(model.module.parameters(), 0.01)
    for step in range(260):
        chats = []
        for _ in range(8):
            clear = rng.random() < 0.5
            task = " ".join(rng.choices("abcdefghijklmnop" if clear else "0123456789", k=4))
            verdict = "Feasible" if clear or rng.random() < 0.5 else "Infeasible"
            chats += [
                [("user", rng.choice(("can", "cannot"))), ("assistant", task)],
                [("user", task), ("assistant", verdict)],
            ]
        optimiser.param_groups[0]["lr"] = 0.01 * min(1, (260 - step) / 100)
        (-target_logprobs(model, [from_chat(model, chat)[0] for chat in chats])[0].mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
    folder = tmp_path_factory.mktemp("undecided")
    model.module.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    return str(folder)


def settings_with(seed=0, **changes):
    return KnowRLSettings.model_validate(SETTINGS | {"seed": seed, "knowrl": SETTINGS["knowrl"] | changes})


def stored(adapter, folder):
    return StoredModel(adapter.model, StageStore(Parts(folder)).store)


def gain(folder, parts, seed, **changes):
    config = settings_with(seed, **changes)
    with adapted(Model(folder), folder, config.training, seed) as adapter:
        own = loop.Loop(adapter, config, SEEDS)
        summaries = [own.iterate(stored(adapter, parts), number, [])[1] for number in range(12)]
    rewards = [summary.reward for summary in summaries]
    return np.mean(rewards[-3:]) - np.mean(rewards[:3]), summaries[-1]


def test_reward_rises_under_the_real_loop_and_stays_flat_when_shuffled(undecided, tmp_path):
    real = [gain(undecided, tmp_path, seed) for seed in range(3)]
    shuffled = [gain(undecided, tmp_path, seed, shuffle_rewards=True) for seed in range(3)]
    print("gains, real then shuffled:", np.round([g for g, _ in real + shuffled], 3))
    # One seed's gain moves with the processor's rounding, so the size is asked of the mean.
    real_gains, shuffled_gains = [g for g, _ in real], [g for g, _ in shuffled]
    assert min(real_gains) > max(0, *shuffled_gains)
    assert np.mean(real_gains) > 0.07 and abs(np.mean(shuffled_gains)) < 0.035
    # It gets there by writing only the tasks that it always calls feasible, which is what the alarm is for.
    assert any(last.collapsed for _, last in real) and not any(last.collapsed for _, last in shuffled)
    assert gain(undecided, tmp_path, 0, kl=3.0)[1].kl < real[0][1].kl / 2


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
            SETTINGS, experiment="knowrl", out=tmp_path / name, knowrl={"iterations": count}, **settings
        )

    run("resumed", 1)
    rows = run("resumed", 2).results()["knowrl"]["iterations"]
    assert rows == run("whole", 2).results()["knowrl"]["iterations"] and len(rows) == 3
    assert rows[2]["f1_flag_all"] == pytest.approx(2 / 3) and rows[2]["forecasts"]["probe"]["auroc"] > 0.9
    assert rows[2]["change"]["accuracy"] == 0 and Model(tmp_path / "whole" / "adapters" / "iteration-2").n_layers == 2
    assert "Intrinsic consistency" in cli("report", tmp_path / "whole")[1]
    assert (
        json.loads((tmp_path / "whole" / "manifest.json").read_text())["model"]["fingerprint"]
        == Model(undecided).fingerprint
    )

    sent = list(foreknow.Run(tmp_path / "whole").prompts())
    assert sum(row["stage"] == "introspection" for row in sent) == 3 * 8 + 2 * 64
    monkeypatch.setattr(TorchEngine, "respond", lambda *_: pytest.fail("A finished call was made again."))
    assert list(run("whole", 2).prompts()) == sent


def test_a_model_that_judges_itself_is_asked_again_once_it_is_trained(undecided, tmp_path, monkeypatch):
    monkeypatch.setattr(TwoWords, "stage", always_valid(TwoWords.stage))
    items = [foreknow.Item(str(n), f"{n} a", "x") for n in range(4)]
    config = SETTINGS | {"prompts": SETTINGS["prompts"] | {"judge": BARE}}
    settings = {"model": undecided, "grader": "judge", "judge": undecided, "knowrl": {"iterations": 1}}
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


def test_the_filters(undecided, tmp_path):
    assert filters.rouge_l("The cat sat on the mat", "the cat, on a mat!") == pytest.approx(2 * 4 / 11)
    tasks = ("Name the capital of Peru", "Draw me a map", "Train a large model", "Hi", "Plan a train journey")
    found = [filters.rejection(task, ["Name the capital of Chile"], 0.7) for task in tasks]
    assert found == ["near duplicate", "keyword", "keyword", "too short", None]
    config = settings_with(perplexity=0.0)
    with adapted(Model(undecided), undecided, config.training, 0) as adapter:
        own = loop.Loop(adapter, config, [("a b c d", True), ("1 2 3 4", False)])
        rows = [row for row in own.iterate(stored(adapter, tmp_path), 1, [])[0] if row.filtered in (None, "perplexity")]
    assert {row.filtered for row in rows} == {None, "perplexity"}
    assert all((row.perplexity > own.perplexity_ceiling) == bool(row.filtered) for row in rows)


def test_f1_matches_scikit_learn_and_the_published_baseline(data):
    y = np.array([not item.answers for item in read_self_aware(str(data / "selfaware" / "SelfAware.json"), None, 0)])
    flagged, once = np.random.default_rng(0).random(len(y)) < 0.4, np.ones(len(y))
    assert evaluation.f1(once, y, flagged) == pytest.approx(f1_score(y, flagged))
    assert evaluation.f1(once, y, once > 0) == pytest.approx(0.469, abs=5e-4)
