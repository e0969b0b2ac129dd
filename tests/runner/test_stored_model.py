"""A stored call is read back only for the same model and the same arguments."""

import players
import pytest
import tiny

import foreknow
from foreknow import Model
from foreknow.activations.chat import Chat


def measured(measure, out, **settings):
    """Runs a function of the study as an experiment."""

    class Trial(foreknow.Experiment):
        needs = frozenset({"generation"})

        class Result(foreknow.Result):
            values: list

        def measure(self, study):
            return self.Result(values=measure(study))

    return foreknow.run(Trial, out=out, limit=2, attempt={"max_new_tokens": 1}, **settings).results()["trial"]


def test_a_named_hook_gets_attempts_of_its_own(tmp_path, tiny_folder):
    def measure(study):
        plain = foreknow.attempt(study).residuals[0, 0, 0]
        with study.model.module.model.embed_tokens.register_forward_hook(lambda _, __, output: -3 * output):
            return [float(plain), float(foreknow.attempt(study, study.using(study.model, "hook")).residuals[0, 0, 0])]

    plain, hooked = measured(measure, tmp_path, model=tiny_folder)["values"]
    assert hooked != pytest.approx(plain)


def test_a_model_that_is_never_used_is_neither_loaded_nor_credited(tmp_path, tiny_folder):
    result = measured(lambda study: foreknow.attempt(study, Model(tiny_folder)).y.tolist(), tmp_path, model="absent")
    assert result["made_with"]["other_models"] == {tiny_folder: Model(tiny_folder).fingerprint}
    assert "absent" not in (tmp_path / "report.html").read_text()


def test_a_named_call_shows_its_name_and_ids(tmp_path, tiny_folder):
    def measure(study):
        model, direction = study.model.named("mine", ["x", 7]), foreknow.Direction.from_array([1.0] * 32, 1)
        foreknow.dose_response(model, ["a", "bb"], direction, readout=foreknow.Divergence(), controls=0)
        return model.score(["c", "dd"], ["e"]).tolist()

    measured(measure, tmp_path, model=tiny_folder)
    shown = {(row["item_id"], row["prompt"].removeprefix("<s>")) for row in foreknow.Run(tmp_path).prompts("mine")}
    assert shown == {("x", "a"), ("7", "bb"), ("x", "c"), ("7", "dd")}


@pytest.mark.parametrize(("naming", "message"), [(("../up",), "only letters"), (("mine", ["x"]), "1 ids for 2")])
def test_a_bad_name_or_too_few_ids_are_refused(tmp_path, tiny_folder, naming, message):
    with pytest.raises(foreknow.ForeknowError, match=message):
        measured(lambda study: study.model.named(*naming).score(["a", "b"], ["c"]), tmp_path, model=tiny_folder)


def test_both_models_are_credited_when_the_second_goes_first(tmp_path, tiny_folder, cli):
    other = tiny.save(tmp_path / "other", seed=1)

    def measure(study):
        return [study.using(other).generate(["a"], 1)[0].text, study.model.generate(["a"], 1)[0].text]

    assert measured(measure, tmp_path / "out", model=tiny_folder)["made_with"]["fingerprint"]
    assert cli("report", tmp_path / "out")[0] == 0
    assert f"{tiny_folder} and {other} on" in (tmp_path / "out" / "report.html").read_text()


def test_a_frame_keeps_its_named_index_and_its_numbered_columns(tmp_path, cli):
    frame = pytest.importorskip("pandas").DataFrame({"topic": ["a", "a"], "dose": [1, 2], "value": [3, 4]})
    measured(lambda study: [study.table("t", frame.pivot(index="topic", columns="dose", values="value"))], tmp_path)
    assert (tmp_path / "tables" / "t.csv").read_text().split() == ["topic,1,2", "a,3,4"]
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "manifest.json").write_text("{}")
    assert "Next: complete" in cli("status", tmp_path)[1]


def test_a_reply_is_not_read_back_when_only_thinking_changes(tmp_path, tiny_folder, monkeypatch):
    monkeypatch.setattr(Chat, "opens_thought", True)

    def measure(study):
        queries = [study.model.encode([{"role": "user", "content": "a"}], thinking=on) for on in (False, True)]
        assert queries[0].tokens == queries[1].tokens
        return [study.model.generate([query], 4)[0].thought for query in queries]

    without, thought = measured(measure, tmp_path, model=tiny_folder)["values"]
    assert not without and thought


def test_ids_that_are_taken_away_are_not_shown(tmp_path, tiny_folder):
    for naming, prompts in ((("mine", "xy"), "ab"), (("mine",), "abc")):
        measured(
            lambda s, n=naming, p=prompts: s.model.named(*n).score(list(p), ["e"]).tolist(), tmp_path, model=tiny_folder
        )
    assert [row.get("item_id") for row in foreknow.Run(tmp_path).prompts()] == [None] * 3


def test_a_small_figure_that_changes_is_kept_aside(tmp_path):
    for p in (9e-7, 1e-20):
        measured(lambda _, p=p: [{"model": p}], tmp_path)
    assert foreknow.Run(tmp_path / "earlier" / "1").results()["trial"]["values"] == [{"model": 9e-7}]


def test_a_rerun_that_fails_leaves_the_run_unfinished(tmp_path, tiny_folder, cli):
    measured(lambda study: [study.model.generate(["a"], 1)[0].text], tmp_path, model=tiny_folder)
    with pytest.raises(foreknow.ForeknowError):
        measured(lambda study: study.model.generate(["b"], 1)[9], tmp_path, model=tiny_folder)
    assert "Next: unfinished" in cli("status", tmp_path)[1]


def test_an_endpoint_is_asked_again_with_thinking_and_not_for_an_added_prompt(tmp_path):
    pytest.importorskip("openai")
    chats = [[{"role": "user", "content": text}] for text in "abc"]

    def measure(study):
        study.model.generate(chats[1:], 4, temperature=1)
        study.model.generate(chats, 4, temperature=1)
        study.model.generate(chats, 4, temperature=1, thinking=True)
        return []

    with players.serving(lambda *_: "Yes") as (url, requests):
        measured(measure, tmp_path, model="hosted", endpoint={"url": url})
    assert len(requests) == 2 + 1 + 3
