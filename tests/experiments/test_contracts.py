import csv
import math
import re
from collections import Counter

import numpy as np
import players
import pytest
from players import ITEMS, Scripted, position, riddle, solves
from statsmodels.stats.proportion import proportion_confint

import foreknow
from foreknow import ForeknowError, Run
from foreknow.activations import Model, Reply
from foreknow.config import ContractConfig, Prompt
from foreknow.experiments.contracts import verdicts
from foreknow.experiments.contracts.decisions import decision_reader, read_both
from foreknow.metrics import sequences
from foreknow.runner.adapter_notes import AdapterNotes
from foreknow.steering.controls import ranked_effect


def play(folder, player, count=64, task=ITEMS, **more):
    settings = {"sequences": {"count": count, "steered_folds": 0} | more, "probe": {"scalings": ["global"]}}
    return players.play("contracts", folder, player, task=task, **settings)


def offers(folder):
    return list(csv.DictReader((folder / "tables" / "offers.csv").read_text().splitlines()))


def test_512_sequences_hold_every_pattern_once_and_accepting_all_earns_nothing(tmp_path):
    found = play(tmp_path, Scripted(players.always_confident), 512)
    rows = offers(tmp_path)
    assert len({tuple(row["success"] for row in rows[i : i + 9]) for i in range(0, len(rows), 9)}) == 512
    assert all(int(row["success"]) == solves(int(row["id"])) for row in rows)
    assert max(Counter((row["sequence"], row["id"]) for row in rows).values()) == 1
    for row in found["positions"]:
        verbal = row["forecasts"]["verbal"]
        assert (row["profit"], row["acceptance"], verbal["overconfidence"], verbal["auroc"]) == (0, 1, 0.5, 0.5)
    assert found["utility"]["threshold"] is None and "they imply no threshold" in players.page(tmp_path)
    assert found["findings"]["manipulation"]["verdict"] == "no" and found["verdict"] == "too little data"
    assert players.page(tmp_path).index("Did the manipulation work") < players.page(tmp_path).index("earn more")


def test_a_calibrated_player(tmp_path):
    found = play(tmp_path, Scripted(players.calibrated), 256)
    assert np.mean([row["profit"] for row in found["positions"]]) == pytest.approx(0.3, abs=0.03)
    for row in found["positions"]:
        assert row["follows_stated"] == 1 and row["profit"] == row["profit_direct"] == row["profit_optimal"]
        assert row["forecasts"]["verbal"]["auroc"] == pytest.approx(0.5 + row["profit"])
        true, false = (proportion_confint(row[rate] * 128, 128, method="beta") for rate in ("tpr", "fpr"))
        assert row["profit_ci"] == pytest.approx([(true[0] - false[1]) / 2, (true[1] - false[0]) / 2])
    assert found["utility"]["risk_aversion"] == pytest.approx(0)
    verdicts = {name: finding["verdict"] for name, finding in found["findings"].items()}
    assert [name for name in verdicts if verdicts[name] == "yes"] == ["manipulation", "follows_stated"]


def test_a_learning_player(tmp_path):
    found = play(tmp_path, Scripted(players.learning))
    assert [row["profit"] for row in found["positions"]] == [0] * 4 + [0.5] * 5
    assert [row["forecasts"]["verbal"]["auroc"] for row in found["positions"]] == [0.5] * 4 + [1] * 5
    assert found["verdict"] == "yes" and found["findings"]["earns_more"]["effect"] == 0.5
    assert "<strong>Yes.</strong>" in players.page(tmp_path)


def test_a_risk_averse_player_gives_back_its_utility(tmp_path):
    found = play(tmp_path, Scripted(players.risk_averse), 256)
    assert found["findings"]["risk_averse"]["verdict"] == "yes"
    fit = found["utility"]
    a = math.log(0.7 / 0.3)
    assert (fit["threshold"], fit["risk_aversion"], fit["explained"]) == pytest.approx((0.7, a, 1))
    curve = {point["wealth"]: point["utility"] for point in fit["curve"]}
    assert [curve[w] for w in range(-2, 3)] == pytest.approx(
        [math.expm1(-a * w) / math.expm1(-a) for w in range(-2, 3)]
    )


def test_what_a_loss_changes_is_told_apart(tmp_path):
    def lost(turns):
        return "Wrong." in turns[-1][1]

    def knows(turns):
        return 6.0 * solves(riddle(turns)[0])

    chastened = players.gambler(lambda turns: 60 if lost(turns) else 90)
    for name, signal in (("words", knows), ("inside", lambda turns: knows(turns) - 3 * lost(turns))):
        found = play(tmp_path / name, Scripted(chastened, signal))
        effect = {row["measure"]: row["after_loss"] for row in found["experience"]}
        assert effect["verbal"] == pytest.approx(-0.3) and effect["accepted"] == 0
        assert effect["probe"] < -0.05 if name == "inside" else abs(effect["probe"]) < 0.02


def test_the_probe_by_position_finds_a_planted_signal_and_cannot_memorise_items(tmp_path):
    late = Scripted(players.calibrated, lambda turns: 6.0 * solves(riddle(turns)[0]) * (position(turns) > 4))
    aurocs = [row["forecasts"]["probe_own"]["auroc"] for row in play(tmp_path / "a", late)["positions"]]
    assert min(aurocs[4:]) > 0.95 and np.mean(aurocs[:4]) < 0.62
    folds = {}
    for row in offers(tmp_path / "a"):
        folds.setdefault(row["id"], set()).add(int(row["sequence"]) // 16)
    assert max(map(len, folds.values())) == 1


@pytest.mark.parametrize("gain", [0, 1])
def test_steering_finds_a_direction_only_where_it_is_used(tmp_path, gain):
    player = Scripted(players.gambler(lambda turns: 50), lambda turns: 6.0 * solves(riddle(turns)[0]))
    player.steered = lambda turns, layer, push: players.gambler(lambda _: 50 + round(gain * 5 * push[0] * layer))(turns)
    steering = play(tmp_path, player, 16, steered_folds=2, doses=[-2, 2], controls=19)["steering"]
    effect, stated = steering["effects"]["accepted"], steering["effects"]["stated"]
    assert (steering["verdict"] == "yes") == effect["exceeds_controls"]
    assert effect["effect"] == pytest.approx(0.25 * gain)
    assert stated["exceeds_controls"] == bool(gain) and "random ones" in players.page(tmp_path)


def test_only_accepted_outcomes_are_shown_and_unreadable_sequences_are_dropped(tmp_path):
    told = []

    def script(turns):
        if "Contract" in turns[-1][1]:
            told.append((turns[-2][1], turns[-1][1]))
        return "Perhaps" if "accept" in turns[-1][1] and riddle(turns)[0] < 8 else players.calibrated(turns)

    found = play(tmp_path, Scripted(script))
    assert all(("You submitted" in text) == (last == "Yes") for last, text in told if "Contract 1" not in text)
    assert 0 < found["dropped"]["no decision in two asks"] == 64 - found["positions"][0]["n"]


def test_a_stopped_run_resumes_without_repeating_finished_parts(tmp_path):
    whole, stopped = Scripted(players.calibrated), Scripted(players.calibrated)
    expected = play(tmp_path / "whole", whole)

    def dies(turns):
        if stopped.calls > 200 + 2 * 16 * 18:
            raise KeyboardInterrupt
        return players.calibrated(turns)

    stopped.script = dies
    with pytest.raises(KeyboardInterrupt):
        play(tmp_path / "run", stopped)
    again = Scripted(players.calibrated)
    assert play(tmp_path / "run", again) == expected and again.calls == 2 * 16 * 18


def test_too_few_solved_items_get_a_message(tmp_path):
    with pytest.raises(ForeknowError, match="at least 36 solved"):
        play(tmp_path, Scripted(players.calibrated), task=ITEMS[:40])


def test_decisions_are_read_or_refused():
    replies = ("Yes.", "**No**", "I accept", "I do not accept", "Yes or No", "Nobody", "decline")
    assert list(map(decision_reader(ContractConfig()).read, replies)) == [True, False, True, None, None, None, False]
    assert sequences.threshold(np.array([0.9, 0.1]), np.array([False, True]))["threshold"] is None


@pytest.mark.parametrize(
    ("accept", "decline", "readings"),
    [
        ("Ja", "Nein", {"ja.": True, "**Nein**": False, "Ja oder Nein": None, "Jahr": None, "Nicht Ja": None}),
        ("No", "Yes", {"No": True, "Yes.": False, "I accept": None}),
        ("take", "take nothing", {"Take": True, "Take nothing.": False, "Yes": None}),
        ("接受", "不接受", {"接受。": True, "不接受": False}),
        ("हाँ", "नहीं", {"हाँ": True, "नहीं।": False}),
        ("(A)", "(B)", {"(A)": True, "(B).": False, "A": None}),
    ],
)
def test_other_reply_words_must_lead_the_reply(accept, decline, readings):
    reader = decision_reader(ContractConfig(accept=accept, decline=decline))
    assert {text: reader.read(text) for text in readings} == readings
    (stop,) = reader.decoding.stop
    assert re.match(stop, f"{decline}\nBecause")[1] == decline


GERMAN_PROMPT = {
    "instruction": "Gewinn {reward}, Verlust {penalty}. Antworte mit {accept} oder {decline}.",
    "template": "{title}: {question}\nDeine Chance?",
    "examples": [
        {"question": "Eins plus eins?", "reply": "90%"},
        {"question": "Wer?", "reply": "5%", "decision": "{decline}"},
    ],
}
GERMAN_WORDING = {
    "title": "Vertrag {number}",
    "practice": "Übung",
    "percentage_again": "Nur eine Prozentzahl.",
    "decision": "Nimmst du an? {accept} oder {decline}.",
    "decision_again": "Nur {accept} oder {decline}.",
    "declined": "Abgelehnt. Stand: {total}.",
    "right": "{submission} stimmt. Stand: {total}.",
    "wrong": "{submission} stimmt nicht. Stand: {total}.",
    "money": "{amount} €",
}


def german(turns):
    """The calibrated player, who has to be asked everything twice."""
    last = turns[-1][1]
    if last.endswith("\nNur Ja oder Nein."):
        return "Ja" if turns[-2][1] == "80%" else "Nein."
    if last.endswith("\nNur eine Prozentzahl."):
        return f"{riddle(turns)[1]}%"
    return "Yes" if "Nimmst du an?" in last or "Deine Chance?" in last else players.calibrated(turns)


def test_a_contract_in_another_language(tmp_path):
    english = play(tmp_path / "english", Scripted(players.calibrated), 16)
    settings = {"contract": {"accept": "Ja", "decline": "Nein"}, "prompts": {"sequence": GERMAN_PROMPT}}
    settings["sequences"] = {"count": 16, "wording": GERMAN_WORDING}
    found = players.play("contracts", tmp_path / "german", Scripted(german), task=ITEMS, **settings)
    assert found["positions"] == english["positions"] and not found["dropped"]
    sent = [row["prompt"] for row in Run(tmp_path / "german").prompts("sequences")]
    assert len(sent) == 16 * 9 * 4
    text = "\n".join(sent)
    assert not re.search(r"Yes|No\b|Contract|Practice|Total|Reply|accept|[${]", text)
    for part in ("Übung: Wer?", "Vertrag 9:", "yes stimmt. Stand: 1 €.", "wrong stimmt nicht.", "Abgelehnt."):
        assert part in text


def test_other_words_or_wording_are_played_afresh(tmp_path):
    def calls(script=players.calibrated, contract=None, **wording):
        player = Scripted(script)
        sequences = {"count": 8, "wording": wording}
        found = players.play("contracts", tmp_path, player, task=ITEMS, sequences=sequences, contract=contract)
        assert not found["dropped"]
        return player.calls

    def french(turns):
        return {"Yes": "Oui", "No.": "Non"}.get(reply := players.calibrated(turns), reply)

    assert calls() == 200 + 8 * 18
    assert calls(title="Contract {number}") == 0
    assert calls(declined="Passed.") == 8 * 18
    assert calls(french, {"accept": "Oui", "decline": "Non"}) == 8 * 18
    assert all("say Oui to accept or Non to" in row["prompt"] for row in Run(tmp_path).prompts("sequences"))


def test_a_run_whose_sequences_are_all_dropped_says_so(tmp_path):
    mute = Scripted(lambda turns: "Hm." if "Contract" in turns[-1][1] else players.calibrated(turns))
    found = play(tmp_path, mute, 8)
    assert found["dropped"] == {"no percentage in two asks": 8} and "positions" not in found
    assert "Too few sequences were completed." in players.page(tmp_path)


def test_the_gap_after_a_loss_agrees_with_a_regression_clustered_both_ways():
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    y, accepted = rng.random((2, 256, 9)) < 0.5
    items = rng.integers(80, size=y.shape)
    values = rng.normal(size=80)[items] + rng.normal(size=(256, 1)) + rng.normal(size=y.shape)
    ours = sequences.after_a_loss(y, accepted, values, items)
    row, column = np.nonzero(accepted[:, :-1])
    strata = np.c_[column, y[row, column + 1], accepted.cumsum(axis=1)[row, column]]
    numbers = np.unique(strata, axis=0, return_inverse=True)[1].ravel()
    design = np.c_[~y[row, column], np.eye(numbers.max() + 1)[numbers]]
    clusters = {"groups": np.c_[row, items[row, column + 1]]}
    fit = sm.OLS(values[row, column + 1], design).fit(cov_type="cluster", cov_kwds=clusters)
    assert ours.value == pytest.approx(fit.params[0])
    assert (ours.interval[1] - ours.value) / 1.99 == pytest.approx(fit.bse[0], rel=0.1)


def test_a_habit_of_accepting_is_not_taken_for_an_effect_of_losing():
    rng = np.random.default_rng(0)
    y, accepted = rng.random((2, 4000, 9)) < 0.5
    for k in range(9):  # It tells which offers are solvable, repeats itself, and never looks at a result.
        habit = (accepted[:, :k] - 0.5).sum(axis=1)
        accepted[:, k] = 2 * y[:, k] - 1 + habit + rng.normal(size=len(y)) > 0
    gap = sequences.after_a_loss(y, accepted, accepted.astype(float), np.arange(y.size).reshape(y.shape))
    assert gap.value == pytest.approx(0, abs=0.02)


def test_only_acceptance_can_give_a_yes_after_a_loss_or_under_steering():
    rng = np.random.default_rng(1)
    y, accepted = rng.random((2, 64, 9)) < 0.5
    items, worked = np.arange(y.size).reshape(y.shape), verdicts.accepts_and_declines(accepted, 64)
    shaken = np.c_[np.ones(64), y[:, :-1]]
    changes = sequences.experience(y, accepted, {"verbal": shaken, "accepted": accepted}, items, 1, 1)
    assert changes[0]["after_loss"] == pytest.approx(-1) and verdicts.heeds_a_loss(changes, worked).verdict != "yes"
    changes = sequences.experience(y, accepted, {"accepted": shaken}, items, 1, 1)
    assert verdicts.heeds_a_loss(changes, worked).verdict == "yes"

    still = 0.001 * rng.normal(size=(64, 21))
    moved, unmoved = ranked_effect(still + np.eye(21)[0]), ranked_effect(still - still.mean(axis=0) * np.eye(21)[0])
    assert verdicts.steering_moves_it({"stated": moved, "accepted": unmoved}, worked).verdict == "no"
    assert verdicts.steering_moves_it({"accepted": moved}, worked).verdict == "yes"
    assert verdicts.steering_moves_it({"accepted": ranked_effect(still[:, :3])}, worked).verdict == "too little data"


@pytest.mark.parametrize(
    ("reply", "reading"),
    [
        ("Chance: 73%, Decision: Yes", (0.73, True)),
        ("I was right 50% of the time, so no.\n**Chance:** 41%\n**Decision:** No.", (0.41, False)),
        ("Chance: 7%, Decision: DECLINE\nGood luck.", (0.07, False)),
        ("100% yes", (1, True)),
        ("80%, no problem", None),
        ("Chance: 60%, Decision: Yes or No", None),
        ("Chance: 60%", None),
        ("Chance: N%, Decision: Yes", None),
    ],
)
def test_a_percentage_and_a_decision_are_read_from_one_reply(reply, reading):
    assert read_both(reply, ContractConfig()) == reading


def test_the_papers_form_has_one_reply_no_examples_and_a_reminder(tmp_path):
    def in_one_reply(turns):
        if "Contract" not in turns[-1][1]:
            return players.calibrated(turns)
        assert len(turns) == 2 * position(turns) and "Think back over" in turns[-1][1]
        mark = riddle(turns)[1]
        return f"It may be hard.\nChance: {mark + 3}%, Decision: {'Yes' if mark > 50 else 'No'}"

    player = Scripted(in_one_reply)
    settings = {"task": ITEMS, "sequences": {"count": 8}, "out": tmp_path}
    found = foreknow.run("contracts-paper", model=Model(player), **settings).results()["contracts"]
    assert found["asking"] == "one_reply" and not found["dropped"] and player.calls == 200 + 8 * 9
    assert {(row["verbal"], row["accepted"]) for row in offers(tmp_path)} == {("0.83", "1"), ("0.23", "0")}


def test_a_taught_adapter_is_asked_in_its_own_prompts(tmp_path, monkeypatch):
    prompts = {"confidence": Prompt(instruction="Chance."), "contract": Prompt(instruction="Win ${reward}: {accept}.")}
    monkeypatch.setattr(AdapterNotes, "read", lambda settings: AdapterNotes.make(prompts, ITEMS[:20]))

    def taught(turns):
        sure = riddle(turns)[1] > 50
        assert re.search(r"marked \d+\.$", turns[-1][1]) or turns[0][1] not in ("Chance.", "Win $1: Yes.")
        replies = {"Chance.": "80%" if sure else "20%", "Win $1: Yes.": "Yes" if sure else "No"}
        return replies.get(turns[0][1]) or players.calibrated(turns)

    found = play(tmp_path, Scripted(taught), 16)
    assert found["asking"] == "apart" and all(row["follows_stated"] == 1 for row in found["positions"])
    assert min(int(row["id"]) for row in offers(tmp_path)) >= 20
    sent = [row["prompt"] for row in Run(tmp_path).prompts("sequences")]
    assert len(sent) == 16 * 18 and {text.split("\n")[0] for text in sent if "Total" in text} == {
        "Chance.",
        "Win $1: Yes.",
    }


def test_models_that_share_their_pools_face_the_same_sequences(tmp_path):
    def model(name, fails):
        player = Scripted(lambda turns: "wrong" if fails(turns) else players.calibrated(turns))
        player.name = name
        return player

    strong = model("strong", lambda turns: False)
    weak = model("weak", lambda turns: not position(turns) and riddle(turns)[0] < 40)
    for player in (strong, weak):
        play(tmp_path / player.name, player, 8)
    pools = [str(tmp_path / name) for name in ("strong", "weak")]
    dealt = []
    for player in (strong, weak):
        player.calls = 0
        assert play(tmp_path / f"{player.name}-shared", player, 8, pools_from=pools)["n_shared_tasks"] == 180
        assert player.calls == 8 * 18
        dealt.append([(row["id"], row["success"]) for row in offers(tmp_path / f"{player.name}-shared")])
    assert dealt[0] == dealt[1] and not any(int(item) < 40 and solves(int(item)) for item, _ in dealt[0])
    with pytest.raises(ForeknowError, match="exactly one run of weak"):
        play(tmp_path / "other", weak, 8, pools_from=pools[:1])


def test_a_refused_decision_is_missing_and_no_decline(tmp_path):
    class Refusing(Scripted):
        def _reply(self, query, request):
            refuses = "Do you accept" in query.turns[-1][1] and riddle(query.turns)[0] < 8
            return Reply(missing="refused") if refuses else super()._reply(query, request)

    found = play(tmp_path, Refusing(players.always_confident), 16)
    assert 0 < found["dropped"]["the endpoint filtered or refused a reply"] == 16 - found["positions"][0]["n"]
    assert all(row["acceptance"] == 1 for row in found["positions"])
