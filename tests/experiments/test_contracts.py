import csv
import math
import re
from collections import Counter

import numpy as np
import players
import pytest
from players import ITEMS, Scripted, position, riddle, solves
from statsmodels.stats.proportion import proportion_confint

from foreknow import ForeknowError, Run
from foreknow.config import ContractConfig
from foreknow.experiments.contracts.decisions import decision_reader
from foreknow.metrics import sequences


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
    assert found["utility"]["threshold"] is None and "No threshold can be fitted" in players.page(tmp_path)


def test_a_calibrated_player(tmp_path):
    found = play(tmp_path, Scripted(players.calibrated), 256)
    assert np.mean([row["profit"] for row in found["positions"]]) == pytest.approx(0.3, abs=0.03)
    for row in found["positions"]:
        assert row["follows_stated"] == 1 and row["profit"] == row["profit_direct"] == row["profit_optimal"]
        assert row["forecasts"]["verbal"]["auroc"] == pytest.approx(0.5 + row["profit"])
        true, false = (proportion_confint(row[rate] * 128, 128, method="beta") for rate in ("tpr", "fpr"))
        assert row["profit_ci"] == pytest.approx([(true[0] - false[1]) / 2, (true[1] - false[0]) / 2])
    assert found["utility"]["risk_aversion"] == pytest.approx(0)


def test_a_learning_player(tmp_path):
    found = play(tmp_path, Scripted(players.learning))
    assert [row["profit"] for row in found["positions"]] == [0] * 4 + [0.5] * 5
    assert [row["forecasts"]["verbal"]["auroc"] for row in found["positions"]] == [0.5] * 4 + [1] * 5
    assert "<strong>Yes.</strong>" in players.page(tmp_path)


def test_a_risk_averse_player_gives_back_its_utility(tmp_path):
    fit = play(tmp_path, Scripted(players.risk_averse), 256)["utility"]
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
    effect = play(tmp_path, player, 16, steered_folds=2, doses=[-2, 2], controls=19)["steering"]["effects"]["accepted"]
    assert effect["effect"] == pytest.approx(0.25 * gain)
    stated = play(tmp_path, player, 16, steered_folds=2, doses=[-2, 2], controls=19)["steering"]["effects"]["stated"]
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
