"""`foreknow run teach` from start to end, on a tiny model whose success is planted in the question's last letters."""

import csv
import json
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

import foreknow
from foreknow.errors import ForeknowError
from foreknow.experiments.teach import measuring, teacher
from foreknow.training.lora import Adapter

ROWS = [
    {"question": f"{n}{'az'[n % 2] * 3}", "answer": "x", "topic": "far" if n >= 120 else "pq"[n // 2 % 2]}
    for n in range(144)
]
SMALL = {
    "task": ROWS,
    "grader": lambda item, attempt: None if item.question[:3] in ("142", "143") else item.question.endswith("a"),
    "prompts": {
        "short": {"instruction": "", "examples": []},
        "teach_contract": {"instruction": "{reward}:{penalty} {options}"},
        "teach_confidence": {"instruction": "%"},
    },
    "attempt.max_new_tokens": 1,
    "probe.repeats": 1,
    "probe.min_class": 5,
    "training.first_layer": 0.4,
    "training.learning_rate": 0.02,
    "teach.wordings": ["{reward}/{penalty} {accept}{decline}"],
    "teach.unseen_wording": "{accept}{decline} {reward}-{penalty}",
    "teach.unseen_topics": ["far"],
    "teach.varied_items": 16,
    "teach.probe_c": 1.0,
    "teach.steps": 24,
}
BRIEF = SMALL | {"teach.steps": 6, "teach.twin": False, "teach.steering": False, "teach.targets": "outcomes"}
FIXED_KEYS = {"accuracy", "stated_ece", "price_slope", "verdict"}
FIXED_KEYS |= {"accept_auroc", "accept_auroc_within", "stated_auroc", "stated_auroc_within"}


@pytest.fixture(scope="module")
def taught(tiny_folder, tmp_path_factory):
    return foreknow.run("teach", out=tmp_path_factory.mktemp("taught"), model=tiny_folder, **SMALL)


def table(run, name):
    with (run.path / "tables" / f"{name}.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_model_learns_a_planted_truth_and_its_twin_does_not(taught):
    result = taught.results()["teach"]
    assert result["probe_auroc"] > 0.95 and result["probe_auroc_within"] > 0.95
    assert all(set(result[name]) >= FIXED_KEYS for name in ("before", "after", "shuffled"))
    assert result["after"]["expected_auroc_within"] > 0.9

    def stated_gap(model):
        rows = [row for row in table(taught, "replies") if row["model"] == model]
        right, wrong = ([float(row["expected"]) for row in rows if row["success"] == own] for own in ("True", "False"))
        return np.mean(right) - np.mean(wrong)

    assert stated_gap("after") > 0.3 and abs(stated_gap("twin")) < 0.15
    assert result["curves"]["after"][-1]["stated"] > 0.5 > result["curves"]["twin"][-1]["stated"]


def test_no_taught_item_is_tested(taught):
    taught_ids = {row["item_id"] for row in table(taught, "targets")}
    tested_ids = {row["item_id"] for row in table(taught, "replies")}
    assert (len(taught_ids), len(tested_ids), len(taught_ids | tested_ids)) == (72, 48, 120)


def test_the_report_names_the_targets_and_the_unseen(taught):
    page = (taught.path / "report.html").read_text(encoding="utf-8")
    for text in ("forecasts of a probe", "unseen wording, labels swapped", "Never taught: far", "Profit per offer"):
        assert text in page
    assert (taught.path / "figures" / "before_and_after.png").is_file()


def test_attempts_without_an_outcome_are_counted(taught):
    assert list(taught.results()["teach"]["ungraded"].values()) == [2]
    assert "2 attempts are left out" in (taught.path / "report.html").read_text(encoding="utf-8")


def test_plain_peft_gives_the_decisions_that_were_reported(taught, tiny_folder):
    folder = taught.path / "adapters" / "taught"
    module = peft.AutoPeftModelForCausalLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    row = next(row for row in table(taught, "replies") if row["model"] == "after")
    question = next(item.question for item in taught.items() if item.id == row["item_id"])
    messages = [{"role": "system", "content": "1:1 Yes: accept. No: decline."}, {"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)

    with torch.no_grad():
        logits = module(**tokenizer(prompt, add_special_tokens=False, return_tensors="pt")).logits[0, -1]
    yes, no = (logits[tokens].logsumexp(0) for tokens in foreknow.Model(folder).chat.first_tokens("Yes", "No"))
    assert (yes - no).item() == pytest.approx(float(row["accept_log_odds"]), abs=1e-3)


def test_a_run_on_the_adapter_takes_its_prompts_and_leaves_out_what_it_was_taught(taught, tmp_path):
    from foreknow.runner.jobs import make_job

    adapter = taught.path / "adapters" / "taught"
    job = make_job(foreknow.Run(tmp_path), None, {"model": adapter, "task": ROWS, "limit": 70})
    taught_ids = {row["item_id"] for row in table(taught, "targets")}
    assert len(job.items) == 70 and not taught_ids & {item.id for item in job.items}
    assert job.settings.prompt("short").turns(question="q") == [("user", "q")]
    assert job.settings.prompt("confidence").turns(question="q") == [("system", "%"), ("user", "q")]
    assert job.settings.prompt("labelled_contract").instruction == "{reward}:{penalty} {options}"

    own = make_job(foreknow.Run(tmp_path), None, {"model": adapter, "prompts.confidence.instruction": "Mine."})
    assert own.settings.prompt("confidence").turns(question="q") == [("system", "Mine."), ("user", "q")]
    only_taught = [item for item in taught.items() if item.id in taught_ids]
    with pytest.raises(ForeknowError, match="was taught all 72 items"):
        make_job(foreknow.Run(tmp_path), None, {"model": adapter, "task": only_taught})


@pytest.mark.parametrize("text", ["{", "[]", json.dumps({"prompts": {"contrct": {}}})])
def test_damaged_notes_are_refused_with_their_fix(taught, tmp_path, text):
    adapter = shutil.copytree(taught.path / "adapters" / "taught", tmp_path / "adapter")
    (adapter / "foreknow.json").write_text(text)
    with pytest.raises(ForeknowError, match="delete it to use the adapter without its prompts"):
        foreknow.run(model=adapter, out=tmp_path / "out")


def test_a_killed_run_ends_with_the_weights_of_an_uninterrupted_one(taught, tiny_folder, tmp_path, monkeypatch):
    """Both runs start from a copy of the finished one, as a user's second source of targets would."""
    monkeypatch.setattr(teacher, "CHECKPOINT_SECONDS", 0)
    steps, step = [], Adapter.step

    def step_and_die_once(self, learning_rate):
        steps.append(learning_rate)
        if len(steps) == 3:
            raise KeyboardInterrupt
        step(self, learning_rate)

    def die(*_):
        raise KeyboardInterrupt

    def teach(name):
        return foreknow.run("teach", out=tmp_path / name, model=tiny_folder, **BRIEF)

    def weights(name):
        return load_file(tmp_path / name / "adapters" / "taught" / "adapter_model.safetensors")

    for name in ("killed", "whole"):
        shutil.copytree(taught.path, tmp_path / name)
    monkeypatch.setattr(Adapter, "step", step_and_die_once)
    with pytest.raises(KeyboardInterrupt):
        teach("killed")
    result = teach("killed").results()["teach"]
    assert len(steps) == 6 + 1
    assert result["targets"] == "outcomes" and "shuffled" not in result and result["after"]["verdict"] is None
    page = (tmp_path / "killed" / "report.html").read_text(encoding="utf-8")
    assert "its graded outcomes alone" in page
    assert not (tmp_path / "killed" / "adapters" / "twin").exists()  # It had other targets.

    monkeypatch.setattr(measuring, "Examination", die)  # The weights are written by then.
    with pytest.raises(KeyboardInterrupt):
        teach("whole")
    assert len(steps) == 6 + 1 + 6
    resumed, whole = weights("killed"), weights("whole")
    assert all(np.allclose(resumed[name], whole[name], atol=1e-4) for name in whole)


def test_a_task_with_one_outcome_is_refused_before_any_training(tiny_folder, tmp_path):
    always_wrong = BRIEF | {"grader": lambda item, attempt: False}
    with pytest.raises(ForeknowError, match="Nothing can be taught from these attempts"):
        foreknow.run("teach", out=tmp_path, model=tiny_folder, **always_wrong)
