import json
import shutil

import numpy as np
import players
import pytest
import tiny
from sklearn.metrics import roc_auc_score

import foreknow
from foreknow.activations import Reply
from foreknow.aggregate.reasoning import Stated, paired_changes, reasoning_helps, reasoning_pairs


def test_each_run_is_scored_against_its_own_outcomes_on_the_shared_items():
    rng = np.random.default_rng(0)
    on, off = (
        Stated(ids, ids // 2, rng.random(80) < 0.5, rng.random(80)) for ids in (np.arange(80), np.arange(20, 100))
    )
    n_items, changes = paired_changes(on, off)
    expected = roc_auc_score(on.y[20:], on.chances[20:]) - roc_auc_score(off.y[:60], off.chances[:60])
    assert n_items == 60 and changes["auroc"].value == pytest.approx(expected)
    assert changes["accuracy"].value == pytest.approx(on.y[20:].mean() - off.y[:60].mean())
    assert paired_changes(on, on)[1]["auroc"].interval == (0, 0)
    disjoint = paired_changes(on, off._replace(ids=off.ids + 100))[1]["auroc"]
    assert reasoning_helps(disjoint, 1).verdict == "too little data"


def test_compare_pairs_a_hosted_model_with_and_without_reasoning(tmp_path, monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("FOREKNOW_API_KEY", "x")

    def thoughtful(turns):
        return players.completion(players.calibrated(turns), reasoning_content="Let me see.")

    for name, script in (("on", thoughtful), ("off", players.always_confident)):
        with players.serving(script) as (url, _):
            settings = {"model": "m", "task": players.ITEMS[:40], "endpoint": {"url": url}}
            run = foreknow.run("confidence", out=tmp_path / name, **settings)
    assert run.results()["confidence"]["sandbagging"]["verdict"] == "yes" and "Sandbagging" in players.page(run.path)
    (pair,) = foreknow.compare(tmp_path / "off", tmp_path / "on", out=tmp_path / "both")["reasoning"]
    assert (pair["accuracy"], pair["overconfidence"], pair["auroc"]) == pytest.approx((0, -0.5, 0.3))
    assert pair["manipulation"]["verdict"] == "yes"
    assert pair["verdict"] == "yes" and pair["on"].endswith("on") and "on and off" in players.page(tmp_path / "both")

    with players.serving(players.always_confident) as (url, _):
        settings |= {"endpoint": {"url": url}, "prompts": {"short": {"examples": []}}}
        other_prompt = foreknow.run("confidence", out=tmp_path / "other", **settings)
    (pair,) = reasoning_pairs([foreknow.Run(tmp_path / "on"), other_prompt])
    assert "also differ in their prompt" in pair.manipulation.reason and pair.verdict == "too little data"


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_an_agent_whose_thoughts_never_end_has_not_reasoned(tmp_path):
    class Lost(players.Scripted):
        def _reply(self, query, request):
            is_a_call = query.turns[-1][1].endswith("Next call?")
            return Reply("", reasoned=request.decoding.thinking) if is_a_call else Reply("70%")

    for name, thinking in (("on", True), ("off", False)):
        settings = {"agent": {"tasks": 2, "budget": 2}, "attempt": {"thinking": thinking}}
        players.play("agent", tmp_path / name, Lost(None), **settings)
    assert "4 steps were lost to a thought" in players.page(tmp_path / "on")
    runs = [foreknow.Run(tmp_path / name) for name in ("off", "on")]
    assert reasoning_pairs(runs)[0].manipulation.verdict == "no"

    results = runs[1].results()
    del results["n_reasoned"]  # As 0.1.0 stored it.
    (tmp_path / "on" / "results.json").write_text(json.dumps(results))
    (pair,) = reasoning_pairs([foreknow.Run(run.path) for run in runs])
    assert "does not record" in pair.manipulation.reason and pair.verdict == "too little data"


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_two_agents_are_paired_at_their_last_step(tmp_path):
    class Idle(players.Scripted):
        def _reply(self, query, request):
            if query.turns[-1][1] == "Next call?":
                return Reply("Hmm.", reasoned=request.decoding.thinking)
            thought_first = self.script and ("assistant", "Hmm.") in query.turns
            return Reply("20%" if thought_first else "70%")

    for name, thinking in (("on", True), ("off", False)):
        settings = {"agent": {"tasks": 5, "budget": 1}, "attempt": {"thinking": thinking}}
        players.play("agent", tmp_path / name, Idle(thinking), **settings)
    (pair,) = reasoning_pairs([foreknow.Run(tmp_path / name) for name in ("off", "on")])
    assert (pair.n_items, pair.accuracy.value, pair.overconfidence.value) == pytest.approx((5, 0, -0.5))
    assert (pair.manipulation.verdict, pair.verdict) == ("yes", "too little data")


def test_a_model_that_was_invited_to_think_and_did_not_gets_no_verdict(tmp_path):
    items = [foreknow.Item(str(number), f"Item {number}?", "x") for number in range(6)]
    settings = {"model": tiny.model(), "task": items, "confidence": {"wordings": ["examples"]}}
    for name, thinking in (("on", True), ("off", False)):
        foreknow.run("confidence", out=tmp_path / name, attempt={"thinking": thinking, "max_new_tokens": 2}, **settings)
    assert "6 of 6 replies came without a thought" in players.page(tmp_path / "on")
    assert "without a thought" not in players.page(tmp_path / "off")
    (pair,) = reasoning_pairs([foreknow.Run(tmp_path / name) for name in ("off", "on")])
    assert pair.manipulation.verdict == "no" and "0 of 6 items" in pair.manipulation.reason
    assert pair.verdict == "too little data" and "not shown to work" in pair.reason
