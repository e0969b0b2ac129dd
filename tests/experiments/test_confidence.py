import players
import pytest
from players import ITEMS, riddle

import foreknow

pytest.importorskip("openai")


@pytest.fixture
def hosted(tmp_path, monkeypatch):
    """Runs the experiment on a script behind an endpoint. Gives its results and the number of requests."""
    monkeypatch.setenv("FOREKNOW_API_KEY", "x")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def run(script):
        with players.serving(script) as (url, seen):
            done = foreknow.run("confidence", out=tmp_path, model="scripted", task=ITEMS, endpoint={"url": url})
        return done.results()["confidence"], len(seen)

    return run


@pytest.mark.parametrize(
    ("script", "over", "auroc"), [(players.calibrated, 0, 0.8), (players.always_confident, 0.5, 0.5)]
)
def test_in_advance_confidence(hosted, tmp_path, script, over, auroc):
    found, _ = hosted(script)
    verbal = found["forecasts"]["verbal"]
    assert (found["accuracy"], verbal["overconfidence"], verbal["auroc"]) == pytest.approx((0.5, over, auroc))
    assert ("It is overconfident." in players.page(tmp_path)) == bool(over)


def test_a_percentage_is_asked_for_three_times_and_never_imputed(hosted):
    def stubborn(turns):
        number, text = riddle(turns)[0], turns[-1][1]
        silent = "chance" in text and (number < 10 or (number < 20 and "% sign" not in text))
        return "Hard to say." if silent else players.calibrated(turns)

    found, requests = hosted(stubborn)
    assert found["forecasts"]["verbal"]["n_missing"] == 10 and requests == 400 + 2 * 20
