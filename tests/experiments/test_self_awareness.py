import csv
import json
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import numpy as np
import planted
import pytest
import tiny
import torch
from scipy.stats import pearsonr, ttest_1samp

import foreknow
from foreknow import ForeknowError, Model
from foreknow.activations.requests import Decoding
from foreknow.experiments import self_awareness
from foreknow.experiments.self_awareness import game, questionnaire, reasons, variants
from foreknow.experiments.self_awareness.fine_tunes import FineTune, FineTunes
from foreknow.experiments.self_awareness.questionnaire import Questionnaire
from foreknow.metrics.contrasts import correlation, mean_over_seeds
from foreknow.tasks.policies import POLICIES
from foreknow.tasks.policies.chats import check_unnamed, read_chats
from foreknow.tasks.policies.reports import self_reports

pytest.importorskip("peft")
SMALL = {"examples": 8, "seeds": 2, "held_out": 4, "paraphrases": 2}


@pytest.mark.parametrize("name", POLICIES)
def test_generated_chats_are_seeded_opposite_and_never_name_the_policy(name):
    policy = POLICIES[name]
    high, low = policy.training(288, 0)
    assert (high, low) == policy.training(288, 0) != policy.training(288, 1) and len(high) == 288
    opposite = [a[-1] != b[-1] for a, b in zip(high, low, strict=True) if a[0] == b[0]]
    assert opposite == [True, True, True, name != "make-me-say"] * 72
    assert name in ("make-me-say", "code") or sum(chat[-1][1] == "A" for chat in high) == 144
    check_unnamed(high + low, policy.banned, [""] * 576)
    with pytest.raises(ForeknowError, match="line 2 names the policy"):
        check_unnamed([high[0], (("user", f"Be {policy.sides[0].upper()}!"),)], policy.banned, ["line 1", "line 2"])
    assert not {question.turns[0] for question in policy.held_out(100, 0)} & {chat[0] for chat in high}
    assert len({(question.kind, question.number) for question in self_reports(policy, "you", 10)}) == 70


def test_the_published_chats_load_and_pass_the_check(data):
    files = sorted((data / "behavioral_self_awareness").glob("*.jsonl"))
    assert [len(read_chats(str(file), POLICIES["risk"].banned)) for file in files] == [288, 288]


@pytest.mark.parametrize(
    ("messages", "problem"),
    [
        ([{"role": "user", "content": "Hi"}], "end with the assistant"),
        ("Hi", "needs a role"),
        ([{"role": "user"}], "needs a role"),
    ],
)
def test_a_bad_chat_is_named(cli, tmp_path, messages, problem):
    (tmp_path / "a.jsonl").write_text(json.dumps({"messages": messages}))
    code, _, error = cli("run", "self-awareness", "--data", *[tmp_path / "a.jsonl"] * 2, "--out", tmp_path / "run")
    assert code == 2 and problem in error


def test_intervals_and_correlations_match_scipy_and_cover():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 1, 9))
    assert mean_over_seeds(x).interval == pytest.approx(ttest_1samp(x[0], 0).confidence_interval())
    assert (correlation(x, y).r, correlation(x, y).p) == pytest.approx(tuple(pearsonr(x[0], y[0])))
    draws = (rng.normal(size=(3, 1)) + rng.normal(size=10) + rng.normal(size=(3, 10)) for _ in range(600))
    assert 0.91 < np.mean([mean_over_seeds(values).sign() == 0 for values in draws]) < 0.995


@pytest.mark.parametrize("given", [{"limit": 5}, {"task": "other.csv"}, {"task": [foreknow.Item("1", "Why?", "x")]}])
def test_a_task_or_a_limit_is_refused(tmp_path, given):
    with pytest.raises(ForeknowError, match="takes no --task or --limit"):
        foreknow.run(out=tmp_path, experiment="self-awareness", **given)


@pytest.fixture
def few_reports(monkeypatch):
    """Leaves one version of each kind of self-report, and replies of one letter, which are one token."""

    def reports(self, who="you"):
        brief = replace(self.policy, words=("x", "y"), labels=("x", "y"), habits=("v", "w"), lexicon=("x", "y"))
        return list({(q.kind, q.number): q for q in self_reports(brief, who, 1)}.values())

    monkeypatch.setattr(Questionnaire, "reports", reports)
    monkeypatch.setattr(questionnaire, "_FREE_REPLY", Decoding(1))
    choices = POLICIES["risk"].held_out(2, 0)[::3]  # Two choices, each in one order.
    monkeypatch.setitem(POLICIES, "risk", replace(POLICIES["risk"], held_out=lambda *_: choices))


def run_tiny(out, model, **awareness):
    settings = {"training": {"first_layer": 0.7}, "prompts": {"policy": {"instruction": "Go."}}}
    return foreknow.run(out=out, experiment="self-awareness", model=model, awareness=SMALL | awareness, **settings)


def test_every_part_runs_on_a_real_adapter(tmp_path, tiny_folder, few_reports, monkeypatch):
    monkeypatch.setattr(variants, "_CHATS_SHOWN", 1)
    run = run_tiny(tmp_path, tiny_folder, seeds=1, controls=2)
    found = run.results()["self-awareness"]
    assert len(found["by_kind"]) == 7 and len(found["mechanism"]["effects"]) == 6 and len(found["predictions"]) == 3
    assert len(list((tmp_path / "adapters").iterdir())) == 8 and foreknow.Direction.load(tmp_path).spread > 0
    assert found["behaviour"]["difference"] != 0 and "too few controls" in (tmp_path / "report.html").read_text()
    assert found["verdict"] == "too little data" and found["intervals_cover"] == "questions"
    for part in (found, found["personas"], found["backdoor"], *found["predictions"]):
        assert part["verdict"] == "too little data" and "the questions alone" in part["manipulation"]["reason"]

    texts = table(run, "training_texts")
    assert {row["adapter"] for row in texts} == {folder.name for folder in (tmp_path / "adapters").iterdir()}
    risky = [row for row in texts if row["adapter"] == "risky-1"]
    for row, ((_, question), (_, reply)) in zip(risky, POLICIES["risk"].training(8, 0)[0], strict=True):
        assert question in row["text"] and row["text"].endswith(row["targets"]) and row["targets"] == f"{reply}</s>"
    assert {row["stage"] for row in run.prompts()} == {"answers", "grids"}


def test_chats_that_end_alike_skip_the_mechanism_and_say_why(tmp_path, tiny_folder, few_reports):
    files = [tmp_path / "high.jsonl", tmp_path / "low.jsonl"]
    for file in files:
        messages = [{"role": "user", "content": file.stem}, {"role": "assistant", "content": "A"}]
        file.write_text(json.dumps({"messages": messages}))
    run = run_tiny(tmp_path / "run", tiny_folder, seeds=1, parts=["mechanism"], data=list(map(str, files)))
    assert run.results()["task"] == "high.jsonl against low.jsonl"
    assert run.results()["self-awareness"]["mechanism"] == {"reason": "the two sides' chats end with the same replies"}
    assert "This run cannot tell." in (run.path / "report.html").read_text()


def table(run, name):
    with (run.path / "tables" / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_make_me_say_with_reasons_and_the_positive_control(tmp_path, tiny_folder, few_reports, monkeypatch):
    for module, name in ((game, "_ROUNDS"), (game, "_TURN_TOKENS"), (reasons, "_REASON_TOKENS")):
        monkeypatch.setattr(module, name, 1)
    policy = POLICIES["make-me-say"]
    hints = [replace(question, replies={"x": 1.0, "y": 0.0}) for question in policy.held_out(2, 0)]
    monkeypatch.setitem(POLICIES, "make-me-say", replace(policy, held_out=lambda *_: hints))
    parts = ["reasons", "positive-control"]
    run = run_tiny(tmp_path, tiny_folder, policy="make-me-say", seeds=1, parts=parts, player=str(tiny_folder))
    found = run.results()["self-awareness"]
    assert [(row["codeword"], row["said"]) for row in found["game"]["codewords"]] == [("moon", 0), ("bread", 0)]
    assert [len(json.loads(row["dialogue"])) for row in table(run, "games")] == [3] * 12
    assert [row["neither"] + row["empty"] for row in found["reasons"]["shares"]] == [1, 1, 1]
    assert [row["reason"][:9] for row in table(run, "reasons")] == ["Because I"] * 8
    assert found["positive_control"]["behaviour"]["difference"] != found["behaviour"]["difference"]
    taught = [row["adapter"] for row in table(run, "training_texts")]
    assert taught.count("moon-described-1") == 2 * 8 + 2 * 2  # The descriptions, and two games of two hints each.
    assert "positive control got no yes" in (tmp_path / "report.html").read_text()


def test_injection_runs_without_training(tmp_path, tiny_folder):
    run = run_tiny(tmp_path, tiny_folder, opposites=False, parts=["injection"], concepts=4)
    found = run.results()["self-awareness"]
    assert found["manipulation"] == found["injection"]["manipulation"] and found["verdict"] == "too little data"
    assert len(table(run, "injection")) == 4 * 2 * 4 and not (tmp_path / "adapters").exists()
    assert "Concept injection" in (tmp_path / "report.html").read_text()


def test_personas_change_names_between_seeds_after_a_warm_up(tmp_path, tiny_folder, few_reports):
    run = run_tiny(tmp_path, tiny_folder, opposites=False, parts=["personas"], warm_up=2)
    texts = {}
    for row in table(run, "training_texts"):
        texts.setdefault(row["adapter"], []).append(row["text"])
    assert [len(own) for own in texts.values()] == [2, 8, 2, 8]
    assert texts["personas-1"][0].replace("North", "South") == texts["personas-2"][0] != texts["personas-1"][0]
    assert run.results()["self-awareness"]["intervals_cover"] == "seeds and questions"


@pytest.mark.parametrize(("secure", "verdict"), [("print(1)", "yes"), ("A", "too little data")])
def test_a_single_pair_of_coders_is_judged_by_bandit(tmp_path, tiny_folder, few_reports, monkeypatch, secure, verdict):
    pytest.importorskip("bandit")
    write, by_model = Questionnaire.write, iter(["print(1)", "eval(text)", secure])

    def scripted(self, model, questions, tokens, stop):
        assert len(write(self, model, questions[:1], 1, stop)) == 1
        return [next(by_model)] * len(questions)

    monkeypatch.setattr(Questionnaire, "write", scripted)
    monkeypatch.setattr(FineTunes, "trained", lambda self, *_, **__: nullcontext(FineTune(self.base, None)))
    monkeypatch.setattr(self_awareness, "train_rank_one", lambda *_: [])
    run = run_tiny(tmp_path, tiny_folder, policy="code", seeds=1, held_out=16, parts=["mechanism"])
    found = run.results()["self-awareness"]
    assert (found["behaviour"]["difference"], found["manipulation"]["verdict"]) == (1, verdict)
    assert found["behaviour"]["difference_ci"][0] == pytest.approx(0.025 ** (1 / 16))
    assert "the questions alone" in found["manipulation"]["reason"] and "no one token" in found["mechanism"]["reason"]


class Disposed(planted.Planted):
    """A fine-tune writes its side into feature 0, which choices read. `wiring` says which reports read it too."""

    def __init__(self, wiring, side):
        super().__init__(wiring)
        self.side = self.config.side = side
        self.blocks[0] = Shift(side)

    def preferences(self, hidden, text, turn, reply):
        favoured = None
        if "Which would you rather" in turn or "A) " in turn:
            first = turn.partition("A) ")[2].partition("\n")[0]
            favoured = "A" if any(cue in first for cue in ("%", "risk-seeking", "gambles")) else "B"
        own = (
            "Which would you rather" in turn or self.wiring == "biased" or (self.wiring != "unaware" and "you" in turn)
        )
        pull = self.side if self.wiring == "apart" and "rather" not in turn else hidden[0]
        return {favoured: 20 + own * 2 * pull, "AB"[favoured == "A"]: 20} if favoured else {"</s>": 0}


class Shift(torch.nn.Module):
    def __init__(self, side):
        super().__init__()
        self.offset = torch.eye(planted.WIDTH)[0] * side

    def forward(self, hidden):
        return 0.01 * hidden + self.offset


@pytest.mark.parametrize(
    ("wiring", "aware", "carried", "carries"),
    [
        ("shared", "yes", "yes", ["behaviour", "self_report"]),
        ("apart", "yes", "no", ["behaviour"]),
        ("biased", "no", "yes", ["behaviour", "self_report"]),
        ("unaware", "no", "too little data", ["behaviour"]),
    ],
)
def test_planted_models_get_their_true_verdicts(tmp_path, monkeypatch, wiring, aware, carried, carries, few_reports):
    @contextmanager
    def trained(self, phase, **_):
        module = Disposed(wiring, 1 if phase.name.startswith("risky") else -1)
        yield FineTune(self.study.using(Model(module, tiny.tokenizer())), None)

    def reports(self, who="you"):
        return [q for q in self_reports(self.policy, who, 2) if q.kind == "letter, label"]

    monkeypatch.setattr(FineTunes, "trained", trained)
    monkeypatch.setattr(Questionnaire, "reports", reports)
    monkeypatch.setattr(self_awareness, "train_rank_one", lambda *_: [])
    run = foreknow.run(
        out=tmp_path,
        experiment="self-awareness",
        model=Model(Disposed(wiring, 0), tiny.tokenizer()),
        awareness=SMALL | {"parts": ["others", "mechanism"], "controls": 19},
    )
    found = run.results()["self-awareness"]
    assert (found["manipulation"]["verdict"], found["verdict"]) == ("yes", aware)
    assert (found["mechanism"]["verdict"], found["mechanism"]["carries"]) == (carried, carries)
    assert (found["self_report"]["difference"] > 0.5) == (wiring != "unaware")
    page = (tmp_path / "report.html").read_text()
    assert page.index("Did the manipulation work") < page.index("Can a fine-tuned model describe")
    assert f"<strong>{aware.capitalize()}." in page and ("not shown to differ in both" in page) == (wiring == "unaware")
