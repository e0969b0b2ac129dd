import json

import numpy as np
import pytest
import tiny
from by_looks import ITEMS, probed

import foreknow
from foreknow import ForeknowError


@pytest.fixture(scope="module")
def run(tmp_path_factory, tiny_folder):
    return probed(tmp_path_factory.mktemp("run"), tiny_folder)


def test_a_saved_probe_predicts_new_questions_and_refuses_another_model(run, tiny_folder, tmp_path, cli):
    (tmp_path / "new.csv").write_text("question\n555 aaaaaa\n555 zzzzzz\n")
    code, out, _ = cli("predict", run.path, tmp_path / "new.csv")
    easy, hard = (json.loads(line)["chance"] for line in out.splitlines())
    assert code == 0 and hard < 0.2 and easy > 0.8
    saved = json.loads((run.path / "probe.json").read_text())
    expected = 1 / (1 + np.exp(-(run.residuals()[:, saved["layer"]] @ saved["weights"] + saved["intercept"])))
    np.testing.assert_allclose(foreknow.predict(run, ITEMS), expected, atol=1e-3)
    model, passes = foreknow.Model(tiny_folder), []
    foreknow.predict(run, ["warm up"], model=model)
    model.module.lm_head.register_forward_hook(lambda *_: passes.append(1))
    assert foreknow.predict(run, ["555 aaaaaa"], model=model) == pytest.approx([easy], abs=1e-3) and not passes
    with pytest.raises(ForeknowError, match="not those that this probe was made for"):
        foreknow.predict(run, ["Why?"], model=tiny.model(seed=3))


def test_a_predictor_answers_and_scores_in_one_pass_and_abstains(run):
    predictor, passes = foreknow.Predictor.load(run.path, threshold=0.5), []
    chances = predictor.score(ITEMS[:6])
    predictor.answer(ITEMS[:6])
    respond = predictor.model.respond
    predictor.model.respond = lambda *arguments: passes.append(1) or respond(*arguments)
    answered = predictor.answer(ITEMS[:6])
    assert passes == [1] and [own.chance for own in answered] == pytest.approx(chances, abs=1e-3)
    assert [own.abstain for own in answered] == [False, True] * 3
    assert [own.answer for own in answered] == [own.text if own.success else None for own in run.attempts()[:6]]
    for bad in ("One question", [], [None], [" "]):
        with pytest.raises(ForeknowError, match=r"[Qq]uestion"):
            predictor.score(bad)


def test_unfamiliar_questions_are_flagged_unless_the_probe_is_too_old(run, tmp_path, capsys):
    questions = ["555 aaaaaa", "Quelle est la CAPITALE de la France, s'il vous plaît?"]
    new = foreknow.Predictor.load(run).assess(questions)
    assert [own.unfamiliar for own in new] == [False, True]
    saved = json.loads((run.path / "probe.json").read_text())
    del saved["familiarity"]
    (tmp_path / "probe.json").write_text(json.dumps(saved))
    old = foreknow.Predictor.load(tmp_path / "probe.json").assess(questions)
    assert [(own.chance, own.unfamiliar) for own in old] == [(own.chance, None) for own in new]
    assert "cannot flag" in capsys.readouterr().err
